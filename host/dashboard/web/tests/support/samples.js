export const PRD = ".agents/tasks/prd.json";
export const BUILD = ["build", "--agent", "claude", "--review", "off"];

/** The files of a project with these stories, each open unless it says otherwise. */
export function backlog(stories, qualityGates = ["test ! -e broken"]) {
  const filled = stories.map((story) => ({ title: `Write ${story.id}`, status: "open", ...story }));
  return { [PRD]: JSON.stringify({ version: 1, project: "Shop", qualityGates, stories: filled }, null, 2) };
}

export const PROGRESS = `# Progress Log

## Codebase Patterns

- Prices are whole **cents**

\`\`\`js
const total = items.reduce((sum, item) => sum + item.cents, 0);
\`\`\`
`;

export const GUARDRAILS = `# Guardrails

## Core Signs

### Sign: Read before writing
- **Trigger**: Before changing a file
- **Instruction**: Read it first
- **Added after**: The start

## Learned Signs

### Sign: Round once
- **Trigger**: Adding up prices
- **Instruction**: Round only the total
- **Added after**: Iteration 2

\`\`\`md
### Sign: Only an example
\`\`\`
`;

/** What another tool leaves in `.ralph/` after a run of two iterations. */
export function leftByAnotherTool() {
  const run = "20250301-220000-4242";
  const iterations = [
    { n: 1, story: "US-1", start: "22:00:00", end: "22:01:35", seconds: 95, status: "success" },
    { n: 2, story: "US-2", start: "22:01:40", end: "22:02:20", seconds: 40, status: "error" },
  ];
  const files = {};
  const [summaries, events] = [[], []];
  for (const { n, story, start, end, seconds, status } of iterations) {
    const stem = `.ralph/runs/run-${run}-iter-${n}`;
    files[`${stem}.log`] = `Old output for ${story}\n`;
    files[`${stem}.md`] = `# Ralph Run Summary

- Run ID: ${run}
- Iteration: ${n}
- Mode: build
- Story: ${story}: Write ${story}
- Started: 2025-03-01 ${start}
- Ended: 2025-03-01 ${end}
- Duration: ${seconds}s
- Status: ${status}
- Log: ${stem}.log
`;
    summaries.unshift(
      `- 2025-03-01 ${end} | run=${run} | iter=${n} | mode=build | story=${story} | duration=${seconds}s | status=${status}`,
    );
    events.push(
      `[2025-03-01 ${start}] ITERATION ${n} start (mode=build story=${story})`,
      `[2025-03-01 ${end}] ITERATION ${n} end (duration=${seconds}s)`,
    );
  }
  return {
    ...files,
    ...backlog([{ id: "US-1", status: "done" }, { id: "US-2" }]),
    ".ralph/activity.log": `# Activity Log\n\n## Run Summary\n${summaries.join("\n")}\n\n## Events\n\n${events.join("\n")}\n`,
    ".ralph/errors.log": "# Error Log\n\n[2025-03-01 22:02:20] ITERATION 2 command failed\n",
    ".ralph/progress.md": PROGRESS,
  };
}
