// Converts between the SDK's values and those of the generated bindings.

/** @import * as wit from "ralph:plugin/types@1.1.0" */
/** @import { Event, Exit, Json, Reset, Usage } from "./types.js" */
import { Failure, Problem } from "./errors.js";
import { typeOf } from "./json.js";

/** @typedef {"string" | "number" | "boolean" | "list" | "table"} TypeName */

/**
 * Returns a host resource's methods as a plain object, each throwing the SDK's errors.
 * @template {object} T
 * @param {T} resource
 * @returns {Pick<T, keyof T & string>}
 */
export function methodsOf(resource) {
  const prototype = Object.getPrototypeOf(resource);
  /** @type {Json} */
  const methods = {};
  for (const name of Object.getOwnPropertyNames(prototype).filter((it) => it !== "constructor")) {
    methods[name] = (/** @type {unknown[]} */ ...args) =>
      callHost(() => prototype[name].apply(resource, args));
  }
  return methods;
}

/**
 * Makes a call to the host, and throws its error result as one of the SDK's errors.
 * @template T
 * @param {() => T} call
 */
export function callHost(call) {
  try {
    return call();
  } catch (error) {
    const { payload } = /** @type {{ payload?: string | wit.Failure }} */ (error);
    if (payload === undefined) throw error;
    throw typeof payload === "string" ? new Problem(payload) : failureFromHost(payload);
  }
}

/**
 * Returns `value`, after checking the types of its `fields`. The bindings check them too, but say
 * neither which field is wrong nor where it came from.
 * @template T
 * @param {string} what
 * @param {T} value
 * @param {{ [Key in keyof T]?: TypeName | `${TypeName}?` }} fields One with `?` may be left out.
 * @returns {T}
 */
export function checked(what, value, fields) {
  for (const [key, wanted] of Object.entries(fields)) {
    const found = typeOf(/** @type {Json} */ (value)?.[key]);
    const type = wanted.replace("?", "");
    if (type !== wanted && (found === "undefined" || found === "null")) continue;
    if (found !== type)
      throw new TypeError(`\`${key}\` of ${what} must be a ${type}, not ${found}`);
  }
  return value;
}

/** @param {number} number */
export const toU64 = (number = 0) => BigInt(Math.min(Math.max(Math.round(number), 0), 2 ** 53));

/** @param {Json} value */
export const toJson = (value) => JSON.stringify(value ?? null);

/** @param {string | undefined} text */
export const fromJson = (text) => (text === undefined ? undefined : JSON.parse(text));

/**
 * @param {wit.Exit} exit
 * @returns {Exit}
 */
export const exitFromHost = (exit) =>
  exit.tag === "ended-by-host" ? {} : { [exit.tag]: exit.val };

/** @param {wit.Failure} failure */
export const failureFromHost = ({ kind, message, reset }) =>
  new Failure(kind, message, reset && resetFromHost(reset));

/** @param {wit.Reset} reset */
function resetFromHost({ tag, val }) {
  if (tag === "wall-clock") return { wallClock: val };
  return tag === "at" ? { at: Number(val) } : { afterMs: Number(val) };
}

/**
 * @param {Failure} failure
 * @returns {wit.Failure}
 */
export function failureToHost(failure) {
  const { kind, message, reset } = checked("a failure", failure, {
    kind: "string",
    message: "string",
  });
  return { kind, message, reset: reset && resetToHost(reset) };
}

/**
 * @param {Reset} reset
 * @returns {wit.Reset}
 */
export function resetToHost(reset) {
  if ("wallClock" in reset) return { tag: "wall-clock", val: reset.wallClock };
  return "at" in reset
    ? { tag: "at", val: toU64(reset.at) }
    : { tag: "after-ms", val: toU64(reset.afterMs) };
}

/**
 * @param {Usage} usage
 * @returns {wit.Usage}
 */
export const usageToHost = (usage) => ({
  inputTokens: toU64(usage.inputTokens),
  cacheReadTokens: toU64(usage.cacheReadTokens),
  cacheWriteTokens: toU64(usage.cacheWriteTokens),
  outputTokens: toU64(usage.outputTokens),
  costUsd: usage.costUsd,
});

/**
 * @param {Event} event
 * @returns {wit.Event}
 */
export function eventToHost(event) {
  const what = `a \`${event.type}\` event`;
  switch (event.type) {
    case "text":
    case "thinking":
    case "notice":
    case "keys":
      return { tag: event.type, val: checked(what, event, { text: "string" }).text };
    case "session":
    case "subagent":
      return { tag: event.type, val: checked(what, event, { id: "string" }).id };
    case "message-end":
    case "finished":
      return { tag: event.type };
    case "tool-call": {
      const { id, name, input } = checked(what, event, { id: "string", name: "string" });
      return { tag: event.type, val: { id, name, input: toJson(input) } };
    }
    case "tool-result": {
      const { id, ok, output } = checked(what, event, {
        id: "string",
        ok: "boolean",
        output: "string",
      });
      return { tag: event.type, val: { id, ok, output } };
    }
    case "usage":
    case "session-usage":
      return { tag: event.type, val: usageToHost(event) };
    case "failure":
    case "retrying":
      return { tag: event.type, val: failureToHost(event.failure) };
    default:
      throw new TypeError(`there is no such thing as ${what}`);
  }
}
