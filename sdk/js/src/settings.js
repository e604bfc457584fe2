// Reads a plugin's settings.

/** @import { Configured } from "./types.js" */
import { Problem } from "./errors.js";
import { typeOf } from "./json.js";

/**
 * Makes the methods for settings.
 * @param {() => string} read Gets the plugin's table from the host.
 * @returns {Configured}
 */
export const configured = (read) => ({
  settings: () => JSON.parse(read()),

  setting(key, usual) {
    const value = JSON.parse(read())[key] ?? usual;
    if (usual === undefined || typeOf(value) === typeOf(usual)) return value;
    throw new Problem(`bad settings: \`${key}\` must be a ${typeOf(usual)}`);
  },
});
