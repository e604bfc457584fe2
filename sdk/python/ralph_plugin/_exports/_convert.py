# mypy: disable-error-code="import-not-found"
"""Converts between the SDK's values and the generated bindings'.

Records, their fields, resources and the cases of variants have the same names on both sides. An
enum's case is a string, spelt as in the WIT.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache, partial
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints

from componentize_py_types import Err

import ralph_plugin
from ralph_plugin._host import PluginError, from_json, to_json

# The bindings have these fields as plain strings.
JSON_FIELDS = {"artifact", "details", "input"}

hints = cache(get_type_hints)


def lift(value: Any) -> Any:
    """Converts one of the host's values to the SDK's form."""
    if value is None or isinstance(value, (str, bytes, int, float)):
        return value
    if isinstance(value, list):
        return [lift(it) for it in value]
    if isinstance(value, Enum):
        return _word(value)
    variant, _, name = type(value).__name__.rpartition("_")
    ours = getattr(ralph_plugin, name)
    if not is_dataclass(value):
        return ours(partial(call_host, value))
    parts = {it.name: getattr(value, "value" if variant else it.name) for it in fields(ours)}
    return ours(**{key: _lift_field(key, part) for key, part in parts.items()})


def _lift_field(key: str, value: Any) -> Any:
    if key in JSON_FIELDS:
        return from_json(value)
    if key != "headers":
        return lift(value)
    values: dict[str, list[str]] = {}
    for name, text in value:
        values.setdefault(name, []).append(text)
    return {name: ", ".join(texts) for name, texts in values.items()}


def lower(value: Any, wanted: Any, place: str) -> Any:
    """Converts one of the SDK's values to the bindings' type `wanted`.

    It checks every part and names `place` in an error, which the bindings' own errors do not.
    """
    if wanted is str and isinstance(value, str):
        return value if value.isascii() else _without_surrogates(value)
    if wanted is bytes and isinstance(value, (bytes, bytearray, str)):
        return lower(value, str, place).encode() if isinstance(value, str) else bytes(value)
    if wanted is bool and isinstance(value, bool):
        return value
    if wanted is int and isinstance(value, int):
        if not 0 <= value < 1 << 64:
            raise ValueError(f"{place} is out of range: {value}")
        return value
    if wanted is float and isinstance(value, (int, float)):
        return float(value)
    if wanted is NoneType:
        return None
    origin = get_origin(wanted)
    args = get_args(wanted)
    if origin is list:
        items = value.items() if isinstance(value, Mapping) else value
        if hasattr(items, "__iter__") and not isinstance(items, str):
            return [lower(it, args[0], f"an item of {place}") for it in items]
        expected = "a list"
    elif origin is tuple:
        if isinstance(value, (tuple, list)) and len(value) == len(args):
            return tuple(lower(it, arg, place) for it, arg in zip(value, args, strict=True))
        expected = f"a tuple of {len(args)}"
    elif args:
        return _lower_union(value, args, place)
    elif issubclass(wanted, Enum):
        if isinstance(value, str) and value in _words(wanted):
            return _words(wanted)[value]
        expected = "one of " + ", ".join(map(repr, _words(wanted)))
    else:
        expected = wanted.__name__
        if is_dataclass(wanted) and isinstance(value, getattr(ralph_plugin, expected)):
            return _lower_record(value, wanted)
    raise TypeError(f"{place} must be {expected}, not {value!r:.80}")


def _lower_record(value: Any, wanted: Any) -> Any:
    parts = {}
    for key, hint in hints(wanted).items():
        part = getattr(value, key)
        part = to_json(part) if key in JSON_FIELDS else part
        parts[key] = lower(part, hint, f"`{wanted.__name__}.{key}`")
    return wanted(**parts)


def _lower_union(value: Any, options: tuple[Any, ...], place: str) -> Any:
    if NoneType in options:
        if value is None:
            return None
        if len(options) == 2:
            return lower(value, options[0], place)
    cases = _cases(options)
    name = next((it.__name__ for it in type(value).__mro__ if it.__name__ in cases), None)
    if name is None or not isinstance(value, getattr(ralph_plugin, name)):
        raise TypeError(f"{place} must be one of {', '.join(cases)}, not {value!r:.80}")
    payload = hints(cases[name]).get("value")
    if payload is None:
        return cases[name]()
    # A case such as `tool-call(tool-call)` needs no wrapper on our side.
    if payload.__name__ == name:
        return cases[name](_lower_record(value, payload))
    key = fields(value)[0].name
    return cases[name](lower(getattr(value, key), payload, f"`{name}.{key}`"))


def call_host(owner: Any, method: str, args: Sequence[object]) -> object:
    """Calls a function of one of the bindings' resources or modules, with the SDK's values."""
    function = getattr(owner, method)
    # Caching a bound method would keep its resource alive.
    declared = hints(getattr(function, "__func__", function))
    wanted = [it for it in declared.items() if it[0] != "return"]
    lowered = [
        lower(arg, hint, f"`{name}` of `{method}`")
        for arg, (name, hint) in zip(args, wanted, strict=True)
    ]
    try:
        return lift(function(*lowered))
    except Err as error:
        cause = lift(error.value)
    raise PluginError(cause) if isinstance(cause, str) else cause


def _without_surrogates(text: str) -> str:
    # JSON can spell half of a surrogate pair, which no string of the host's can hold.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _word(case: Enum) -> str:
    return case.name.lower().replace("_", "-")


@cache
def _words(enum: Any) -> dict[str, Any]:
    return {_word(it): it for it in enum}


@cache
def _cases(options: tuple[Any, ...]) -> dict[str, Any]:
    return {it.__name__.rpartition("_")[2]: it for it in options if it is not NoneType}


# Load the codec during the build, since a running plugin has no files.
_without_surrogates("")
