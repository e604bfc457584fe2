// The `Run` that policies, routers and guards read.

/** @import * as wit from "ralph:plugin/run-host@1.1.0" */
/** @import { Patch, Run } from "./types.js" */
import { fromJson, methodsOf } from "./convert.js";
import { configured } from "./settings.js";

/**
 * Wraps the host's run in the SDK's interface.
 * @param {wit.Run} resource
 * @returns {Run}
 */
export function runOf(resource) {
  const host = methodsOf(resource);
  return {
    ...host,
    ...configured(host.settings),
    artifact: (kind) => fromJson(host.artifact(kind)),
    patches: (since) => host.patches(since).map(patchOf),
    pendingPatches: () => host.pendingPatches().map(patchOf),

    item() {
      const item = host.item();
      return item && { ...item, details: JSON.parse(item.details) };
    },
  };
}

/**
 * @param {wit.Patch} patch
 * @returns {Patch}
 */
function patchOf(patch) {
  const marked = (/** @type {string} */ sign) =>
    patch.hunks
      .split(/\r?\n/)
      .filter((line) => line.startsWith(sign))
      .map((line) => line.slice(1));
  return {
    ...patch,
    added: () => marked("+"),
    numberedAdded: () => numberedAdded(patch.hunks),
    removed: () => marked("-"),
  };
}

/**
 * Implements `Patch.numberedAdded`.
 * @param {string} hunks
 */
function numberedAdded(hunks) {
  const added = [];
  let line = 1;
  for (const text of hunks.split(/\r?\n/)) {
    const header = /^@@ -\S+ \+(\d+)/.exec(text);
    if (header) line = Number(header[1]);
    else if (text.startsWith("+")) added.push({ line: line++, text: text.slice(1) });
  }
  return added;
}
