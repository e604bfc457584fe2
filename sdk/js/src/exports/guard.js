// The entry module of the world `guard-plugin`, which calls the author's `plugin.js`.

/** @import { Guard } from "../types.js" */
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
      return findings.map((it) =>
        checked("a finding", it, { message: "string", severity: "string" }),
      );
    }),
};
