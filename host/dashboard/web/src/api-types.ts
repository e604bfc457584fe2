// What the server in `host/dashboard/src` answers. `P` stands for `/api/projects/ID`, and `R` for
// `P/runs/RUN`. Times are RFC 3339. Every string may come from an agent.

/** The body of any answer that is not 2xx. It is 401 where the token is lacking. */
export interface Problem {
  message: string;
  remedy: string | null;
}

/** `GET /api/session` */
export interface Session {
  version: string;
  /** The request had the token, as `Authorization: Bearer TOKEN`. */
  can_act: boolean;
}

/** A message on the WebSocket `/api/live`: that project has changed or, with null, the list has. */
export interface Change {
  project: string | null;
}

/** `POST` and `DELETE` need the token itself, where the cookie does for the rest, and answer with a sentence for the user. */
export interface Done {
  message: string;
}

/** `GET /api/projects` gives all, `GET P` one. `POST /api/projects` takes `{path}`; `DELETE P` forgets one. */
export interface Project {
  id: string;
  name: string;
  path: string;
  is_missing: boolean;
  run_count: number;
  last_activity: string | null;
  /** The one that is going on, or else the one that did something last. */
  latest: RunRow | null;
  backlog: Backlog | null;
  /** Why its backlog cannot be read. */
  backlog_problem: Problem | null;
  questions: Question[];
}

export type Bucket = "done" | "attention" | "active" | "in-design" | "ready" | "blocked" | "skipped";

export interface Backlog {
  title: string;
  path: string;
  gates: string[];
  /** Without the skipped stories. */
  total: number;
  /** `attention` and `in-design` wait for a person, and `blocked` for a dependency. */
  counts: Partial<Record<Bucket, number>>;
}

/** `POST R/answer` takes `{story, text}`. */
export interface Question {
  run: string;
  /** Null in a loop. */
  story: string | null;
  text: string;
}

/** `GET /api/folders?path=`, with the token. With no path, the home folder. */
export interface Folder {
  path: string;
  parent: string | null;
  is_project: boolean;
  folders: { name: string; path: string; is_project: boolean }[];
}

/** Lists take `offset` and `limit`, which is 50 by default and at most 500. */
export interface Paged<T> {
  total: number;
  items: T[];
}

/** `GET P/stories?buckets=ready,blocked`, paged. `POST P/reopen` takes `{story}`. */
export interface Story {
  id: string;
  title: string;
  bucket: Bucket;
  /** Why it needs a person, or is skipped. */
  reason: string | null;
  waiting_on: string[];
  /** Set while it is in progress. */
  started_at: string | null;
  /** Of its iterations that have ended. */
  elapsed_ms: number | null;
  iterations: number;
  can_reopen: boolean;
}

export interface Spend {
  attempts: number;
  /** Null where no agent has reported any, which is not zero. */
  tokens: number | null;
  cost_usd: number | null;
  /** Some of the cost is from a table of prices. */
  is_estimate: boolean;
  /** Some attempts have reported no cost, so the true one is higher. */
  is_partial: boolean;
}

/** `GET P/runs`, paged, newest first. `POST R/stop` takes `{}`, and `POST R/steer` takes `{text}`. */
export interface RunRow {
  id: string;
  /** An `imported` run is one that another tool has left in `.ralph/`. It has only iterations. */
  kind: "pipeline" | "loop" | "stories" | "other" | "imported";
  task: string;
  /** `stopped` and `paused` have work left. */
  status: "running" | "waiting" | "success" | "failure" | "stopped" | "paused" | "interrupted" | "killed" | "undone";
  reason: string;
  /** The declared checks pass on what it left. */
  verified: boolean;
  started_at: string;
  last_at: string;
  duration_ms: number;
  commits: number;
  spend: Spend;
}

