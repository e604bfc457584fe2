// Loads the author's `plugin.js`, and reports what it throws.

/* global AUTHORS_LINES */
/** @import { Json } from "./types.js" */
import { Problem } from "./errors.js";

/**
 * This runs during the build, so that is when a fault is reported.
 * @param {string} kind
 * @param {string[][]} needs It must export a function of each list.
 * @returns {Promise<Json>}
 */
export async function load(kind, needs) {
  const plugin = await import("#plugin").catch(crash);
  const faults = needs.flatMap((names) => {
    const found = names.filter((name) => plugin[name] !== undefined);
    if (found.length === 0) return [`it must export a function \`${names.join("` or `")}\``];
    return found
      .filter((name) => Object.prototype.toString.call(plugin[name]) !== "[object Function]")
      .map((name) => `\`${name}\` must be a function, and not \`async\``);
  });
  if (faults.length > 0) crash(`\`plugin.js\` is no ${kind}: ${faults.join("; ")}`);
  return plugin;
}

/**
 * Runs an export that has no errors.
 * @template T
 * @param {() => T} work
 */
export function infallible(work) {
  try {
    return work();
  } catch (error) {
    return crash(error);
  }
}

/**
 * Runs an export that gives a `result`.
 * @template T
 * @template {Error} E
 * @param {new (...args: never[]) => E} expected
 * @param {(error: E) => unknown} toHost Makes the result's error of it.
 * @param {() => T} work
 */
export function fallible(expected, toHost, work) {
  try {
    return work();
  } catch (error) {
    // The bindings catch everything, and read `payload` as the result's error. So only from there
    // can an exception get out.
    throw {
      get payload() {
        if (error instanceof expected) return infallible(() => toHost(error));
        return crash(error);
      },
    };
  }
}

/**
 * Runs an export whose error is a text.
 * @template T
 * @param {() => T} work
 */
export const reporting = (work) => fallible(Problem, (problem) => problem.message, work);

/**
 * Prints the message and its places in the author's files, with which the host explains the trap.
 * @param {Json} error
 * @returns {never}
 */
function crash(error) {
  const places = `${error?.stack}`.split("\n").flatMap((frame) => {
    const [, file, line] = /@(.*):(\d+):\d+$/.exec(frame) ?? [];
    // That is the bindings' file.
    const place = file && !file.endsWith("initializer.js") && AUTHORS_LINES[line];
    return place ? [`\n    at ${place}`] : [];
  });
  console.error(`${error}${places.slice(0, 8).join("")}`);
  // Of an `Error`, the engine would print places in the bundle too.
  throw "uncaught exception";
}
