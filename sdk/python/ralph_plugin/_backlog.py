"""The values that a tracker reads from a backlog, and the updates that it writes."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ._host import Json

Status = Literal[
    "open", "in-progress", "done", "blocked", "to-revise", "needs-review", "in-design", "unknown"
]
"""A story's status. `blocked`, `needs-review`, `in-design` and `unknown` wait for a person."""


@dataclass
class Story:
    """One item of work, with no more than the engine needs to schedule it."""

    id: str
    """The story's id, which is unique in its backlog."""
    title: str
    """The story's title."""
    status: Status
    """The story's status."""
    terms: int
    """The `terms_hash` of what the story asks for, by which a change to that is noticed."""
    word: str | None = None
    """The status as the file spells it."""
    reason: str | None = None
    """The reason why the story needs a person."""
    priority: float | None = None
    """The story's priority. The lowest goes first, and a story with none last."""
    depends_on: Sequence[str] = ()
    """The ids of the stories that must be done first."""
    started_at: str | None = None
    """The time at which work on the story began, as the file spells it."""


@dataclass
class Backlog:
    """The content of a backlog file."""

    title: str
    """The backlog's title."""
    stories: Sequence[Story]
    """The stories, in the file's order."""
    branch: str | None = None
    """The branch that `--branch` works on, unless the user names one."""
    quality_gates: Sequence[str] = ()
    """Shell lines, which become checks."""


@dataclass
class StoryUpdate:
    """A new status for one story."""

    status: Status
    """The new status."""
    word: str | None
    """The spelling to use, when an earlier status is being put back."""
    reason: str | None
    """The reason why the story needs a person."""
    at: str
    """The time of the change, in RFC 3339."""


def terms_hash(*terms: Json) -> int:
    """Hashes what a story asks for, to make its `terms`. Unlike `hash`, it never varies."""
    digest = hashlib.sha256(json.dumps(terms, sort_keys=True).encode()).digest()
    return int.from_bytes(digest[:8], "big")
