"""The values that a tracker reads from a backlog and writes to it, and its calls to the host."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from ._host import Interface, Json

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


@dataclass
class Placement:
    """Where one story stands in its backlog's order."""

    id: str
    """The story's id."""
    stage: int | None = None
    """The story's stage. It waits until every story of a lower stage is done or skipped.

    Those of one stage may be built side by side. A story with no stage waits for none.
    """
    skipped: str | None = None
    """The reason why the story is not to be built, such as "optional"."""


class TrackerHost(Interface):
    """What a tracker can learn about its file, and tell about it."""

    def path(self) -> str:
        """The file's path, relative to the project if the file is in it."""
        return self._call("path")

    def companion(self, name: str) -> str | None:
        """The text of one of the manifest's `companions` as the run found it, if it exists."""
        return self._call("companion", name)

    def is_chosen(self) -> bool:
        """Whether this tracker has been chosen for the file.

        If not, `read` should take the file only if it clearly has this format.
        """
        return self._call("is_chosen")

    def arrange(self, placements: Iterable[Placement]) -> None:
        """Gives stories their stages, and says which are skipped. Only `read` may call it."""
        self._host("arrange", [placements])

    def resume_in_progress(self) -> None:
        """Says that a story in progress may be taken. Only `read` may call it."""
        self._host("resume_in_progress", [])

    def warn(self, text: str) -> None:
        """Tells the user of something odd in the file. Only `read` may call it.

        The text starts with `line:column: ` where it has a place.
        """
        self._host("warn", [text])


tracker_host = TrackerHost("tracker_host", "a tracker")
"""The host, as a tracker sees it."""


def terms_hash(*terms: Json) -> int:
    """Hashes what a story asks for, to make its `terms`. Unlike `hash`, it never varies."""
    digest = hashlib.sha256(json.dumps(terms, sort_keys=True).encode()).digest()
    return int.from_bytes(digest[:8], "big")