/** `GET R` */
export interface Run extends RunRow {
  remedy: string | null;
  can_stop: boolean;
  can_steer: boolean;
  budget: { cost_usd: number | null; tokens: number | null; time_ms: number | null };
  /** What the run, or each of its workers, is doing. Empty unless it is going on. */
  now: Activity[];
  /** What was done, in the agents' words. */
  outcome: string[];
  /** What a reviewer should know before merging. */
  review: string[];
  /** Why it is not verified, although its checks pass. */
  doubts: string[];
  checks: { name: string; passed: boolean; advisory: boolean; flaky: boolean; output_tail: string | null }[];
  commit_list: { id: string; subject: string }[];
  changed_files: { path: string; kind: "added" | "modified" | "deleted"; lines_added: number; lines_removed: number }[];
  graph: Graph | null;
  spend_by: SpendBy;
}

export interface Activity {
  /** A story's or a work unit's id. */
  item: string | null;
  phase: string | null;
  /** Such as "claude is working", or what it is waiting for. */
  doing: string;
  since: string;
  /** Set while it waits. */
  until: string | null;
  attempt: number | null;
}

export interface Graph {
  /** The entry comes first, and the others by their distance from it. */
  phases: { name: string; kind: "work" | "success" | "failure"; entries: number; is_live: boolean }[];
  /** `reason` is why it was last taken. */
  edges: { from: string; to: string; label: string; taken: number; reason: string | null }[];
}

export interface SpendBy {
  story: ({ name: string } & Spend)[];
  phase: ({ name: string } & Spend)[];
  agent: ({ name: string } & Spend)[];
}

/** `GET R/steps`, paged, newest first. */
export interface Step {
  /** Its place in the run, which never changes. */
  index: number;
  at: string;
  kind: "iteration" | "phase" | "route" | "attempt" | "check" | "commit" | "wait" | "question" | "message" | "note" | "end";
  item: string | null;
  title: string;
  detail: string | null;
  tone: "good" | "bad" | "caution" | "plain";
  duration_ms: number | null;
  /** For `GET R/attempts/N`. */
  attempt: number | null;
  /** For `GET R/commits/ID`. */
  commit: string | null;
  /** For `GET P/log`. */
  log: string | null;
}

/** `GET R/attempts/N?after=END`: what the agent did, from the start. Ask again until `end` is `size`. */
export interface Transcript {
  size: number;
  end: number;
  items: TranscriptItem[];
}

/** Words come in pieces, which belong together until something else comes. */
export type TranscriptItem =
  | { kind: "text" | "thinking" | "notice" | "failure"; text: string }
  | { kind: "message-end" }
  | { kind: "tool-call"; id: string; name: string; summary: string; input: string }
  | { kind: "tool-result"; id: string; ok: boolean; output: string };

/** `GET R/commits/ID` */
export interface Commit {
  id: string;
  subject: string;
  /** A unified diff, or null if git no longer has the commit. */
  diff: string | null;
  is_cut: boolean;
  /** The last result of each check before it was accepted. */
  checks: { name: string; passed: boolean; output_tail: string }[];
  findings: {
    guard: string;
    path: string | null;
    line: number | null;
    message: string;
    severity: "note" | "blocks-commit" | "blocks-work";
  }[];
}

/** `GET P/logs?run=RUN`: the project's own logs, and those of that run or else the latest. */
export interface LogFile {
  name: string;
  label: string;
  size: number;
}

/**
 * `GET P/log?name=NAME`: its last lines or, with `before=START`, those before. With `q`, only those
 * that have that text in any case; such a page can be empty though `start` is not yet 0.
 */
export interface LogPage {
  size: number;
  start: number;
  lines: { offset: number; text: string }[];
}

/** `GET P/notes/progress` or `P/notes/guardrails`: Markdown, or null. A loop's memory is its progress. */
export interface Note {
  path: string;
  text: string;
}

/** `GET P/metrics`, over the latest runs. Lists are oldest first. */
export interface Metrics {
  runs_counted: number;
  /** Iterations and, in a pipeline, phases. */
  iterations: { at: string; label: string; duration_ms: number; succeeded: boolean }[];
  /** How many of the backlog's stories were done by then. */
  completion: { at: string; done: number }[];
  total_stories: number;
  spend: Spend;
  spend_by: SpendBy;
}
