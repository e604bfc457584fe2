// The errors that a plugin throws, and the classification of providers' errors.

/** @import { FailureKind, Reset } from "./types.js" */

/** An error that the user must correct, such as a bad setting or backlog. They see its message. */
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
   * Classifies a provider's error by its words and its HTTP status. Never use it on the model's own
   * words.
   * @param {string} message
   * @param {number} [status]
   */
  static ofProvider(message, status = 0) {
    if (status === 403 && BLOCKED_REQUEST.test(message)) return new Failure("refused", message);
    const byWords = kindOfWords(message);
    // These share their HTTP statuses with other kinds, so only the words tell them apart.
    const isSure = byWords === "context-overflow" || byWords === "usage-limit";
    return new Failure(isSure ? byWords : (kindOfStatus(status) ?? byWords ?? "agent"), message);
  }
}

/**
 * Providers' phrases for each kind of failure, in lower case. The first that is found decides. All
 * three SDKs have this list.
 * @type {[FailureKind, string][]}
 */
const PHRASES = [
  ["context-overflow", "context_length_exceeded|context length|context window"],
  ["context-overflow", "context_window_exceeded|context size|context limit|context overflow"],
  ["context-overflow", "prompt is too long|prompt too long|prompt exceeds max length"],
  ["context-overflow", "input is too long|exceeds the maximum number of tokens"],
  ["context-overflow", "maximum prompt length|maximum allowed input length"],
  ["context-overflow", "reduce the length of the messages|range of input length"],
  ["context-overflow", "prompt token count of|exceeded model token limit|request_too_large"],
  ["context-overflow", "request too large (max|decoded body exceeds|too large to compact"],
  ["context-overflow", "autocompact is thrashing"],
  ["usage-limit", "insufficient_quota|exceeded your current quota|insufficient credits"],
  ["usage-limit", "credit balance is too low|usage_limit_reached|usage_limit_exceeded"],
  ["usage-limit", "usagelimiterror|specified api usage limits|key limit exceeded"],
  ["transient", "is usually transient"],
  ["auth", "invalid_api_key|invalid api key|incorrect api key|no api key|authentication"],
  ["auth", "failed to authenticate|unauthorized|not logged in|login expired|sign in again"],
  ["auth", "oauth refresh failed|credentials expired|organization has been disabled"],
  ["auth", "disabled organization|disabled for your org"],
  ["misconfigured", "model_not_found|model not found|unsupported_value|unsupported_parameter"],
  ["misconfigured", "no providers found|failed to initialize provider|not a valid model"],
  ["misconfigured", "issue with the selected model|does not support tools|ssl certificate"],
  ["misconfigured", "self-signed certificate"],
  ["offline", "econnrefused|enotfound|eai_again|enetunreach|connection refused|connection error"],
  ["offline", "connection failed|connection lost|cannot connect|unable to connect"],
  ["transient", "rate limit|rate_limit|too many requests|temporarily limiting|throttling"],
  ["transient", "resource has been exhausted|overloaded|at capacity|capacity is unavailable"],
  ["transient", "capacity unavailable|capacity_exhausted|high demand|high load"],
  ["transient", "service unavailable|server error|server_error|provider returned error"],
  ["transient", "no response from api|stream ended|other side closed|econnreset|etimedout"],
  ["transient", "socket hang up|no messages returned"],
];

/** The words with which a 403 refuses the request, and not the login. */
const BLOCKED_REQUEST = /moderation|flagged|guardrail|content (policy|filter)/i;

/**
 * The openings of messages that say that a plan's limit has been reached. Only the opening counts,
 * since other messages may mention a limit.
 */
const LIMIT_OPENINGS = [
  "5-hour limit reached",
  "claude ai usage limit reached",
  "claude usage limit reached",
  "credit balance is too low",
  "free usage exceeded",
  "monthly google ai ultra allowance reached",
  "monthly usage limit reached",
  "quota exceeded. check your plan",
  "session limit reached",
  "the organization you're using is out of usage",
  "to use codex with your chatgpt plan",
  "usage limit reached",
  "weekly limit reached",
  "weekly usage limit reached",
  "you have exhausted your capacity",
  "you have exhausted your daily quota",
  "you hit your spend cap",
  "you're out of extra usage",
  "you're out of usage",
  "your group's usage limit is set to",
  "your org is out of usage",
  "your project has exceeded its monthly spending cap",
  "your seat type doesn't include extra usage",
  "your seat type doesn't include usage",
  "your usage allocation has been disabled",
  "your workspace is out of credits",
  "400 you have reached your specified api usage limits",
];

/** A further opening, which names the limit. */
const NAMED_LIMIT = /^(you've hit|you have hit|you've reached) your (\S+ ){0,3}limit/;

/**
 * Returns the kind for a message in one of the providers' usual wordings.
 * @param {string} message
 */
function kindOfWords(message) {
  const lower = message.toLowerCase();
  const opening = lower
    .slice(0, 300)
    .replaceAll("’", "'")
    .replace(/\s+/g, " ")
    .replace(/^ ?(.{0,24}?error: )?[^a-z0-9]*/, "");
  const isLimit = NAMED_LIMIT.test(opening) || LIMIT_OPENINGS.some((it) => opening.startsWith(it));
  if (isLimit) return "usage-limit";
  return PHRASES.find(([, phrases]) => phrases.split("|").some((it) => lower.includes(it)))?.[0];
}

/**
 * Returns the kind that an HTTP status stands for.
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
