# mypy: disable-error-code="import-not-found"
"""The world `guard-plugin`."""

from wit_world import exports

from ._entry import export, function


class Guard:
    inspect = export(exports.Guard.inspect, function("inspect", "run"), may_fail=True)
