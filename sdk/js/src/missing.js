// What a plugin lacks of the web's globals, and what to use in their place.

/** The advice for a plugin that wants to make a request. */
export const HTTP_ADVICE =
  "Use `service.send` in a work source or an observer, or `attempt.post` in an agent, and grant " +
  "the host under `grants.keys` in `plugin.toml`. Both return the response without `await`";

const TIMER_ADVICE = "Its clock stands still. An agent can wait with `attempt.sleep`";

/**
 * Replaces the globals that would trap without a word.
 * @param {(error: Error) => never} crash Ends the plugin with this error.
 */
export function explainMissing(crash) {
  /** @type {(name: string, advice: string) => () => never} */
  const missing = (name, advice) => () =>
    crash(new Error(`a plugin has no \`${name}()\`. ${advice}`));
  Object.assign(globalThis, {
    fetch: missing("fetch", HTTP_ADVICE),
    setTimeout: missing("setTimeout", TIMER_ADVICE),
    setInterval: missing("setInterval", TIMER_ADVICE),
  });
  AbortSignal.timeout = missing("AbortSignal.timeout", "The host limits each request's time");
}
