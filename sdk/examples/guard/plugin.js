// A guard: it reads the run's changes, and may object.

/** @import { Guard } from "#ralph" */

/** @type {Guard["inspect"]} */
export function inspect(run) {
  const word = run.setting("word", "dbg!");
  const message = `it adds \`${word}\``;
  return run.patches("accepted").flatMap((patch) =>
    patch
      .numberedAdded()
      .filter(({ text }) => text.includes(word))
      .map(({ line }) => ({ path: patch.path, line, severity: "blocks-work", message })),
  );
}
