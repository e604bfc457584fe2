"""What an agent does, and how its output is read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ._failure import Failure
from ._host import Json

# The most bytes in a line. A longer one is skipped with a notice, and the host's log still has it.
LINE_LIMIT = 32 << 20


@dataclass
class Session:
    """The id under which this conversation can be continued."""

    id: str


@dataclass
class Text:
    """Part of the assistant's own words: never the prompt's echo, never a tool's output."""

    text: str


@dataclass
class Thinking:
    """Part of the assistant's reasoning."""

    text: str


@dataclass
class MessageEnd:
    """The assistant's message is whole."""


@dataclass
class ToolCall:
    """An agent's use of one of its tools."""

    id: str
    """The call's id, which its result repeats."""
    name: str
    """The tool's name."""
    input: Json
    """The tool's arguments."""


@dataclass
class ToolResult:
    """The answer to the `ToolCall` with the same id."""

    id: str
    """The id of the call."""
    ok: bool
    """Whether the tool succeeded."""
    output: str
    """The tool's output, or its error."""


@dataclass
class Subagent:
    """Work by a delegated agent."""

    id: str


@dataclass
class Usage:
    """What this attempt has used so far. A later report replaces an earlier one."""

    input_tokens: int = 0
    """Input tokens, without those that came from the cache."""
    cache_read_tokens: int = 0
    """Input tokens that came from the cache."""
    cache_write_tokens: int = 0
    """Input tokens that were written to the cache."""
    output_tokens: int = 0
    """Tokens that the model produced."""
    cost_usd: float | None = None
    """The cost in US dollars, only if the agent reports it. It is never guessed."""


@dataclass
class SessionUsage:
    """Totals of the whole session. The host subtracts those of earlier attempts."""

    usage: Usage


@dataclass
class Retrying:
    """A failure that the agent is still retrying by itself. It is not progress."""

    failure: Failure


@dataclass
class Finished:
    """The agent has finished its turn, even if its process lingers."""


@dataclass
class Notice:
    """A remark for the person watching."""

    text: str


@dataclass
class Keys:
    """Keys to type, for a program in a terminal. The host pauses before each such event."""

    keys: str


Event = (
    Session
    | Text
    | Thinking
    | MessageEnd
    | ToolCall
    | ToolResult
    | Subagent
    | Usage
    | SessionUsage
    | Retrying
    | Failure
    | Finished
    | Notice
    | Keys
)
"""One thing that an agent did, the same for every agent."""


@dataclass
class Code:
    """A process exited with this status."""

    status: int


@dataclass
class Signal:
    """A process was killed by this signal."""

    number: int


@dataclass
class EndedByHost:
    """The host ended a process."""


Exit = Code | Signal | EndedByHost
"""The way in which a process ended."""


class Parser:
    """Turns one process's output into events. Each process gets a new instance.

    Lines arrive whole and without their ending, however the bytes were split. Invalid UTF-8 is
    replaced. The order between the two streams is not defined.
    """

    def screen(self, chunk: bytes) -> Iterable[Event]:
        """Reads standard output before it is cut into lines. A terminal's may have no line ends."""
        return ()

    def stdout(self, line: str) -> Iterable[Event]:
        """Reads a line of standard output."""
        return ()

    def stderr(self, line: str) -> Iterable[Event]:
        """Reads a line of standard error."""
        return ()

    def finish(self, exit: Exit) -> Iterable[Event]:
        """Returns the last events, once the process has ended.

        A status other than 0 fails the attempt, unless `Finished` is among them.
        """
        return ()


class Lines:
    """Joins chunks into lines. `None` stands for one that is over the limit."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._skipping = False

    def feed(self, chunk: bytes) -> Iterator[str | None]:
        """Yields the lines that `chunk` completes."""
        pieces = chunk.split(b"\n")
        for count, piece in enumerate(pieces, 1):
            if not self._skipping:
                self._skipping = len(self._partial) + len(piece) > LINE_LIMIT
                if self._skipping:
                    self._partial.clear()
                    yield None
                else:
                    self._partial += piece
            if count < len(pieces):
                if not self._skipping:
                    yield self._partial.decode(errors="replace").removesuffix("\r")
                self._partial.clear()
                self._skipping = False

    def end(self) -> Iterator[str | None]:
        """Yields the last line, if it has no ending."""
        return self.feed(b"\n" if self._partial else b"")
