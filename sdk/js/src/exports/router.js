// The entry module of the world `router-plugin`, which calls the author's `plugin.js`.

/** @import * as wit from "ralph:plugin/router@1.1.0" */
/** @import { Recovery, Router } from "../types.js" */
import { infallible, load } from "../boundary.js";
import { checked, failureFromHost, toU64 } from "../convert.js";
import { runOf } from "../run.js";

/** @type {Router} */
const plugin = await load("router", [["route", "recover"]]);

/** @type {typeof wit} */
export const router = {
  route: (run, outcome, edges) =>
    infallible(() => {
      const choice = plugin.route?.(runOf(run), outcome, edges);
      return choice
        ? checked("the choice", choice, { label: "string", reason: "string" })
        : undefined;
    }),

  recover: (run, setback) =>
    infallible(() => {
      const recovery = plugin.recover?.(runOf(run), {
        ...setback,
        failure: failureFromHost(setback.failure),
        retryDelayMs: Number(setback.retryDelayMs),
      });
      return recovery ? recoveryToHost(recovery) : undefined;
    }),
};

/**
 * @param {Recovery} recovery
 * @returns {wit.Recovery}
 */
function recoveryToHost(recovery) {
  const { action } = recovery;
  switch (action) {
    case "retry":
      return { tag: "retry-after-ms", val: toU64(recovery.ms) };
    case "next-agent":
    case "rest":
      return { tag: action, val: toU64(recovery.ms) };
    case "fresh-session":
    case "give-up":
      return { tag: action };
    case "halt":
      return { tag: action, val: checked("a `halt`", recovery, { message: "string" }).message };
    default:
      throw new TypeError(`a recovery has no action \`${action}\``);
  }
}
