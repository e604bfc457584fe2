// What each view shows of runs that are over.
/* global document, getComputedStyle -- for the functions that run in the page */
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { backlog, BUILD, GUARDRAILS, leftByAnotherTool, PROGRESS } from "./support/samples.js";
import {
  article,
  button,
  link,
  openLatestRun,
  openProject,
  openTab,
  region,
  sees,
  suite,
  unfold,
} from "./support/suite.js";

const TABS = ["Overview", "Stories", "Runs", "Logs", "Progress", "Guardrails", "Metrics"];
let server;

const { visit } = suite(async (machine) => {
  const shop = machine.project("shop", {
    ...backlog([
      { id: "A" },
      { id: "B" },
      { id: "C", status: "blocked", blockedReason: "Needs a key" },
      { id: "D", dependsOn: ["C"] },
    ]),
    "cart.test.js": "expect(1);\nexpect(2);\n",
    ".ralph/progress.md": PROGRESS,
    ".ralph/guardrails.md": GUARDRAILS,
  });
  machine.script("B", `tool "npm test" "42 passed"; echo "expect(1);" >cart.test.js`);
  const demo = join(machine.home, "demo");
  await Promise.all([
    machine.ralph(shop, [...BUILD, "--max-cost", "2"], 3),
    machine.ralph(machine.home, ["demo", demo]),
  ]);
  const others = [machine.project("legacy", leftByAnotherTool()), machine.project("blank", {})];
  server = await machine.serve([shop, demo, ...others]);
});

const inProject = (name, tab, use, options) =>
  visit(server.url, (page) => openProject(page, name, tab).then(() => use(page)), options);

test("the landing page has a card for each project, and the switcher keeps the tab", () =>
  visit(server.url, async (page) => {
    await sees(article(page, "shop"), "home/shop", "2 of 4 stories done", "Stopped", "$0.50", "1 story to look at");
    await sees(article(page, "demo"), "Succeeded", "Unknown", "Nothing needs you");
    await openProject(page, "shop", "Stories");
    await page.getByLabel("Switch project").selectOption({ label: "demo" });
    await sees(page.getByRole("tabpanel", { name: "Stories" }), "No backlog");
  }));

test("Overview answers the four questions", () =>
  inProject("shop", "Overview", async (page) => {
    await sees(page, "Idle", "1 run");
    await sees(region(page, "Is it done?"), /^No$/, "2 stories of 4 to go");
    await sees(region(page, "What did it cost?"), "$0.50", "Of a $2.00 budget");
    await sees(region(page, "What needs me?"), "1 story");
    await sees(region(page, "Would I merge it?"), "Review first", "2 commits");
    await sees(region(page, "Needs you"), "Needs a key");
    await sees(region(page, "Quality gates"), "test ! -e broken", "Passed");
    await sees(region(page, "Recent activity"), "feat: write B");
    assert.equal(await page.getByRole("meter", { name: "Cost budget used" }).getAttribute("aria-valuenow"), "25");
  }));

test("a pipeline has its graph with reasons, and an unknown cost is never zero", () =>
  inProject("demo", "Overview", async (page) => {
    await sees(region(page, "Is it done?"), "Yes");
    await sees(page.getByRole("img", { name: "Phase graph" }), "planning ×2", "✓ complete");
    await sees(
      region(page, "Phases").getByRole("listitem").filter({ hasText: "planning → complete" }),
      "The plan is empty",
    );
    await sees(region(page, "What did it cost?"), "Unknown");
    const saysNoZero = async () => assert.doesNotMatch(await page.getByRole("main").innerText(), /\$0/);
    await saysNoZero();
    await openLatestRun(page);
    await link(page, "Cost").click();
    await sees(region(page, "By phase"), "development", "Unknown");
    await saysNoZero();
    await openTab(page, "Metrics");
    await sees(region(page, "Cost and tokens by agent"), "Unknown");
    await saysNoZero();
  }));

test("Stories is a board", () =>
  inProject("shop", "Stories", async (page) => {
    await sees(article(region(page, "Done"), "A"), "Write A", /\ds · 1 iteration|\dms · 1 iteration/);
    await sees(article(region(page, "Needs you"), "C"), "Needs a key");
    await sees(article(region(page, "Open"), "D"), "Waiting on: C");
    await sees(region(page, "In Progress"), "No stories");
  }));

test("a run has its transcripts, raw output, diffs and cost, each at an address", () =>
  inProject("shop", "Runs", async (page) => {
    await openLatestRun(page);
    const attempt = region(page, "Timeline").getByRole("listitem").filter({ hasText: "Attempt 2" });
    await unfold(attempt, "Transcript");
    await sees(attempt, "Starting on B.", "npm test");
    assert.equal(await attempt.getByText("42 passed").count(), 0);
    await unfold(attempt, "Bash");
    await sees(attempt, "42 passed");
    await unfold(attempt, "Raw output");
    await sees(attempt.getByRole("log"), "total_cost_usd");

    await link(page, "See the diff").first().click();
    await page.reload();
    await sees(region(page, "feat: write B"), "B.txt", "+work on B", "-expect(2);");
    await sees(region(page, "Checks"), "test ! -e broken", "Passed");
    await sees(region(page, "Guard findings"), "test-tampering", "cart.test.js");

    await link(page, "Cost").click();
    await sees(region(page, "By story").getByRole("row", { name: /^B/ }), "$0.25");
    await sees(region(page, "By agent").getByRole("row", { name: /^claude/ }), "$0.50");
    await link(page, "Its logs").click();
    await sees(page.getByRole("log"), "Starting on B.");
  }));

