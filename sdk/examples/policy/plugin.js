// A policy: one phase, as straight-line code. After a crash, ralph replays it from its journal.

/** @import { Policy } from "#ralph" */

/** @type {Policy["execute"]} */
export function execute(phase) {
  const run = phase.run();
  // In a build, the task is only the backlog's title, and the work is one story.
  const story = run.item();
  const title = story?.title ?? "Do the task";
  const subject = run.setting("subject", title);
  phase.ask("work.jinja", { title, story: story?.details ?? null });
  // Once the agents have had all their tries, `refuse` throws, and the phase ends as a failure.
  for (let obstacle; (obstacle = phase.checkAndCommit(subject));) {
    phase.refuse(obstacle);
  }
  return { succeeded: true, summary: "the checks pass" };
}
