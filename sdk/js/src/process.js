// The `Process` with which an agent plugin talks to a running program.

/** @import { Output, Process } from "./types.js" */
import * as wit from "ralph:plugin/process-host@1.1.0";
import { exitFromHost, methodsOf, toU64 } from "./convert.js";

/**
 * Starts a program, and wraps the host's process in the SDK's interface.
 * @param {wit.Attempt} attempt
 * @param {wit.Command} command
 * @returns {Process}
 */
export function startProcess(attempt, command) {
  const resource = wit.Process.start(attempt, command);
  const host = methodsOf(resource);
  let isClosed = false;
  function open() {
    if (isClosed) throw new TypeError("the process is closed");
    return host;
  }
  function close() {
    if (isClosed) return;
    isClosed = true;
    resource[Symbol.dispose]();
  }
  return {
    writeLine: (line) => open().writeLine(line),
    closeInput: () => open().closeInput(),
    readLine: (limitMs) =>
      outputFromHost(open().readLine(limitMs === undefined ? undefined : toU64(limitMs))),
    close,
    [Symbol.dispose]: close,
  };
}

/**
 * @param {wit.Output} output
 * @returns {Output}
 */
function outputFromHost(output) {
  if (output.tag === "line") return { type: "line", text: output.val };
  if (output.tag === "exited") return { type: "exited", exit: exitFromHost(output.val) };
  return { type: output.tag };
}
