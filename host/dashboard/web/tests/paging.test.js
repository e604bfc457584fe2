import assert from "node:assert/strict";
import { test } from "node:test";
import { multiplyRun } from "./support/copies.js";
import { backlog, BUILD } from "./support/samples.js";
import { button, openProject, openTab, region, sees, suite } from "./support/suite.js";

const { machine, visit } = suite();

test("long lists of runs and stories come a page at a time", async () => {
  const folder = machine.project("long", backlog(Array.from({ length: 41 }, (_, i) => ({ id: `S${i}` }))));
  await machine.ralph(folder, [...BUILD, "1"]);
  multiplyRun(machine, 30);
  await visit((await machine.serve([folder])).url, async (page) => {
    await openProject(page, "long", "Runs");
    await sees(page, "Page 1 of 2 · 30 runs");
    await button(page, "Older").click();
    await sees(page, "20200101-000000-0001");
    assert.equal(await page.getByRole("table").getByRole("link").count(), 5);

    await openTab(page, "Stories");
    const open = region(page, "Open");
    await sees(open, "Write S30");
    assert.equal(await open.getByRole("article").count(), 30);
    await button(open, "Show more").click();
    await sees(open, "Write S40");
    assert.equal(await open.getByRole("article").count(), 40);
  });
});
