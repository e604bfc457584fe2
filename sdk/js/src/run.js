// The `Run` that policies, routers and guards read.

/** @import * as wit from "ralph:plugin/run-host@1.1.0" */
/** @import { Patch, Run } from "./types.js" */
import { fromJson, methodsOf } from "./convert.js";
import { Problem } from "./errors.js";
import { typeOf } from "./json.js";

/**
 * Wraps the host's run in the SDK's interface.
 * @param {wit.Run} resource
 * @returns {Run}
 */
export function runOf(resource) {
  const host = methodsOf(resource);
  return {
    ...host,
    settings: () => JSON.parse(host.settings()),
    artifact: (kind) => fromJson(host.artifact(kind)),
    patches: (since) => host.patches(since).map(patchOf),
    pendingPatches: () => host.pendingPatches().map(patchOf),

    setting(key, usual) {
      const value = JSON.parse(host.settings())[key] ?? usual;
      if (usual === undefined || typeOf(value) === typeOf(usual)) return value;
      throw new Problem(`bad settings: \`${key}\` must be a ${typeOf(usual)}`);
    },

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
  return { ...patch, added: () => marked("+"), removed: () => marked("-") };
}
