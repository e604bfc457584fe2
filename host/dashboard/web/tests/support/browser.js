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

/** A browser with a fresh profile. Tests share it, since a window for each is slow to open. */
export function launch(machine) {
  return chromium.launchPersistentContext("", {
    executablePath: which("chromium"),
    args: [...OFFLINE, "--disable-gpu"],
    env: { HOME: machine.env.TMPDIR, PATH: "/usr/bin:/bin" },
    viewport: { width: 1280, height: 900 },
    locale: "en-GB",
  });
}

/**
 * Uses a new tab, and fails on any policy violation, console error or request to another origin.
 * `expected` matches the errors that the browser itself logs for requests that the test makes fail.
 */
export async function withPage(browser, url, { expected, viewport, colorScheme }, use) {
  const page = await browser.newPage();
  const faults = [];
  const checkOrigin = (it) => new URL(it.url()).host === new URL(url).host || faults.push(`request to ${it.url()}`);
  page.on("request", checkOrigin);
  page.on("websocket", checkOrigin);
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (it) => it.type() === "error" && !expected?.test(it.text()) && faults.push(it.text()));
  try {
    await page.addInitScript(() => {
      addEventListener("securitypolicyviolation", (it) => console.error(`violation of ${it.violatedDirective}`));
    });
    if (viewport) await page.setViewportSize(viewport);
    if (colorScheme) await page.emulateMedia({ colorScheme });
    await page.goto(url);
    await use(page);
  } finally {
    await page.close();
  }
  assert.deepEqual(faults, []);
}
