# mypy: disable-error-code="import-not-found"
"""The world `guard-plugin`."""

from collections.abc import Iterable

from wit_world import exports
from wit_world.imports import guard_host

from ralph_plugin import Finding, Run

from ._convert import call_host
from ._entry import export, function

_inspect = function("inspect", "run")


def _findings(run: Run) -> object:
    """Reports the findings that have a line, for which the result has no room. Returns the rest."""
    findings = _inspect(run)
    if not isinstance(findings, Iterable):
        return findings
    rest = []
    for it in findings:
        if isinstance(it, Finding) and it.path is not None and it.line is not None:
            call_host(guard_host, "report_finding", [it.path, it.line, it.message, it.severity])
        else:
            rest.append(it)
    return rest


class Guard:
    inspect = export(exports.Guard.inspect, _findings, may_fail=True)
