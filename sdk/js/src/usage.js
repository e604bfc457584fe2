// What an agent's `run` or `parser` can tell about an attempt's cost, beyond its events.

/** @import * as wit from "ralph:plugin/usage-host@1.1.0" */
/** @import { Reset, Usage } from "./types.js" */
import { resetToHost, usageToHost } from "./convert.js";

/** @type {typeof wit | undefined} */
let host;

/**
 * Connects this module to the host. Only an agent does so, so that no other kind of plugin imports
 * the interface.
 * @param {typeof wit} usageHost
 */
export function setUsageHost(usageHost) {
  host = usageHost;
}

/**
 * Reports what this attempt has used of one model so far, as a part of the `usage` event's total. A
 * later report replaces an earlier one. Where no cost is reported, the host prices the model by its
 * name.
 * @param {string} model
 * @param {Usage} usage
 */
export function reportModel(model, usage) {
  host?.reportModel(model, usageToHost(usage));
}

/**
 * Reports that the agent is past its plan's limit, and goes on with paid credits until `reset`. The
 * host tells the user or, if they want that, ends the attempt and waits.
 * @param {Reset} [reset]
 */
export function reportOverage(reset) {
  host?.reportOverage(reset && resetToHost(reset));
}
