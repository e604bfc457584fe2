// The entry module of the world `policy-plugin`, which calls the author's `plugin.js`.

/** @import { Policy } from "../types.js" */
import { load, reporting } from "../boundary.js";
import { checked } from "../convert.js";
import { Failure } from "../errors.js";
import { phaseOf } from "../phase.js";

/** @type {Policy} */
const plugin = await load("policy", [["execute"]]);

/** @type {typeof import("ralph:plugin/policy@1.1.0")} */
export const policy = {
  execute: (phase) =>
    reporting(() => {
      try {
        const outcome = plugin.execute(phaseOf(phase));
        return checked("the outcome", outcome, { succeeded: "boolean", summary: "string" });
      } catch (error) {
        if (!(error instanceof Failure)) throw error;
        const what =
          error.kind === "refused" ? "the last answer was refused" : "the last agent failed";
        return { succeeded: false, summary: `${what}: ${error.message.split(/\r?\n/)[0]}` };
      }
    }),
};
