"""What policies, routers and guards may read, and what routers and guards answer."""

import re
from dataclasses import dataclass
from typing import Literal

from ._failure import Failure
from ._host import Configured, Json, from_json

ChangeKind = Literal["added", "modified", "deleted"]
"""The kind of change to a file. A renaming is a deletion and an addition."""

Since = Literal["last-commit", "accepted", "cycle", "run"]
"""The point at which a list of changes starts.

`accepted` is the last commit that is the user's or has passed the checks and guards.
"""

Severity = Literal["note", "blocks-commit", "blocks-work"]
"""A finding's consequence.

A `note` goes on the receipt, `blocks-commit` keeps the change from being committed, and
`blocks-work` counts as a failed check.
"""

# A hunk's header, with the number of its first line in the new file.
HUNK = re.compile(r"@@ -\S+ \+(\d+)")


@dataclass
class Counter:
    """A loop or budget counter. Only the engine changes one."""

    name: str
    """The counter's name in the workflow."""
    value: int
    """The present count."""
    cap: int
    """The count's limit."""


@dataclass
class ChangedFile:
    """A file that the run changed. Its path is relative to the project."""

    path: str
    """The file's path, relative to the project."""
    kind: ChangeKind
    """The kind of change."""
    lines_added: int
    """The number of lines added."""
    lines_removed: int
    """The number of lines removed."""


@dataclass
class Patch:
    """A change to one file. A binary file, or one over 8 MiB, has no hunks."""

    path: str
    """The file's path, relative to the project."""
    kind: ChangeKind
    """The kind of change."""
    hunks: str
    """The hunks of a unified diff without context."""

    def added(self) -> list[str]:
        """Returns the lines that the patch adds."""
        return self._lines("+")

    def numbered_added(self) -> list[tuple[int, str]]:
        """Returns the lines that the patch adds, each after its number in the new file."""
        added = []
        number = 1
        for line in self.hunks.split("\n"):
            if header := HUNK.match(line):
                number = int(header[1])
            elif line.startswith("+"):
                added.append((number, line[1:].removesuffix("\r")))
                number += 1
        return added

    def removed(self) -> list[str]:
        """Returns the lines that the patch removes."""
        return self._lines("-")

    def _lines(self, sign: str) -> list[str]:
        # `splitlines` would also cut at characters that git leaves inside a line.
        return [it[1:].removesuffix("\r") for it in self.hunks.split("\n") if it.startswith(sign)]


@dataclass
class WorkItem:
    """The story or work unit that the engine has chosen."""

    id: str
    """The id of the story or unit."""
    title: str
    """The title of the story or unit."""
    details: Json
    """Everything else that a prompt needs of the item."""


class Run(Configured):
    """The run, as seen from the current phase."""

    def id(self) -> str:
        """The run's id, as `ralph list` shows it."""
        return self._call("id")

    def task(self) -> str:
        """What the user has asked for: the spec, the loop's task or the backlog's title."""
        return self._call("task")

    def folder(self) -> str:
        """The directory that agents work in: the project's, or its place in a worktree."""
        return self._call("folder")

    def item(self) -> WorkItem | None:
        """The present story or work unit, or `None` if there is neither."""
        return self._call("item")

    def phase_name(self) -> str:
        """The present phase's name in the pipeline file."""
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
        """The changes that `changes` lists, with their lines."""
        return self._call("patches", since)

    def pending_commits(self) -> int:
        """How many commits of the agent's wait to be accepted."""
        return self._call("pending_commits")

    def pending_patches(self) -> list[Patch]:
        """The patches of each pending commit, even if a later one reverts them."""
        return self._call("pending_patches")

    def checks_pass(self) -> bool:
        """Whether every declared check has passed on the tree as it is now. It runs none."""
        return self._call("checks_pass")

    def read_file(self, path: str) -> str | None:
        """The text of a file as it is now, by its path from the project, if it exists.

        Raises `PluginError` if the file is binary, over 8 MiB, outside the project, in `.git` or
        hidden from agents. One that git ignores needs the grant `read-ignored`.
        """
        return self._call("read_file", path)


@dataclass
class Finding:
    """A guard's objection, to a file or to the whole change."""

    message: str
    """The objection, for the agent and the person watching."""
    severity: Severity
    """The finding's consequence."""
    path: str | None = None
    """The file that the finding is about, unless it is about the whole change."""
    line: int | None = None
    """The line of `path` that the finding is about, counted from 1."""


@dataclass
class Choice:
    """The label of an edge, and why, for the person watching."""

    label: str
    """The label of the chosen edge."""
    reason: str
    """The reason for the choice, for the person watching."""


@dataclass
class Edge:
    """A declared way out of the phase."""

    label: str
    """The edge's label: `success`, `failure`, `loopback`, `finish` or `decision:<word>`."""
    target: str
    """The phase that the edge leads to."""

    def choose(self, reason: str) -> Choice:
        """Chooses this edge."""
        return Choice(self.label, reason)


@dataclass
class Setback:
    """A failed or refused attempt."""

    agent: str
    """The name of the agent that made the attempt."""
    failure: Failure
    """The failure. The host has turned any reset time into milliseconds from now."""
    retries: int
    """This agent's retries in this phase so far. Refusals and other failures count apart."""
    max_retries: int
    """The retries after which the engine takes the next agent, whatever a router says."""
    retry_delay_ms: int
    """The chain's first delay between retries."""
    agents_left: int
    """The number of agents in the chain that have not been tried yet."""
    rests: int
    """The number of cooldowns that this agent has had since any agent last answered."""
    jitter: float
    """A number from 0 up to 1 that differs from run to run, for spreading out retries."""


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
    """Put this agent on cooldown for so many milliseconds. It uses up no retry."""

    ms: int


@dataclass
class GiveUp:
    """Make no further attempt, so that the policy's prompt goes unanswered."""


@dataclass
class Halt:
    """Stop the run, which can be resumed. The message tells a person what to do."""

    message: str


Recovery = RetryAfterMs | FreshSession | NextAgent | Rest | GiveUp | Halt
"""What to do about a failed or refused attempt."""
