// What a plugin lacks of the web's globals, and what to use in their place.

/** The advice for a plugin that wants to make a request. */
export const HTTP_ADVICE =
  "Use `service.send` in a work source or an observer, or `attempt.post` in an agent, and grant " +
  "the host under `grants.keys` in `plugin.toml`. Both return the response without `await`";

const TIMER_ADVICE = "Its clock stands still. An agent can wait with `attempt.sleep`";

/** @type {(error: Error) => never} */
let crash;

/** @type {(name: string, advice: string) => () => never} */
const missing = (name, advice) => () =>
  crash(new Error(`a plugin has no \`${name}()\`. ${advice}`));

export const setTimeout = missing("setTimeout", TIMER_ADVICE);
export const setInterval = missing("setInterval", TIMER_ADVICE);

/**
 * Replaces the globals that would trap, with no word of the place or the remedy.
 * @param {(error: Error) => never} onUse Ends the plugin with this error.
 */
export function explainMissing(onUse) {
  crash = onUse;
  Object.assign(globalThis, { fetch: missing("fetch", HTTP_ADVICE), setTimeout, setInterval });
}
