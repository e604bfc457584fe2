"""A program that an agent's `run` talks with."""

from dataclasses import dataclass

from ._events import Exit
from ._host import Resource


@dataclass
class Line:
    """A line of standard output, without its ending. Secrets in it are masked."""

    text: str


@dataclass
class Timeout:
    """No line has come within the time limit."""


@dataclass
class Ending:
    """The host is ending the attempt: for the watchdog, a budget or the user.

    The plugin has two seconds to ask the program to stop, and should go on reading.
    """


@dataclass
class Exited:
    """The program has ended, and all its lines have been read."""

    exit: Exit


Output = Line | Timeout | Ending | Exited
"""The result of `Process.read_line`."""


class Process(Resource):
    """A running program, from `Attempt.start`. Leaving its `with` block ends it."""

    _is_closed = False

    def write_line(self, line: str) -> None:
        """Sends a line, and adds its ending. It does not wait for the program to read."""
        self._open()._host("write_line", [line])

    def close_input(self) -> None:
        """Closes standard input, once all lines have been sent."""
        self._open()._host("close_input", [])

    def read_line(self, limit_ms: int | None = None) -> Output:
        """Waits for a line, for at most `limit_ms` if that is given. One over 32 MiB is skipped.

        Raises `Failure` if the program could not be started.
        """
        return self._open()._call("read_line", limit_ms)

    def close(self) -> None:
        """Ends the program if it still runs. A second call does nothing."""
        if not self._is_closed:
            self._is_closed = True
            self._host("__exit__", [None, None, None])

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> "Process":
        if self._is_closed:
            raise ValueError("the process is closed")
        return self
