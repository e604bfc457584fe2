// A guard: it reads the run's changes, and may object.

/** @import { Guard } from "#ralph" */

/** @type {Guard["inspect"]} */
export function inspect(run) {
  const word = run.setting("word", "dbg!");
  return run
    .patches("accepted")
    .filter((patch) => patch.added().some((line) => line.includes(word)))
    .map(({ path }) => ({ path, severity: "blocks-work", message: `it adds \`${word}\`` }));
}
