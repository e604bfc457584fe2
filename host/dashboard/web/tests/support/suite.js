import { after, before } from "node:test";
import { launch, withPage } from "./browser.js";
import { Machine } from "./machine.js";

/** One machine and one browser for a file of tests. `prepare` runs before the first. */
export function suite(prepare) {
  const machine = new Machine();
  let browser;
  before(() => Promise.all([launch(machine).then((it) => (browser = it)), prepare?.(machine)]));
  after(async () => {
    await browser?.close();
    await machine.close();
  });
  return { machine, visit: (url, use, options = {}) => withPage(browser, url, options, use) };
}

export const region = (scope, name) => scope.getByRole("region", { name, exact: true });
export const article = (scope, name) => scope.getByRole("article", { name, exact: true });
export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const link = (scope, name) => scope.getByRole("link", { name, exact: true });
export const unfold = (scope, text) => scope.locator("summary", { hasText: text }).first().click();

/** Fails unless each text comes to be visible in the scope. */
export async function sees(scope, ...texts) {
  for (const text of texts) await scope.getByText(text).filter({ visible: true }).first().waitFor();
}

export async function openTab(page, name) {
  await page.getByRole("tab", { name }).click();
  await page.getByRole("tabpanel", { name }).waitFor();
}

export async function openProject(page, name, tab = "Overview") {
  await link(article(page, name), name).click();
  await openTab(page, tab);
}

export async function openLatestRun(page) {
  await openTab(page, "Runs");
  await page.getByRole("table", { name: "Runs" }).getByRole("link").first().click();
}
