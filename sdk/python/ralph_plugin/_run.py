"""What policies, routers and guards may read, and what routers and guards answer."""

from dataclasses import dataclass
from typing import Literal

from ._failure import Failure
from ._host import Configured, Json, from_json

ChangeKind = Literal["added", "modified", "deleted"]

Since = Literal["last-commit", "accepted", "cycle", "run"]
"""`accepted` is the last commit that is the user's or has passed the checks and guards."""

Severity = Literal["note", "blocks-commit", "blocks-work"]
"""The receipt points it out; it cannot be committed; it counts as a failed check."""


@dataclass
class Counter:
    """A loop or budget counter. Only the engine changes one."""

    name: str
    value: int
    cap: int


@dataclass
class ChangedFile:
    """A file that the run changed. Its path is relative to the project."""

    path: str
    kind: ChangeKind
    lines_added: int
    lines_removed: int


@dataclass
class Patch:
    """A change to one file. A binary file, or one over 8 MiB, has no hunks."""

    path: str
    kind: ChangeKind
    hunks: str
    """Those of a unified diff without context."""

    def added(self) -> list[str]:
        """The lines that it adds."""
        return self._lines("+")

    def removed(self) -> list[str]:
        """The lines that it removes."""
        return self._lines("-")

    def _lines(self, sign: str) -> list[str]:
        # `splitlines` would also cut at characters that git leaves inside a line.
        return [it[1:].removesuffix("\r") for it in self.hunks.split("\n") if it.startswith(sign)]


@dataclass
class WorkItem:
    """The story or work unit that the engine has chosen."""

    id: str
    title: str
    details: Json


class Run(Configured):
    """The run, as seen from the current phase."""

    def id(self) -> str:
        """As `ralph list` shows it."""
        return self._call("id")

    def task(self) -> str:
        """What the user has asked for: the spec, the loop's task or the backlog's title."""
        return self._call("task")

    def folder(self) -> str:
        """The folder that agents work in: the project's, or its place in a worktree."""
        return self._call("folder")

    def item(self) -> WorkItem | None:
        """`None` outside a story or a work unit."""
        return self._call("item")

    def phase_name(self) -> str:
        """As the user's policy calls the present phase."""
        return self._call("phase_name")

    def counters(self) -> list[Counter]:
        """Every counter of the workflow."""
        return self._call("counters")

    def feedback(self) -> str | None:
        """What the phase before left for this one; for a story, why its last iteration failed."""
        return self._call("feedback")

    def artifact(self, kind: str) -> Json:
        """The latest accepted artifact of a type, or `None`."""
        return from_json(self._call("artifact", kind))

    def changes(self, since: Since) -> list[ChangedFile]:
        """What this run has changed, the agent's commits included and the user's edits left out."""
        return self._call("changes", since)

    def patches(self, since: Since) -> list[Patch]:
        """The same changes, with their lines."""
        return self._call("patches", since)

    def pending_commits(self) -> int:
        """How many commits of the agent's wait to be accepted."""
        return self._call("pending_commits")

    def pending_patches(self) -> list[Patch]:
        """What each of those changes, even if a later one changes it back."""
        return self._call("pending_patches")

    def checks_pass(self) -> bool:
        """Whether every declared check has passed on the tree as it is now. It runs none."""
        return self._call("checks_pass")


@dataclass
class Finding:
    """A guard's objection, to a file or to the whole change."""

    message: str
    severity: Severity
    path: str | None = None


@dataclass
class Choice:
    """The label of an edge, and why, for the person watching."""

    label: str
    reason: str


@dataclass
class Edge:
    """A declared way out of the phase."""

    label: str
    """`success`, `failure`, `loopback`, `finish` or `decision:<word>`."""
    target: str

    def choose(self, reason: str) -> Choice:
        """Chooses this edge."""
        return Choice(self.label, reason)


@dataclass
class Setback:
    """A failed or refused attempt."""

    agent: str
    failure: Failure
    """The host has turned its reset time into `AfterMs`."""
    retries: int
    """Those that this agent has had in this phase. Refusals and other failures count apart."""
    max_retries: int
    retry_delay_ms: int
    agents_left: int
    rests: int
    """How often this agent has rested since any agent last answered."""
    jitter: float
    """From 0 up to 1, for spreading out retries."""


@dataclass
class RetryAfterMs:
    """Retry after so many milliseconds."""

    ms: int


@dataclass
class FreshSession:
    """Retry at once, in a new conversation."""


@dataclass
class NextAgent:
    """Take the next agent. For so many milliseconds, later phases try this one last."""

    ms: int = 0


@dataclass
class Rest:
    """This agent cannot work for so many milliseconds. It uses up no retry."""

    ms: int


@dataclass
class GiveUp:
    """The phase's question goes unanswered."""


@dataclass
class Halt:
    """Stop the run, which can be resumed. The message tells a person what to do."""

    message: str


Recovery = RetryAfterMs | FreshSession | NextAgent | Rest | GiveUp | Halt
