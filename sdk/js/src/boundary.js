// Loads the author's `plugin.js`, and reports what it throws.

/* global AUTHORS_LINES */
/** @import { Json } from "./types.js" */
import { Problem } from "./errors.js";
import { HTTP_ADVICE, explainMissing } from "./missing.js";

/** Whether `crash` has been called. A `catch` or a promise may have swallowed what it threw. */
let hasCrashed = false;

const AsyncFunction = (async () => {}).constructor;

explainMissing(crash);

/**
 * Imports the author's plugin and checks its exports. This runs during the build, so an error fails
 * the build.
 * @param {string} kind
 * @param {string[][]} needs It must export a function of each list.
 * @returns {Promise<Json>}
 */
export async function load(kind, needs) {
  const plugin = await import("#plugin").catch(crash);
  const errors = needs.flatMap((names) => {
    const found = names.filter((name) => plugin[name] !== undefined);
    if (found.length === 0) return [`it must export a function \`${names.join("` or `")}\``];
    return found
      .filter((name) => Object.prototype.toString.call(plugin[name]) !== "[object Function]")
      .map((name) => `\`${name}\` must be a function, and not \`async\``);
  });
  const hasAsync = needs.flat().some((name) => plugin[name] instanceof AsyncFunction);
  const advice = hasAsync ? `. A plugin has no \`fetch()\`. ${HTTP_ADVICE}` : "";
  if (errors.length > 0) crash(`\`plugin.js\` is no ${kind}: ${errors.join("; ")}${advice}`);
  return unlessCrashed(plugin);
}

/**
 * Runs an export that has no error result, so that any exception is a trap.
 * @template T
 * @param {() => T} work
 */
export function infallible(work) {
  try {
    return unlessCrashed(work());
  } catch (error) {
    return crash(error);
  }
}

/**
 * Runs an export that returns a `result`. An exception of the `expected` class becomes its error,
 * and any other is a trap.
 * @template T
 * @template {Error} E
 * @param {new (...args: never[]) => E} expected
 * @param {(error: E) => unknown} toHost Makes the result's error of it.
 * @param {() => T} work
 */
export function fallible(expected, toHost, work) {
  try {
    return unlessCrashed(work());
  } catch (error) {
    // The bindings catch every exception, and read its `payload` as the result's error. So an
    // exception can get past them, to become a trap, only from that getter.
    throw {
      get payload() {
        if (error instanceof expected && !hasCrashed) return infallible(() => toHost(error));
        return crash(error);
      },
    };
  }
}

/**
 * Runs an export whose error result is text, which comes from a `Problem`.
 * @template T
 * @param {() => T} work
 */
export const reporting = (work) => fallible(Problem, (problem) => problem.message, work);

/**
 * Returns `result`, or goes on with a crash that the author's code has swallowed.
 * @template T
 * @param {T} result
 */
const unlessCrashed = (result) => (hasCrashed ? crash(undefined) : result);

/**
 * Prints the message and its places in the author's files, with which the host explains the trap.
 * @param {Json} error
 * @returns {never}
 */
function crash(error) {
  const places = `${error?.stack}`.split("\n").flatMap((frame) => {
    const [, file, line] = /@(.*):(\d+):\d+$/.exec(frame) ?? [];
    // `initializer.js` is the bindings' own file.
    const place = file && !file.endsWith("initializer.js") && AUTHORS_LINES[line];
    return place ? [`\n    at ${place}`] : [];
  });
  if (!hasCrashed) console.error(`${error}${places.slice(0, 8).join("")}`);
  hasCrashed = true;
  // This is a string because, for an `Error`, the engine would print places in the bundle too.
  throw "uncaught exception";
}
