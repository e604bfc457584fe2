// The `Attempt` that an agent plugin's `run` is given.

/** @import * as wit from "ralph:plugin/attempt-host@1.1.0" */
/** @import { Attempt, Command, Emit, Flags, Response } from "./types.js" */
import { checked, eventToHost, exitFromHost, methodsOf, toJson, toU64 } from "./convert.js";
import { Lines } from "./lines.js";
import { startProcess } from "./process.js";

/** The most bytes that one argument can safely have. Linux allows 128 KiB. */
const ARGUMENT_LIMIT = 100_000;

/**
 * Wraps the host's attempt in the SDK's interface.
 * @param {wit.Attempt} resource
 * @returns {Attempt}
 */
export function attemptOf(resource) {
  const host = methodsOf(resource);
  /** @type {Attempt} */
  const attempt = {
    ...host,
    settings: () => JSON.parse(host.settings()),
    flags: (usual) => flags(attempt, usual),
    emit: (event) => host.emit(eventToHost(event)),
    sleep: (ms) => host.sleep(toU64(ms)),
    tools: () => JSON.parse(host.tools()),
    callTool: (id, name, input) => host.callTool(id, name, toJson(input)),
    runProgram: (command) => exitFromHost(host.runProgram(commandToHost(command))),
    start: (command) => startProcess(resource, commandToHost(command)),

    promptArgument() {
      const prompt = host.prompt();
      if (new TextEncoder().encode(prompt).length <= ARGUMENT_LIMIT && !prompt.includes("\0")) {
        // The space keeps a leading dash from being read as a flag.
        return prompt.startsWith("-") ? ` ${prompt}` : prompt;
      }
      const file = host.scratchFile("prompt.md", prompt);
      const advice = "Read all of it first, in parts if need be, and then do as it says.";
      return `Your task is in the file ${file}. ${advice}`;
    },

    command(usual, parser) {
      const [program = usual, ...args] = host.configuredCommand();
      return { program, args, parser };
    },

    post({ url, headers = {}, keyHeader, body }) {
      const response = host.post({
        url,
        headers: Object.entries(headers),
        keyHeader: keyHeader && [keyHeader.name, keyHeader.prefix ?? ""],
        body,
      });
      return responseOf(response, attempt.emit);
    },
  };
  return attempt;
}

/**
 * Checks a command, and fills in its defaults.
 * @param {Command} command
 * @returns {wit.Command}
 */
function commandToHost(command) {
  checked("a command", command, { program: "string", args: "list", parser: "string" });
  return {
    ...command,
    env: Object.entries(command.env ?? {}),
    mergedEnv: Object.entries(command.mergedEnv ?? {}).map(([name, it]) => [name, toJson(it)]),
    unset: command.unset ?? [],
    printsAtEnd: command.printsAtEnd ?? false,
    terminal: command.terminal ?? false,
  };
}

/**
 * Wraps the host's response. `emit` is told of each line that is skipped.
 * @param {wit.Response} resource
 * @param {Emit} emit
 * @returns {Response}
 */
function responseOf(resource, emit) {
  const host = methodsOf(resource);
  function* read() {
    const lines = new Lines((text) => emit({ type: "notice", text }));
    for (let bytes; (bytes = host.read());) yield* lines.feed(lines.decode(bytes));
    yield* lines.end();
  }
  // The iterator has no `return`, so a loop that ends early leaves the rest for the next one.
  const rest = read();
  return { ...host, lines: () => ({ [Symbol.iterator]: () => ({ next: () => rest.next() }) }) };
}

/**
 * Implements `Attempt.flags`.
 * @param {Attempt} attempt
 * @param {Flags} usual
 */
function flags(attempt, usual) {
  const settings = attempt.settings();
  const model = attempt.model();
  const session = attempt.session();
  /** @type {(key: keyof Flags) => string[] | undefined} */
  const own = (key) =>
    Array.isArray(settings[`${key}_flag`]) ? settings[`${key}_flag`] : undefined;
  /** @type {(key: keyof Flags) => string[]} */
  const given = (key) => usual[key]?.match(/\S+/g) ?? [];
  /** @type {(words: string[], value: string) => string[]} */
  const fill = (words, value) => words.map((it) => it.split("{}").join(value));

  const plain = /** @type {const} */ (["print", "output", "streaming", "verbose", "yolo"]);
  // A `model_flag` with no `{}` names a model itself, and is used only if no other is named.
  const flag = own("model") ?? [];
  const [template, whole] = flag.some((it) => it.includes("{}"))
    ? [flag, []]
    : [given("model"), flag];
  return [
    ...plain.flatMap((key) => own(key) ?? given(key)),
    ...(model !== undefined && template.length > 0 ? fill(template, model) : whole),
    ...(session === undefined ? [] : fill(own("session") ?? given("session"), session)),
  ];
}
