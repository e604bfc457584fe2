// A policy: one phase, as straight-line code. After a crash, ralph replays it from its journal.

/** @import { Policy } from "#ralph" */

/** @type {Policy["execute"]} */
export function execute(phase) {
  const subject = phase.run().setting("subject", "Do the task");
  phase.ask("work.jinja");
  // Once the agents have had all their tries, `refuse` throws, and the phase ends as a failure.
  for (let obstacle; (obstacle = phase.checkAndCommit(subject));) {
    phase.refuse(obstacle);
  }
  return { succeeded: true, summary: "the checks pass" };
}
