// Each action, and its effect outside the page.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { backlog, BUILD, PRD } from "./support/samples.js";
import { article, button, openLatestRun, openProject, region, sees, suite, unfold } from "./support/suite.js";

const { machine, visit } = suite();
const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));

test("a project is added from the folder browser, and forgotten", async () => {
  const folder = machine.project("work/garden", {});
  const listed = () => readJson(machine.home, ".ralph/dashboard.json").projects.map((it) => it.path);
  await visit(
    (await machine.serve([])).url,
    async (page) => {
      const dialog = page.getByRole("dialog");
      await sees(page, "No projects yet");
      await button(page, "Add project").click();
      await dialog.getByRole("textbox").fill(join(machine.home, "nowhere"));
      await button(dialog, "Go").click();
      await sees(dialog.getByRole("alert"), "Choose another folder");
      await dialog.getByRole("textbox").fill(machine.home);
      await button(dialog, "Go").click();
      await button(dialog, "work").click();
      await button(dialog, "garden Project").click();
      await sees(dialog, "This folder is a project");
      await button(dialog, "Add this folder").click();
      await sees(article(page, "garden"), folder);
      assert.deepEqual(listed(), [folder]);

      await button(page, "Forget garden").click();
      await button(dialog, "Forget project").click();
      await sees(page, "No projects yet");
      assert.deepEqual(listed(), []);
      assert.ok(existsSync(join(folder, "README.md")));
    },
    { expected: /status of 400/ },
  );
});

test("steering reaches the next prompt, and Stop asks before it ends the run", async () => {
  const folder = machine.project("steered", backlog([{ id: "S1" }, { id: "S2" }]));
  const release = machine.hold("steered");
  machine.script("S1", "hold steered");
  machine.script("S2", "hold steered");
  const run = machine.start(folder, ...BUILD);
  await visit((await machine.serve([folder])).url, async (page) => {
    await openProject(page, "steered");
    await sees(region(page, "Happening now"), "S1: claude is working");
    await button(page, "Steer").click();
    await page.getByLabel("Instruction").fill("Use tabs");
    await button(page, "Send").click();
    await sees(page.getByRole("status", { name: "Result" }), "next prompt");

    await button(page, "Stop").click();
    await button(page, "Cancel").click();
    release();
    await sees(region(page, "Happening now"), "S2: claude is working");
    await openLatestRun(page);
    await unfold(page, "Transcript");
    await sees(page, "Starting on S2.");
    assert.match(machine.prompt("S2"), /> Use tabs/);

    await button(page, "Stop").click();
    await button(page, "Stop the run").click();
    assert.notEqual((await run.ended).status, 0);
    await sees(region(page, "Summary"), "Interrupted");
    assert.ok(!existsSync(join(folder, "S2.txt")));
  });
});

test("an answer reaches the agent that asked", async () => {
  const folder = machine.project("asking", backlog([{ id: "Q" }]));
  machine.script("Q", `grep -q '> Blue' "$prompt" || finish '<question>Which colour?</question>'`);
  await machine.ralph(folder, BUILD, 3);
  await visit((await machine.serve([folder])).url, async (page) => {
    await sees(article(page, "asking"), "1 question to answer");
    await openProject(page, "asking");
    await sees(region(page, "Needs you"), "Q asks: Which colour?");
    await page.getByLabel("Your answer to Q").fill("Blue");
    await button(page, "Answer").click();
    await page.getByLabel("Your answer to Q").waitFor({ state: "detached" });
    await machine.ralph(folder, BUILD);
    assert.match(machine.prompt("Q"), /> Blue/);
    await sees(region(page, "Is it done?"), "Yes");
  });
});

test("with only the cookie the page is read-only; with the token, Reopen changes the backlog", async () => {
  const folder = machine.project("locked", backlog([{ id: "R", status: "blocked" }]));
  const server = await machine.serve([folder]);
  await visit(server.url, (page) => sees(page, "locked"));
  await visit(server.origin, async (page) => {
    const notice = page.getByRole("form", { name: "Read-only" });
    await sees(notice, "paste its token");
    assert.ok(await button(page, "Add project").isDisabled());
    assert.ok(await button(page, "Forget locked").isDisabled());
    await openProject(page, "locked", "Stories");
    assert.ok(await button(page, "Reopen R").isDisabled());

    await notice.getByLabel("Token").fill("wrong");
    await button(notice, "Unlock").click();
    await sees(notice, "not this server’s token");
    await notice.getByLabel("Token").fill(server.token);
    await button(notice, "Unlock").click();
    await button(page, "Reopen R").click();
    await button(page, "Reopen story").click();
    await article(region(page, "Open"), "R").waitFor();
    assert.equal(readJson(folder, PRD).stories[0].status, "open");
  });
});

test("the token leaves the address, and outlasts a reload", async () => {
  const server = await machine.serve([]);
  await visit(server.url, async (page) => {
    assert.equal(page.url(), `${server.origin}/`);
    const [request] = await Promise.all([page.waitForRequest("**/api/projects"), page.reload()]);
    assert.equal(request.headers().authorization, `Bearer ${server.token}`);
  });
});
