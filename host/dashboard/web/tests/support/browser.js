/* global addEventListener -- for the functions that run in the page */
import assert from "node:assert/strict";
import { chromium } from "playwright-core";
import { which } from "./machine.js";

const OFFLINE = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-default-apps",
  "--disable-domain-reliability",
  "--disable-sync",
  "--no-pings",
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];

export function launch(machine) {
  const env = { HOME: machine.env.TMPDIR, PATH: "/usr/bin:/bin" };
  return chromium.launch({ executablePath: which("chromium"), args: OFFLINE, env });
}

/**
 * Uses a page in a fresh profile, and fails on any policy violation, console error or request to another origin.
 * `expected` matches the errors that the browser itself logs for requests that the test makes fail.
 */
export async function withPage(browser, url, { expected, ...options }, use) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, locale: "en-GB", ...options });
  context.setDefaultTimeout(30_000);
  const page = await context.newPage();
  const faults = [];
  const checkOrigin = (it) => new URL(it.url()).host === new URL(url).host || faults.push(`request to ${it.url()}`);
  context.on("request", checkOrigin);
  page.on("websocket", checkOrigin);
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (it) => it.type() === "error" && !expected?.test(it.text()) && faults.push(it.text()));
  await page.addInitScript(() => {
    addEventListener("securitypolicyviolation", (it) => console.error(`violation of ${it.violatedDirective}`));
  });
  try {
    await page.goto(url);
    await use(page);
  } finally {
    await context.close();
  }
  assert.deepEqual(faults, []);
}
