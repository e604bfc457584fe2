import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { write } from "./support/machine.js";
import { button, openProject, sees, suite } from "./support/suite.js";

const { machine, visit } = suite();

test("a log is followed, paged back and searched", async () => {
  const lines = Array.from({ length: 1200 }, (_, i) => `line ${i + 1}.\n`);
  const folder = machine.project("noisy", { ".ralph/activity.log": "Quiet\n", ".ralph/errors.log": lines.join("") });
  const append = (text) => appendFileSync(join(folder, ".ralph/errors.log"), text);
  await visit((await machine.serve([folder])).url, async (page) => {
    const log = page.getByRole("log");
    const height = (text) =>
      log
        .getByText(text)
        .evaluate((it) => it.getBoundingClientRect().top - it.parentElement.getBoundingClientRect().top);
    const isInView = async (text) =>
      (await height(text)) >= 0 && (await height(text)) < (await log.boundingBox()).height;
    await openProject(page, "noisy", "Logs");
    await sees(log, "Quiet");
    await page.getByLabel("Log", { exact: true }).selectOption("Errors");
    assert.ok(await isInView("line 1200."));
    assert.equal(await log.getByText("line 700.").count(), 0);

    // More than a page at once.
    append(`${"burst\n".repeat(700)}newest\n`);
    assert.ok(await isInView("newest"));
    assert.equal(await log.getByText("burst").count(), 700);

    await log.evaluate((it) => it.scrollTo(0, 0));
    await button(page, "Jump to the end").waitFor();
    const before = await height("line 701.");
    await button(page, "Load earlier lines").click();
    await sees(log, "line 700.");
    append("newer still\n");
    await sees(log, "newer still");
    assert.ok(Math.abs((await height("line 701.")) - before) < 2);

    await page.getByRole("searchbox").fill("LINE 7.");
    await sees(page, "Searched all");
    assert.equal(await log.innerText(), "line 7.");
    await page.getByRole("searchbox").fill("(absent");
    await sees(page, "No line has");
  });
});

test("a search goes on past stretches that have no match", async () => {
  const folder = machine.project("haystack", {
    ".ralph/activity.log": `a needle\n${`${"hay ".repeat(250)}\n`.repeat(40_000)}`,
  });
  await visit((await machine.serve([folder])).url, async (page) => {
    await openProject(page, "haystack", "Logs");
    await page.getByRole("searchbox").fill("needle");
    await sees(page, "Searched all 40.0 MB");
    assert.equal(await page.getByRole("log").innerText(), "a needle");
  });
});

test("a log that is not followed stays as it is", async () => {
  const folder = machine.project("paused", { ".ralph/activity.log": "first\n" });
  await visit((await machine.serve([folder])).url, async (page) => {
    await openProject(page, "paused", "Logs");
    await sees(page.getByRole("log"), "first");
    await page.getByLabel("Follow live").uncheck();
    appendFileSync(join(folder, ".ralph/activity.log"), "second\n");
    write(join(folder, "prd.json"), `[{"id": "A", "passes": false}]`);
    await sees(page, "0 of 1 story done");
    assert.equal(await page.getByRole("log").innerText(), "first");
    await page.getByLabel("Follow live").check();
    await sees(page.getByRole("log"), "second");
  });
});
