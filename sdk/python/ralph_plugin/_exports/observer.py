# mypy: disable-error-code="import-not-found"
"""The world `observer-plugin`."""

from functools import partial

from wit_world import exports
from wit_world.imports import service_host

from ralph_plugin import service

from ._convert import call_host
from ._entry import export, function

service._connect(partial(call_host, service_host))


class Observer:
    observe = export(exports.Observer.observe, function("observe", "events"), may_fail=True)
