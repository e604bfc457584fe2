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


@dataclass(eq=False)
class Failure(Exception):
    """A failed attempt. Raise it from an agent's `run`, or give it as an event."""

    kind: FailureKind
    message: str
    reset: Reset | None = None

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"

    @staticmethod
    def of_provider(message: str, status: int | None = None) -> "Failure":
        """A provider's error, by its words and HTTP status. Never use it on the model's words."""
        by_words = _kind_of_words(message)
        # No status tells these from the others that have it.
        if status is None or by_words in ("context-overflow", "usage-limit"):
            return Failure(by_words or "agent", message)
        by_status = "transient" if status >= 500 else _STATUSES.get(status)
        return Failure(by_status or by_words or "agent", message)


def is_usage_limit(line: str) -> bool:
    """Whether `line` says that a plan's limit is reached, and does not merely mention one."""
    text = " ".join(line[:300].lower().replace("\u2019", "'").split())
    label, found, rest = text.partition("error: ")
    return _LIMIT.match(rest if found and len(label) <= 24 else text) is not None


def _kind_of_words(message: str) -> FailureKind | None:
    if is_usage_limit(message):
        return "usage-limit"
    lower = message.lower()
    return next((kind for kind, phrases in _PHRASES.items() if re.search(phrases, lower)), None)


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

# The first kind that is found decides.
_PHRASES: dict[FailureKind, str] = {
    "context-overflow": "context_length_exceeded|context (length|window|size)|prompt is too long"
    "|exceeds the maximum number of tokens",
    "usage-limit": "insufficient_quota|exceeded your current quota|insufficient credits"
    "|credit balance is too low|usage_limit_reached|key limit exceeded",
    "auth": "invalid_api_key|(invalid|incorrect) api key|authentication|unauthorized",
    "misconfigured": "model_not_found|not a valid model|does not support tools",
    "offline": "econnrefused|enotfound|eai_again|enetunreach|connection (refused|error|failed)"
    "|cannot connect",
    "transient": "rate[ _]limit|too many requests|overloaded|server[ _]error|econnreset|etimedout",
}

_LIMIT = re.compile(
    r"[\W_]*(you've hit your (\S+ ){0,2}limit"
    r"|(5-hour|session|weekly|((claude ai|claude|weekly|monthly) )?usage) limit reached"
    r"|you're out of extra usage|you have exhausted your (capacity|daily quota)"
    r"|credit balance is too low)"
)
