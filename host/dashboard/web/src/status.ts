import type { Backlog, Project, RunRow } from "./api-types";
import { count } from "./format";

export type Tone = "good" | "bad" | "caution" | "live" | "plain";

export const STATUSES: Record<RunRow["status"], { label: string; tone: Tone }> = {
  running: { label: "Running", tone: "live" },
  waiting: { label: "Waiting", tone: "live" },
  success: { label: "Succeeded", tone: "good" },
  failure: { label: "Failed", tone: "bad" },
  stopped: { label: "Stopped", tone: "caution" },
  paused: { label: "Paused", tone: "caution" },
  interrupted: { label: "Interrupted", tone: "caution" },
  killed: { label: "Killed", tone: "bad" },
  undone: { label: "Undone", tone: "plain" },
};

export const KINDS: Record<RunRow["kind"], string> = {
  pipeline: "Pipeline",
  loop: "Loop",
  stories: "Stories",
  other: "Run",
  imported: "Imported",
};

export const isLive = (run: RunRow | null) => run?.status === "running" || run?.status === "waiting";
export const doneCount = (backlog: Backlog) => backlog.counts.done ?? 0;
export const heldCount = (backlog: Backlog) => (backlog.counts.attention ?? 0) + (backlog.counts["in-design"] ?? 0);

/** What waits for the user, most pressing first. */
export function needs(project: Project): string[] {
  if (project.is_missing) return ["The folder is missing"];
  const { questions, backlog, latest } = project;
  // A story that asks is also held, and should count once.
  const held = (backlog ? heldCount(backlog) : 0) - questions.filter((it) => it.story !== null).length;
  const found = [
    questions.length > 0 && `${count(questions.length, "question")} to answer`,
    held > 0 && `${count(held, "story", "stories")} to look at`,
    project.backlog_problem !== null && "A broken backlog",
  ].filter((it) => it !== false);
  if (found.length > 0 || !latest) return found;
  if (latest.status === "failure") return ["A failed run"];
  return ["stopped", "interrupted", "killed"].includes(latest.status) ? ["An unfinished run"] : [];
}
