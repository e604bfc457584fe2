"""Reading and editing a backlog."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ._host import Json

Status = Literal[
    "open", "in-progress", "done", "blocked", "to-revise", "needs-review", "in-design", "unknown"
]
"""`blocked`, `needs-review`, `in-design` and `unknown` wait for a person."""


@dataclass
class Story:
    """One item of work, with no more than the engine needs to schedule it."""

    id: str
    title: str
    status: Status
    terms: int
    """The `terms_hash` of what the story asks for, by which a change to that is noticed."""
    word: str | None = None
    """The status as the file spells it."""
    reason: str | None = None
    """Why it needs a person."""
    priority: float | None = None
    """The lowest goes first, and a story with none last."""
    depends_on: Sequence[str] = ()
    started_at: str | None = None


@dataclass
class Backlog:
    """A whole file."""

    title: str
    stories: Sequence[Story]
    branch: str | None = None
    """The branch that `--branch` works on, unless the user names one."""
    quality_gates: Sequence[str] = ()
    """Shell lines, which become checks."""


@dataclass
class StoryUpdate:
    """A new status for one story."""

    status: Status
    word: str | None
    """The spelling to use, when an earlier status is being put back."""
    reason: str | None
    at: str
    """The time, in RFC 3339."""


def terms_hash(*terms: Json) -> int:
    """For a story's `terms`. Unlike `hash`, it is the same in every build."""
    digest = hashlib.sha256(json.dumps(terms, sort_keys=True).encode()).digest()
    return int.from_bytes(digest[:8], "big")
