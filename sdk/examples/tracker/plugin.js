// A tracker: it reads and edits one format of backlog. It is given the text, and ralph saves it.

/** @import { Status, Tracker } from "#ralph" */
import { Problem, termsHash } from "#ralph";

/** @type {Status[]} */
const WORDS = ["open", "done", "blocked"];

/** A line's status, id and title. */
const LINE = /^([^ ]*) ([^ ]*) (.*)$/s;

/** @param {string} content */
function tasks(content) {
  return content.split(/\r?\n/).flatMap((line) => {
    const parts = LINE.exec(line);
    return parts ? [{ word: parts[1], id: parts[2], title: parts[3] }] : [];
  });
}

/** @type {Tracker["read"]} */
export function read(fileName, content) {
  if (!fileName.endsWith(".tasks")) return undefined;
  return {
    title: fileName.slice(0, -".tasks".length),
    stories: tasks(content).map((task) => ({
      ...task,
      status: WORDS.find((it) => it === task.word) ?? "unknown",
      terms: termsHash(task.title),
    })),
  };
}

/** @type {Tracker["describe"]} */
export function describe(content, id) {
  const task = tasks(content).find((it) => it.id === id);
  if (!task) throw new Problem(`there is no task \`${id}\``);
  return { description: task.title };
}

/** @type {Tracker["update"]} */
export function update(content, id, { status }) {
  if (!WORDS.includes(status)) return content;
  return content
    .split("\n")
    .map((line) => (LINE.exec(line)?.[2] === id ? line.replace(/^[^ ]*/, status) : line))
    .join("\n");
}
