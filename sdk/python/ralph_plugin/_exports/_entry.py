# mypy: disable-error-code="import-not-found"
"""Loads the author's `plugin.py` at build time, and guards each call into it."""

import importlib
import inspect
import linecache
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from componentize_py_types import Err

from ralph_plugin import PluginError

from . import _missing
from ._convert import hints, lift, lower

# The most frames of a traceback to print. The host keeps the last 1000 bytes to explain a trap.
FRAMES_SHOWN = 6

# The streams are not a terminal, so Python would otherwise hold lines back.
for _stream in (sys.stdout, sys.stderr):
    _stream.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]

plugin = importlib.import_module("plugin")
sys.addaudithook(_missing.refuse)

_FOLDER = os.path.dirname(plugin.__file__ or "") + "/"
_SDK = os.path.dirname(os.path.dirname(__file__)) + "/"
# Read now, since a running plugin has no files.
_SOURCES = {
    file: linecache.getlines(file)
    for module in list(sys.modules.values())
    if (file := getattr(module, "__file__", None)) and file.startswith(_FOLDER)
}


def lacks(what: str) -> NoReturn:
    """Fails the build, because `plugin.py` does not define `what`."""
    raise ImportError(f"`plugin.py` must define {what}, for the `kind` in `plugin.toml`") from None


def function(name: str, *parameters: str) -> Any:
    """Returns the author's function `name`, which must accept these parameters."""
    found: Any = getattr(plugin, name, None)
    try:
        inspect.signature(found).bind(*parameters)
    except (TypeError, ValueError):
        lacks(f"`def {name}({', '.join(parameters)})`")
    return found


def export(declared: Any, body: Callable[..., object], *, may_fail: bool = False) -> Any:
    """Implements the bindings' method `declared` with `body`, which uses the SDK's values.

    With `may_fail`, a `PluginError` becomes the method's error result.
    """
    wanted = hints(declared)["return"]
    place = f"the result of `{declared.__name__}`"

    def call(*args: object) -> object:
        try:
            return lower(body(*map(lift, args)), wanted, place)
        except PluginError as error:
            if not may_fail:
                raise
            raise Err(lower(str(error), str, "the error")) from None

    return staticmethod(guarded(call))


def guarded(body: Callable[..., object]) -> Callable[..., object]:
    """Makes an uncaught exception a trap, whose explanation is the end of the traceback."""

    def call(*args: object) -> object:
        try:
            return body(*args)
        except Err:
            raise
        except BaseException as error:
            _crash(error)
        finally:
            sys.stdout.flush()
            sys.stderr.flush()

    return call


def _crash(error: BaseException) -> NoReturn:
    # Ends an unfinished line. The host shows no empty one.
    print(flush=True)
    frames = [
        (frame.f_code, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith(_SDK)
    ]
    for code, number in frames[-FRAMES_SHOWN:]:
        file = code.co_filename
        source = "".join(_SOURCES.get(file, [])[number - 1 : number]).strip()
        place = f'File "{file.removeprefix(_FOLDER)}", line {number}, in {code.co_name}'
        print(f"{place}: {source}" if source else place, file=sys.stderr)
    hint = _missing.hint(error)
    message = f"{error} ({hint})" if hint else error
    print(f"{type(error).__name__}: {message}", file=sys.stderr, flush=True)
    # If the exception reached the bindings, they would panic, and that message would bury this one.
    os.abort()