test("Progress is Markdown, with highlighted code", () =>
  inProject("shop", "Progress", async (page) => {
    await page.getByRole("heading", { name: "Codebase Patterns" }).waitFor();
    assert.equal(await page.locator("pre .hljs-keyword").first().innerText(), "const");
  }));

test("Guardrails tells core signs from learned ones, by word and by colour", () =>
  inProject("shop", "Guardrails", async (page) => {
    const [core, learned] = [region(page, "Read before writing"), region(page, "Round once")];
    await sees(core, "Core", "Read it first");
    await sees(learned, "Learned", "Round only the total", "### Sign: Only an example");
    const colour = (sign) => sign.evaluate((it) => getComputedStyle(it).borderLeftColor);
    assert.notEqual(await colour(core), await colour(learned));
  }));

test("Metrics draws its charts", () =>
  inProject("shop", "Metrics", async (page) => {
    await sees(region(page, "Totals"), "100%", "$0.50");
    const spending = ["story", "phase", "agent"].flatMap((it) => [`Cost by ${it}`, `Tokens by ${it}`]);
    for (const name of ["now 2 of 4", "Durations of 2 iterations", "2 succeeded and 0 did not", ...spending]) {
      const isPainted = (it) => it.getContext("2d").getImageData(0, 0, it.width, it.height).data.some(Boolean);
      await page.waitForFunction(isPainted, await page.getByRole("img", { name }).elementHandle());
    }
  }));

test("a project that another tool left shows its iterations", () =>
  inProject("legacy", "Overview", async (page) => {
    await sees(region(page, "Would I merge it?"), "Can’t tell");
    await openLatestRun(page);
    await sees(region(page, "Summary"), "Imported", "Unknown");
    const first = region(page, "Timeline").getByRole("listitem").last();
    await sees(first, "1m 35s");
    await unfold(first, "Raw output");
    await sees(first, "Old output for US-1");
    await openTab(page, "Metrics");
    await sees(region(page, "Totals"), "50%");
  }));

test("each tab of a new project says why it is empty", () =>
  inProject("blank", "Overview", async (page) => {
    const words = [
      "Nothing has run",
      "No backlog",
      "No runs",
      "No logs",
      "No progress",
      "No guardrails",
      "Nothing to chart",
    ];
    for (const [i, tab] of TABS.entries()) {
      await openTab(page, tab);
      await sees(page.getByRole("tabpanel"), words[i]);
    }
  }));

test("an address of nothing gets an explanation", () =>
  inProject(
    "shop",
    "Runs",
    async (page) => {
      await page.goto(`${page.url()}/gone`);
      await sees(page.getByRole("alert"), "There is no such run", "Try again");
      await page.goto(`${server.origin}/#/projects/%`);
      await sees(page, "No such project");
    },
    { expected: /status of 404/ },
  ));

test("the theme follows the system until one is chosen, which is remembered", () =>
  visit(
    server.url,
    async (page) => {
      const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
      const dark = await background();
      await button(page, "Use the light theme").click();
      await page.reload();
      await button(page, "Use the dark theme").waitFor();
      assert.notEqual(await background(), dark);
    },
    { colorScheme: "dark" },
  ));

test("no tab is wider than a phone", () =>
  inProject(
    "shop",
    "Overview",
    async (page) => {
      for (const tab of TABS) {
        await openTab(page, tab);
        await page.waitForFunction(() => !document.querySelector("[role=progressbar]"));
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, tab);
      }
    },
    { viewport: { width: 360, height: 740 } },
  ));

test("the keyboard reaches a project, its tabs and a dialog", () =>
  visit(server.url, async (page) => {
    const hasFocus = (target) => target.evaluate((it) => it === document.activeElement);
    const tabTo = async (target) => {
      for (let presses = 0; !(await hasFocus(target)); presses++) {
        assert.ok(presses < 20, `${target} is out of reach`);
        await page.keyboard.press("Tab");
      }
      assert.equal(await target.evaluate((it) => getComputedStyle(it).outlineStyle), "solid");
    };
    await article(page, "shop").waitFor();
    await tabTo(button(page, "Add project"));
    await page.keyboard.press("Enter");
    assert.ok(await hasFocus(page.getByRole("dialog").getByRole("textbox")));
    await page.keyboard.press("Escape");
    await page.getByRole("dialog").waitFor({ state: "detached" });
    assert.ok(await hasFocus(button(page, "Add project")));

    await tabTo(link(page, "shop"));
    await page.keyboard.press("Enter");
    await tabTo(page.getByRole("tab", { name: "Overview" }));
    const moves = [
      ["ArrowLeft", "Metrics"],
      ["ArrowRight", "Overview"],
      ["End", "Metrics"],
      ["Home", "Overview"],
      ["ArrowRight", "Stories"],
      ["ArrowRight", "Runs"],
    ];
    for (const [key, name] of moves) {
      await page.keyboard.press(key);
      assert.ok(await hasFocus(page.getByRole("tab", { name, selected: true })), name);
    }
    await tabTo(page.getByRole("table").getByRole("link"));
    await page.keyboard.press("Enter");
    await tabTo(page.locator("summary", { hasText: "Transcript" }).first());
    await page.keyboard.press("Enter");
    await sees(page, "Starting on B.");
  }));
