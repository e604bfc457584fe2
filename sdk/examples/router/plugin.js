// A router: it chooses among the ways that a phase declares, or leaves that to the next router.

/** @import { Router } from "#ralph" */

/** @type {Router["route"]} */
export const route = (run, outcome, edges) => {
  if (!outcome.succeeded || !edges.some((edge) => edge.label === "finish")) return undefined;
  const { max_lines: wanted } = run.settings();
  const most = Number.isInteger(wanted) && wanted >= 0 ? wanted : 10;
  const lines = run.changes("run").reduce((sum, it) => sum + it.linesAdded + it.linesRemoved, 0);
  if (lines > most) return undefined;
  return { label: "finish", reason: `the change has ${lines} of at most ${most} lines` };
};

/** @type {Router["recover"]} */
export const recover = (_run, setback) =>
  setback.failure.kind === "stalled" ? { action: "next-agent" } : undefined;
