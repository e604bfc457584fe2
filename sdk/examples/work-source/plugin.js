// A work source: the tasks of a service with this API, under `/projects/PROJECT/tasks`.
//
// - `GET ?cursor=` gives `tasks`, and the `next` cursor unless the page is the last.
// - `GET /ID` gives a task's `description` and `criteria`.
// - `POST /ID/claim` takes a task, or answers 409 if somebody else has it.
// - `PATCH /ID` sets a task's `state` and `note`.

/** @import { Item, ItemStatus, Json, WorkSource } from "#ralph" */
import { Problem, service } from "#ralph";

/**
 * The service's states, each with the status that it stands for.
 * @type {Map<string, ItemStatus>}
 */
const STATUSES = new Map([
  ["todo", "open"],
  ["doing", "in-progress"],
  ["done", "done"],
  ["blocked", "blocked"],
  ["review", "needs-review"],
  ["draft", "in-design"],
  ["cancelled", "skipped"],
]);
const STATES = new Map([...STATUSES].map(([state, status]) => [status, state]));

/**
 * Sends a request about the project's tasks. The host puts the key in place of `{key}`.
 * @param {string} method
 * @param {string} path
 * @param {Json} [json]
 */
function send(method, path, json) {
  const project = service.setting("project", "");
  if (!project) throw new Problem("set `project` under `[trackers.example-work-source]`");
  const base = service.setting("base_url", "https://tasks.example.com").replace(/\/+$/, "");
  const url = `${base}/projects/${encodeURIComponent(project)}/tasks${path}`;
  return service.send({ method, url, headers: { authorization: "Bearer {key}" }, json });
}

/** @type {(task: Json) => Item} */
const itemOf = (task) => ({
  id: task.id,
  title: task.title,
  status: STATUSES.get(task.state) ?? "unknown",
  word: task.state,
  reason: task.note,
  priority: task.priority,
  dependsOn: task.blocked_by,
});

/** @type {WorkSource["listItems"]} */
export function listItems(cursor) {
  const query = cursor === undefined ? "" : `?cursor=${encodeURIComponent(cursor)}`;
  const { tasks, next } = send("GET", query).throwForStatus().json();
  return { items: tasks.map(itemOf), next };
}

/** @type {WorkSource["describe"]} */
export function describe(id) {
  const task = send("GET", `/${encodeURIComponent(id)}`).throwForStatus().json();
  return { description: task.description, criteria: task.criteria };
}

/** @type {WorkSource["claim"]} */
export function claim(id, at) {
  const response = send("POST", `/${encodeURIComponent(id)}/claim`, { at });
  if (response.status === 409) return false;
  response.throwForStatus();
  return true;
}

/** @type {WorkSource["update"]} */
export function update(id, { status, word, reason }) {
  // An update has a word when it puts back a state that this plugin has listed.
  const state = word ?? STATES.get(status) ?? "blocked";
  send("PATCH", `/${encodeURIComponent(id)}`, { state, note: reason ?? null }).throwForStatus();
}
