"""What every kind of plugin shares: JSON, errors, and the way to the host."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn, TypeAlias, TypeVar, cast

Json: TypeAlias = "bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None"
"""A JSON value, whose shape the user's configuration or an agent decides."""

T = TypeVar("T")


class PluginError(Exception):
    """The plugin cannot work with its settings or its input. The user sees the message."""


def json_object(text: str | bytes) -> dict[str, Json]:
    """Parses a JSON object. The result is empty if `text` is anything else."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def from_json(text: str | None) -> Json:
    """Parses JSON from the host, which may have sent none."""
    return None if text is None else cast(Json, json.loads(text))


def to_json(value: Json) -> str:
    """Serialises a value for the host."""
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


class Resource:
    """A handle to an object in the host, valid only during the call in which the plugin got it."""

    def __init__(self, host: Callable[[str, Sequence[object]], object]) -> None:
        self._host = host

    # The caller's annotation says what comes back.
    def _call(self, method: str, *args: object) -> T:  # type: ignore[type-var]
        return cast(T, self._host(method, args))


class Configured(Resource):
    """A resource through which a plugin reads its settings."""

    def settings(self) -> dict[str, Json]:
        """This plugin's table in the user's configuration."""
        return json_object(self._call("settings"))

    def setting(self, key: str, default: T) -> T:
        """One setting, or `default`. Raises `PluginError` if its type is not that of `default`."""
        value = self.settings().get(key, default)
        wanted = type(default)
        if wanted is float and type(value) is int:
            value = float(value)
        if default is not None and type(value) is not wanted:
            raise PluginError(f"bad settings: `{key}` must be of the type {wanted.__name__}")
        return cast(T, value)


class Interface(Configured):
    """One of the host's interfaces, which only some kinds of plugin import.

    The entry module of such a kind connects it, once `plugin.py` has been loaded.
    """

    def __init__(self, name: str, users: str) -> None:
        def refuse(method: str, _: object) -> NoReturn:
            raise RuntimeError(f"`{name}.{method}` works only inside the functions of {users}")

        super().__init__(refuse)

    def _connect(self, host: Callable[[str, Sequence[object]], object]) -> None:
        self._host = host
