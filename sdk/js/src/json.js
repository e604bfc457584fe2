// Helpers for JSON values.

/** @import { Json } from "./types.js" */

/**
 * Parses a JSON object. The result is empty if the line holds anything else.
 * @param {string} line
 * @returns {Record<string, Json>}
 */
export function jsonObject(line) {
  try {
    const value = JSON.parse(line);
    return typeOf(value) === "table" ? value : {};
  } catch {
    return {};
  }
}

/**
 * Hashes what a story asks for, to make its `terms`. The result is the same in every build, and for
 * any order of an object's keys.
 * @param {Json} terms
 */
export function termsHash(terms) {
  const text = JSON.stringify(terms ?? null, (_, value) =>
    typeOf(value) === "table"
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value,
  );
  // The hash has two 32-bit halves, since BigInt is slow. A number holds 53 of their bits.
  let low = 0x811c9dc5;
  let high = 0;
  for (let at = 0; at < text.length; at++) {
    low = Math.imul(low ^ text.charCodeAt(at), 0x01000193);
    high = Math.imul(high ^ (high >>> 15) ^ low, 0x9e3779b1);
  }
  return (high >>> 11) * 2 ** 32 + (low >>> 0);
}

/**
 * Returns the name that a user would have for a value's type, as in TOML.
 * @param {unknown} value
 */
export function typeOf(value) {
  if (value === null) return "null";
  if (Array.isArray(value)) return "list";
  return typeof value === "object" ? "table" : typeof value;
}
