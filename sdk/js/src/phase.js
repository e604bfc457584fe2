// The `Phase` that a policy plugin's `execute` is given.

/** @import * as wit from "ralph:plugin/phase-host@1.1.0" */
/** @import { Phase, Run, Submission } from "./types.js" */
import { fromJson, methodsOf, toJson } from "./convert.js";
import { Problem } from "./errors.js";
import { runOf } from "./run.js";

/**
 * Wraps the host's phase in the SDK's interface.
 * @param {wit.Phase} resource
 * @returns {Phase}
 */
export function phaseOf(resource) {
  const host = methodsOf(resource);
  /** @type {Run | undefined} */
  let run;
  /** @type {Phase} */
  const phase = {
    ...host,
    run: () => (run ??= runOf(host.run())),
    render: (template, values = {}) => host.render(template, toJson(values)),
    askAgent: (prompt) => ({ finalText: host.askAgent(prompt).finalText() }),
    ask: (template, values) => phase.askAgent(phase.render(template, values)),
    askChain: (chain, prompt, { readOnly = false } = {}) => ({
      finalText: host.askChain(chain, prompt, readOnly).finalText(),
    }),
    refuse: (feedback) => ({ finalText: host.refuse(feedback).finalText() }),
    collectArtifact: () => submissionOf(host.collectArtifact()),
    handIn: (artifact) => submissionOf(host.handIn(toJson(artifact))),
    ignore: (pattern, { shared = false, keep = [] } = {}) => host.ignore(pattern, shared, keep),

    requireArtifact() {
      for (;;) {
        const submission = phase.collectArtifact();
        if (submission.status === "accepted") return submission.artifact;
        if (submission.status === "not-wanted") {
          throw new Problem("the phase's drain needs an entry in `artifacts.toml`");
        }
        host.refuse(submission.fault);
      }
    },

    fanOut: (units) =>
      host
        .fanOut(units.map((unit) => ({ ...unit, needs: unit.needs ?? [] })))
        ?.map((result) => ({ ...result, artifact: fromJson(result.artifact) })),

    checkFailures() {
      const failed = host.runChecks().filter((check) => !check.passed);
      if (failed.length === 0) return undefined;
      const reports = failed.map(({ name, outputTail }) => {
        const output = outputTail.trimEnd().replaceAll("\n", "\n    ");
        return `The check \`${name}\` fails.\n\n    ${output}\n\n`;
      });
      const advice = "Fix the cause. Do not weaken, skip or delete a test to get past it.";
      return reports.join("") + advice;
    },

    commit(message) {
      const result = host.commit(message);
      if (result.tag === "committed") return { status: result.tag, id: result.val };
      return result.tag === "refused"
        ? { status: result.tag, reason: result.val }
        : { status: result.tag };
    },

    checkAndCommit(message) {
      const failures = phase.checkFailures();
      if (failures) return failures;
      const result = phase.commit(message);
      // A silent hook must not read as success.
      return result.status === "refused" ? result.reason || "The commit was refused." : undefined;
    },
  };
  return phase;
}

/**
 * @param {wit.Submission} submission
 * @returns {Submission}
 */
function submissionOf(submission) {
  if (submission.tag === "not-wanted") return { status: submission.tag };
  const { tag: status, val } = submission;
  return status === "accepted" ? { status, artifact: JSON.parse(val) } : { status, fault: val };
}
