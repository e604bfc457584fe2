// The page keeps up with what happens, and keeps what its user has done.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { write } from "./support/machine.js";
import { backlog, BUILD } from "./support/samples.js";
import { article, openLatestRun, openProject, openTab, region, sees, suite, unfold } from "./support/suite.js";

const { machine, visit } = suite();
const light = (page) => page.getByRole("status", { name: "Connection" });

test("a run shows as it goes, and what was opened or typed stays", async () => {
  const folder = machine.project("going", backlog([{ id: "A" }, { id: "B" }, { id: "C" }]));
  const release = machine.hold("going");
  machine.script("A", "finish '<question>Which colour?</question>'");
  machine.script("B", "tool ls README.md; hold going; say 'Half way.'; hold going");
  machine.script("C", "hold going");
  await visit((await machine.serve([folder])).url, async (page) => {
    await openProject(page, "going", "Stories");
    await sees(page, "Idle");
    const run = machine.start(folder, ...BUILD);
    await article(region(page, "In Progress"), "B").waitFor();
    await openTab(page, "Overview");
    await page.getByRole("img", { name: "Phase graph, now in story" }).waitFor();
    await page.getByLabel("Your answer to A").fill("Bl");

    await openLatestRun(page);
    const attempt = page.getByRole("listitem").filter({ hasText: "Attempt 2" });
    await unfold(attempt, "Transcript");
    await unfold(attempt, "Bash");
    release();
    await sees(attempt, "Half way.");
    release();
    await sees(page, "Attempt 3 by");
    await sees(attempt, "Finished B.", "README.md");
    assert.equal(await attempt.getByText("Starting on B.").count(), 1);

    await openTab(page, "Overview");
    await page.getByLabel("Your answer to A").press("End");
    release();
    await run.ended;
    await sees(page, "Idle", "2 of 3 stories done");
    await page.keyboard.type("ue");
    assert.equal(await page.getByLabel("Your answer to A").inputValue(), "Blue");
  });
});

test("a loop that waits says for what, and until when", async () => {
  const folder = machine.project("resting", {});
  machine.script(
    "loop",
    `echo '{"type":"result","is_error":true,"result":"Usage limit reached. Resets in 2h."}'; exit 1`,
  );
  machine.start(folder, "run", "Mend the links", "--agent", "claude");
  await visit((await machine.serve([folder])).url, async (page) => {
    await openProject(page, "resting");
    await sees(
      region(page, "Happening now"),
      "Mend the links",
      "Loop",
      "Waiting",
      /usage.limit/i,
      /Until .*\d\d:\d\d, in 2h/,
    );
  });
});

test("the page catches up after the server is restarted", async () => {
  const folder = machine.project("restarted", { ".ralph/progress.md": "Before the break" });
  const server = await machine.serve([folder]);
  await visit(
    server.url,
    async (page) => {
      await openProject(page, "restarted", "Progress");
      await sees(light(page), "Live");
      await sees(page, "Before the break");
      await server.stop();
      await sees(light(page), "Reconnecting");
      await sees(page, "out of reach", "Before the break");

      write(join(folder, ".ralph/progress.md"), "During the break");
      const restarted = await machine.serve([], server.port);
      await sees(page, "The server has a new token", "Before the break");
      await page.getByLabel("Token").fill(restarted.url);
      await page.getByRole("button", { name: "Unlock" }).click();
      await sees(light(page), "Live");
      await sees(page, "During the break");
      write(join(folder, ".ralph/progress.md"), "After the break");
      await sees(page, "After the break");
    },
    { expected: /WebSocket connection to|ERR_CONNECTION_(REFUSED|RESET)|ERR_EMPTY_RESPONSE|status of 401/ },
  );
});

test("changes during a slow request make one more request, not one each", async () => {
  const folder = machine.project("slow", { ".ralph/progress.md": "Version 0" });
  await visit((await machine.serve([folder])).url, async (page) => {
    // Once the first socket is open, the next can only be that of the reloaded page.
    await sees(light(page), "Live");
    const [socket] = await Promise.all([page.waitForEvent("websocket"), page.reload()]);
    await openProject(page, "slow", "Progress");
    await sees(page, "Version 0");
    let [requests, letThrough] = [0];
    const gate = new Promise((resolve) => (letThrough = resolve));
    await page.route("**/notes/progress", async (route) => {
      requests++;
      const response = await route.fetch();
      await gate;
      await route.fulfill({ response });
    });
    for (const version of [1, 2, 3, 4]) {
      const told = socket.waitForEvent("framereceived");
      write(join(folder, ".ralph/progress.md"), `Version ${version}`);
      await told;
    }
    assert.equal(requests, 1);
    letThrough();
    await sees(page, "Version 4");
    await page.unrouteAll({ behavior: "wait" });
  });
});
