// The entry module of the world `guard-plugin`, which calls the author's `plugin.js`.

/** @import { Guard } from "../types.js" */
import { reportFinding } from "ralph:plugin/guard-host@1.1.0";
import { load, reporting } from "../boundary.js";
import { checked } from "../convert.js";
import { runOf } from "../run.js";

/** @type {Guard} */
const plugin = await load("guard", [["inspect"]]);

/** @type {typeof import("ralph:plugin/guard@1.1.0")} */
export const guard = {
  inspect: (run) =>
    reporting(() => {
      const findings = plugin.inspect(runOf(run));
      if (!Array.isArray(findings)) throw new TypeError("`inspect` must return a list");
      const rest = [];
      for (const finding of findings) {
        checked("a finding", finding, { message: "string", severity: "string" });
        const { path, line, message, severity } = finding;
        // The result has no room for a line.
        if (path && typeof line === "number" && line >= 1) {
          reportFinding(path, line, message, severity);
        } else {
          rest.push(finding);
        }
      }
      return rest;
    }),
};
