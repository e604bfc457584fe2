// The four questions of the morning, each answered in a few words and a sentence.
import type { Project, Run } from "../api-types";
import { clock, cost, costCaveat, count, duration, number, tokens, usd } from "../format";
import { doneCount, heldCount, isLive, needs, STATUSES, type Tone } from "../status";

export interface Answer {
  /** Null where it is a figure, and neither good nor bad. */
  tone: Tone | null;
  headline: string;
  detail: string;
}

export function isItDone({ backlog }: Project, run: Run): Answer {
  const status = STATUSES[run.status];
  // A backlog says nothing about a pipeline or a loop in the same project.
  if (backlog && backlog.total > 0 && (run.kind === "stories" || run.kind === "imported")) {
    const left = backlog.total - doneCount(backlog);
    const toGo = `${count(left, "story", "stories")} of ${number(backlog.total)} to go.`;
    if (isLive(run)) return { tone: "live", headline: "Not yet", detail: `${toGo} ${going(run)}` };
    if (left === 0) return { tone: "good", headline: "Yes", detail: "Every story is done." };
    const why = run.status === "success" ? "" : ` Last run: ${status.label.toLowerCase()}.`;
    return { tone: status.tone === "bad" ? "bad" : "caution", headline: "No", detail: toGo + why };
  }
  if (isLive(run)) return { tone: "live", headline: "Not yet", detail: going(run) };
  if (run.status === "success") {
    return { tone: "good", headline: "Yes", detail: `It finished in ${duration(run.duration_ms)}.` };
  }
  return { tone: status.tone, headline: "No", detail: `${status.label} after ${duration(run.duration_ms)}.` };
}

function going({ status, now }: Run): string {
  const until = status === "waiting" && now.find((it) => it.until)?.until;
  return until ? `Waiting until ${clock(until)}.` : "Still running.";
}

export function whatDidItCost({ spend, budget }: Run): Answer {
  const detail = [
    spend.cost_usd !== null && budget.cost_usd !== null && `Of a ${usd(budget.cost_usd)} budget.`,
    costCaveat(spend) ?? (spend.tokens !== null && `${tokens(spend)} tokens in ${count(spend.attempts, "attempt")}.`),
  ];
  return { tone: null, headline: cost(spend), detail: detail.filter(Boolean).join(" ") };
}

export function whatNeedsMe(project: Project, run: Run): Answer {
  const [first, ...others] = needs(project);
  if (!first) return { tone: "good", headline: "Nothing", detail: "No question or story is waiting for you." };
  const held = project.backlog && heldCount(project.backlog) > 0 ? "Set aside until a person has had a look." : null;
  const why =
    project.questions[0]?.text ??
    held ??
    project.backlog_problem?.message ??
    (run.remedy || run.reason || "Its timeline shows how it ended.");
  return {
    tone: "caution",
    headline: first.replace(/ to (answer|look at)$/, ""),
    detail: others.length > 0 ? `Also: ${others.join("; ").toLowerCase()}.` : why,
  };
}

export function wouldIMergeIt(run: Run): Answer {
  const failing = run.checks.filter((it) => !it.passed && !it.advisory).length;
  const files = count(run.changed_files.length, "file");
  const size = run.commits > 0 ? count(run.commits, "commit") : `${files} changed, not committed`;
  if (run.kind === "imported") {
    return { tone: "plain", headline: "Can’t tell", detail: "Another tool made this run, and recorded no checks." };
  }
  if (run.status === "undone") return { tone: "plain", headline: "Nothing to merge", detail: "The run was undone." };
  if (isLive(run))
    return {
      tone: "plain",
      headline: "Too soon",
      detail: `${run.commits ? count(run.commits, "commit") : "No commits"} so far.`,
    };
  if (run.commits === 0 && run.changed_files.length === 0) {
    return { tone: "plain", headline: "Nothing to merge", detail: "The run recorded no change." };
  }
  if (!run.verified && failing > 0) {
    return { tone: "bad", headline: "No", detail: `${count(failing, "check fails", "checks fail")}. ${size}.` };
  }
  if (run.doubts.length > 0) {
    return { tone: "caution", headline: "Not verified", detail: `Checks pass, but ${run.doubts.join(", and ")}.` };
  }
  if (!run.verified) {
    return { tone: "caution", headline: "Not verified", detail: `No check vouches for what it left. ${size}.` };
  }
  if (run.review.length > 0) {
    const notes = count(run.review.length, "note");
    return {
      tone: "caution",
      headline: "Review first",
      detail: `${size}. Checks pass, with ${notes} for you to read.`,
    };
  }
  return { tone: "good", headline: "Looks ready", detail: `Checks pass, and nothing is flagged. ${size}.` };
}
