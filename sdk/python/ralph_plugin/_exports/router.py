# mypy: disable-error-code="import-not-found"
"""The world `router-plugin`."""

from typing import Any

from wit_world import exports

from ._entry import export, function, lacks, plugin

if not hasattr(plugin, "route") and not hasattr(plugin, "recover"):
    lacks("`def route(run, outcome, edges)` or `def recover(run, setback)`")


def _optional(name: str, *parameters: str) -> Any:
    return function(name, *parameters) if hasattr(plugin, name) else lambda *_: None


class Router:
    route = export(exports.Router.route, _optional("route", "run", "outcome", "edges"))
    recover = export(exports.Router.recover, _optional("recover", "run", "setback"))
