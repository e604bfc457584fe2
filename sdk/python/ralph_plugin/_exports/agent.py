# mypy: disable-error-code="import-not-found"
"""The world `agent-plugin`."""

import sys
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import parser
from wit_world.imports import attempt_host, process_host, types, usage_host

import ralph_plugin
from ralph_plugin import Attempt, Event, Exit, Failure, Notice, PluginError, _usage
from ralph_plugin._events import Lines

from ._convert import call_host, hints, lift, lower
from ._entry import export, function, guarded, lacks, plugin

_run = function("run", "attempt")
_reader: Any = getattr(plugin, "Reader", None)
if not (isinstance(_reader, type) and issubclass(_reader, ralph_plugin.Parser)):
    lacks("`class Reader(Parser)`")

_EVENTS = hints(parser.Reader.feed)["return"]


# This becomes a method of the bindings, and like theirs has a type only for its argument.
def _start(self, command: attempt_host.Command) -> object:  # type: ignore[no-untyped-def]
    return process_host.Process.start(self, command)


attempt_host.Attempt.start = _start
_usage.host = partial(call_host, usage_host)


def _attempt(attempt: Attempt) -> None:
    try:
        _run(attempt)
    except (Failure, PluginError) as error:
        failure = error if isinstance(error, Failure) else Failure("misconfigured", str(error))
        raise Err(lower(failure, types.Failure, "the failure")) from None


class Adapter:
    """The exported interface `adapter`."""

    run = export(exports.Adapter.run, _attempt)


class Parser:
    """The exported interface `parser`, which has only the resource `Reader`."""


class Reader:
    """The exported resource, which cuts output into lines for the author's `Reader`."""

    @guarded
    def __init__(self) -> None:
        self._parser: Any = _reader()
        self._lines = {"stdout": Lines(), "stderr": Lines()}

    @guarded
    def feed(self, channel: object, chunk: bytes) -> object:
        return lower(self._feed(lift(channel), chunk), _EVENTS, "the events")

    @guarded
    def finish(self, exit: object) -> object:
        return lower(self._finish(lift(exit)), _EVENTS, "the events")

    def _feed(self, channel: str, chunk: bytes) -> Iterator[Event]:
        if channel == "stdout":
            yield from self._parser.screen(chunk) or ()
        yield from self._read(channel, self._lines[channel].feed(chunk))

    def _finish(self, exit: Exit) -> Iterator[Event]:
        for channel, lines in self._lines.items():
            yield from self._read(channel, lines.end())
        yield from self._parser.finish(exit) or ()

    def _read(self, channel: str, lines: Iterable[str | None]) -> Iterator[Event]:
        for line in lines:
            if line is None:
                yield Notice("skipped a line of output over 32 MiB")
            else:
                yield from getattr(self._parser, channel)(line) or ()


# componentize-py looks for an exported resource in a module named after its interface.
sys.modules["parser"] = sys.modules[__name__]
