# mypy: disable-error-code="import-not-found"
"""The world `work-source-plugin`."""

from functools import partial

from wit_world import exports
from wit_world.imports import service_host

from ralph_plugin import service
from ralph_plugin._host import to_json

from ._convert import call_host
from ._entry import export, function

_list_items = function("list_items", "cursor")
_describe = function("describe", "id")
_claim = function("claim", "id", "at")
_update = function("update", "id", "update")

service._connect(partial(call_host, service_host))


class WorkSource:
    list_items = export(exports.WorkSource.list_items, _list_items, may_fail=True)
    describe = export(exports.WorkSource.describe, lambda id: to_json(_describe(id)), may_fail=True)
    claim = export(exports.WorkSource.claim, _claim, may_fail=True)
    update = export(exports.WorkSource.update, _update, may_fail=True)
