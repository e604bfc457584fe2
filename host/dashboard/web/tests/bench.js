// How long a large project takes to show: from navigation, in a new tab, until it is visible.
/* global document -- for the functions that run in the page */
import { appendFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { launch, withPage } from "./support/browser.js";
import { multiplyRun } from "./support/copies.js";
import { Machine } from "./support/machine.js";
import { backlog, BUILD } from "./support/samples.js";

const RUNS = 1000;
const LOG_BYTES = 200e6;
const ROUNDS = 5;
const LAST_LINE = "This is the last line.";

const machine = new Machine();
const browser = await launch(machine);
try {
  const folder = machine.project("large", backlog([{ id: "A" }, { id: "B" }, { id: "C" }]));
  await machine.ralph(folder, BUILD);
  multiplyRun(machine, RUNS);
  const log = join(folder, ".ralph/activity.log");
  const chunk = "[2026-01-01 03:00:00] The agent ran the tests, and is reading what they printed.\n".repeat(10_000);
  while (statSync(log).size < LOG_BYTES) appendFileSync(log, chunk);
  appendFileSync(log, `${LAST_LINE}\n`);

  const { origin } = await machine.serve([folder]);
  const [{ id }] = await (await fetch(`${origin}/api/projects`)).json();
  const base = `${origin}/#/projects/${id}`;
  await measure(`Runs list, of ${RUNS} runs`, `${base}/runs`, "nav[aria-label=Pages]", "1,000 runs");
  await measure(
    `Last line of a ${LOG_BYTES / 1e6} MB log`,
    `${base}/logs?name=activity`,
    "[role=log] > :last-child",
    LAST_LINE,
  );
} finally {
  await browser.close();
  await machine.close();
}

async function measure(name, url, selector, text) {
  // Looked for at each frame, and timed by the page's own clock, which starts at navigation.
  const shownAt = ([selector, text]) =>
    document.querySelector(selector)?.textContent.includes(text) && performance.now();
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    await withPage(browser, url, {}, async (page) => {
      times.push(Math.round(await (await page.waitForFunction(shownAt, [selector, text])).jsonValue()));
    });
  }
  const median = times.toSorted((a, b) => a - b)[Math.floor(ROUNDS / 2)];
  console.log(`${name}: median ${median} ms (in order: ${times.join(", ")})`);
}
