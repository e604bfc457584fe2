// An agent: how to start its program, and how to read what that prints.

/** @import { Agent } from "#ralph" */
import { Failure, jsonObject } from "#ralph";

/** @type {Agent["run"]} */
export function run(attempt) {
  const command = attempt.command("acme", "example-agent");
  command.args.push(
    ...attempt.flags({ output: "--json", model: "--model {}", session: "--resume {}" }),
  );
  command.stdin = attempt.prompt();
  attempt.runProgram(command);
}

/** @type {Agent["parser"]} */
export function parser(emit) {
  return {
    stdout(line) {
      const record = jsonObject(line);
      /** @param {string} key */
      const text = (key) => (typeof record[key] === "string" ? record[key] : "");
      switch (record.type) {
        case "session":
          return emit({ type: "session", id: text("id") });
        case "message":
          emit({ type: "text", text: text("text") });
          return emit({ type: "message-end" });
        case "tool":
          return emit({
            type: "tool-call",
            id: text("id"),
            name: text("name"),
            input: record.input,
          });
        case "error":
          // The error's wording decides whether ralph retries, waits or stops.
          return emit({ type: "failure", failure: Failure.ofProvider(text("message")) });
      }
    },
    stderr: (line) => emit({ type: "notice", text: line }),
  };
}
