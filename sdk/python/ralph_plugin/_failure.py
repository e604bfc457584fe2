"""Failed attempts, and how providers word them."""

import re
from dataclasses import dataclass
from typing import Literal

FailureKind = Literal[
    "transient",
    "usage-limit",
    "offline",
    "auth",
    "misconfigured",
    "context-overflow",
    "bad-session",
    "refused",
    "stalled",
    "agent",
]
"""Why an attempt failed, in the terms that decide what to do next. `types.wit` explains each."""


@dataclass
class AfterMs:
    """A reset so many milliseconds from now."""

    ms: int


@dataclass
class At:
    """A reset at so many milliseconds since the Unix epoch."""

    ms: int


@dataclass
class WallClock:
    """A reset in the agent's words, such as "3pm (Europe/Berlin)" or "in 2 hours"."""

    text: str


Reset = AfterMs | At | WallClock
"""The time from which trying again makes sense, as the agent put it."""


@dataclass(eq=False)
class Failure(Exception):
    """A failed attempt. Raise it from an agent's `run`, or give it as an event."""

    kind: FailureKind
    """The kind of failure, which decides what is done next."""
    message: str
    """The reason, for the person watching."""
    reset: Reset | None = None
    """The time from which trying again makes sense, if the agent names one."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"

    @staticmethod
    def of_provider(message: str, status: int | None = None) -> "Failure":
        """Classifies a provider's error by its words and its HTTP status.

        Never use it on the model's own words.
        """
        if status == 403 and re.search(_BLOCKED_REQUEST, message.lower()):
            return Failure("refused", message)
        by_words = _kind_of_words(message)
        # These share their HTTP statuses with other kinds, so only the words tell them apart.
        if status is None or by_words in ("context-overflow", "usage-limit"):
            return Failure(by_words or "agent", message)
        by_status = "transient" if status >= 500 else _STATUSES.get(status)
        return Failure(by_status or by_words or "agent", message)


def is_usage_limit(line: str) -> bool:
    """Whether `line` says that a plan's limit is reached, and does not merely mention one."""
    text = " ".join(line[:300].lower().replace("\u2019", "'").split())
    label, found, rest = text.partition("error: ")
    opening = re.sub(r"^[\W_]+", "", rest if found and len(label) <= 24 else text)
    return opening.startswith(_LIMIT_OPENINGS) or re.match(_NAMED_LIMIT, opening) is not None


def _kind_of_words(message: str) -> FailureKind | None:
    if is_usage_limit(message):
        return "usage-limit"
    lower = message.lower()
    for kind, phrases in _PHRASES:
        if any(phrase in lower for phrase in phrases.split("|")):
            return kind
    return None


_STATUSES: dict[int, FailureKind] = {
    401: "auth",
    402: "usage-limit",
    403: "auth",
    404: "misconfigured",
    408: "transient",
    409: "transient",
    413: "context-overflow",
    429: "transient",
}

# Providers' phrases for each kind of failure, in lower case. The first that is found decides. All
# three SDKs have this list.
_PHRASES: list[tuple[FailureKind, str]] = [
    ("context-overflow", "context_length_exceeded|context length|context window"),
    ("context-overflow", "context_window_exceeded|context size|context limit|context overflow"),
    ("context-overflow", "prompt is too long|prompt too long|prompt exceeds max length"),
    ("context-overflow", "input is too long|exceeds the maximum number of tokens"),
    ("context-overflow", "maximum prompt length|maximum allowed input length"),
    ("context-overflow", "reduce the length of the messages|range of input length"),
    ("context-overflow", "prompt token count of|exceeded model token limit|request_too_large"),
    ("context-overflow", "request too large (max|decoded body exceeds|too large to compact"),
    ("context-overflow", "autocompact is thrashing"),
    ("usage-limit", "insufficient_quota|exceeded your current quota|insufficient credits"),
    ("usage-limit", "credit balance is too low|usage_limit_reached|usage_limit_exceeded"),
    ("usage-limit", "usagelimiterror|specified api usage limits|key limit exceeded"),
    ("transient", "is usually transient"),
    ("auth", "invalid_api_key|invalid api key|incorrect api key|no api key|authentication"),
    ("auth", "failed to authenticate|unauthorized|not logged in|login expired|sign in again"),
    ("auth", "oauth refresh failed|credentials expired|organization has been disabled"),
    ("auth", "disabled organization|disabled for your org"),
    ("misconfigured", "model_not_found|model not found|unsupported_value|unsupported_parameter"),
    ("misconfigured", "no providers found|failed to initialize provider|not a valid model"),
    ("misconfigured", "issue with the selected model|does not support tools|ssl certificate"),
    ("misconfigured", "self-signed certificate"),
    ("offline", "econnrefused|enotfound|eai_again|enetunreach|connection refused|connection error"),
    ("offline", "connection failed|connection lost|cannot connect|unable to connect"),
    ("transient", "rate limit|rate_limit|too many requests|temporarily limiting|throttling"),
    ("transient", "resource has been exhausted|overloaded|at capacity|capacity is unavailable"),
    ("transient", "capacity unavailable|capacity_exhausted|high demand|high load"),
    ("transient", "service unavailable|server error|server_error|provider returned error"),
    ("transient", "no response from api|stream ended|other side closed|econnreset|etimedout"),
    ("transient", "socket hang up|no messages returned"),
]

# The words with which a 403 refuses the request, and not the login.
_BLOCKED_REQUEST = "moderation|flagged|guardrail|content (policy|filter)"

# The openings of messages that say that a plan's limit has been reached.
_LIMIT_OPENINGS = (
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
)

# A further opening, which names the limit.
_NAMED_LIMIT = r"(you've hit|you have hit|you've reached) your (\S+ ){0,3}limit"
