# mypy: disable-error-code="import-not-found"
"""The world `tracker-plugin`."""

from functools import partial

from wit_world import exports
from wit_world.imports import tracker_host as bindings

from ralph_plugin import tracker_host
from ralph_plugin._host import to_json

from ._convert import call_host
from ._entry import export, function

_read = function("read", "file_name", "content")
_describe = function("describe", "content", "id")
_update = function("update", "content", "id", "update")

tracker_host._connect(partial(call_host, bindings))


class Tracker:
    read = export(exports.Tracker.read, _read, may_fail=True)
    describe = export(exports.Tracker.describe, lambda *it: to_json(_describe(*it)), may_fail=True)
    update = export(exports.Tracker.update, _update, may_fail=True)
