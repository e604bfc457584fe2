/** @import { FailureKind, Reset } from "./types.js" */

/** A fault that the user must mend, such as a bad setting or backlog. They are shown its message. */
export class Problem extends Error {
  name = "Problem";
}

/** A failed attempt. */
export class Failure extends Error {
  name = "Failure";

  /**
   * @param {FailureKind} kind
   * @param {string} message
   * @param {Reset} [reset] When trying again makes sense, as the agent put it.
   */
  constructor(kind, message, reset) {
    super(message);
    this.kind = kind;
    this.reset = reset;
  }

  /**
   * A provider's error, by its words and its HTTP status. Never use it on the model's own words.
   * @param {string} message
   * @param {number} [status]
   */
  static ofProvider(message, status = 0) {
    const byWords = kindOfWords(message);
    // No status tells these from the others that have it.
    const isSure = byWords === "context-overflow" || byWords === "usage-limit";
    return new Failure(isSure ? byWords : (kindOfStatus(status) ?? byWords ?? "agent"), message);
  }
}

/**
 * The first that is found decides.
 * @type {[FailureKind, RegExp][]}
 */
const PHRASES = [
  ["context-overflow", /context_length_exceeded|context (length|window|size)|prompt is too long/],
  ["context-overflow", /exceeds the maximum number of tokens/],
  ["usage-limit", /insufficient_quota|exceeded your current quota|insufficient credits/],
  ["usage-limit", /credit balance is too low|usage_limit_reached|key limit exceeded/],
  ["auth", /invalid_api_key|(invalid|incorrect) api key|authentication|unauthorized/],
  ["misconfigured", /model_not_found|not a valid model|does not support tools/],
  ["offline", /econnrefused|enotfound|eai_again|enetunreach/],
  ["offline", /connection (refused|error|failed)|cannot connect/],
  ["transient", /rate[ _]limit|too many requests|overloaded|server[ _]error|econnreset|etimedout/],
];

/** How a message about a plan's limit begins. One that merely mentions a limit is none. */
const LIMIT_OPENINGS = [
  /^((claude ai|claude|weekly|monthly) )?usage limit reached/,
  /^(5-hour|session|weekly) limit reached/,
  /^you've hit your (\S+ ){0,2}limit/,
  /^you're out of extra usage/,
  /^you have exhausted your (capacity|daily quota)/,
  /^credit balance is too low/,
];

/** @param {string} message */
function kindOfWords(message) {
  const lower = message.toLowerCase();
  const opening = lower
    .slice(0, 300)
    .replaceAll("’", "'")
    .replace(/\s+/g, " ")
    .replace(/^ ?(.{0,24}?error: )?[^a-z0-9]*/, "");
  if (LIMIT_OPENINGS.some((it) => it.test(opening))) return "usage-limit";
  return PHRASES.find(([, phrase]) => phrase.test(lower))?.[0];
}

/**
 * @param {number} status
 * @returns {FailureKind | undefined}
 */
function kindOfStatus(status) {
  if (status === 401 || status === 403) return "auth";
  if (status === 402) return "usage-limit";
  if (status === 404) return "misconfigured";
  if (status === 413) return "context-overflow";
  return status >= 500 || [408, 409, 429].includes(status) ? "transient" : undefined;
}
