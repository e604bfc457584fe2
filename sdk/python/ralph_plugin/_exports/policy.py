# mypy: disable-error-code="import-not-found"
"""The world `policy-plugin`."""

from wit_world import exports

from ralph_plugin import Failure, Outcome, Phase

from ._entry import export, function

_execute = function("execute", "phase")


def _outcome(phase: Phase) -> object:
    try:
        return _execute(phase)
    except Failure as failure:
        is_refusal = failure.kind == "refused"
        what = "the last answer was refused" if is_refusal else "the last agent failed"
        why = failure.message.partition("\n")[0].removesuffix("\r")
        return Outcome.failure(f"{what}: {why}")


class Policy:
    execute = export(exports.Policy.execute, _outcome, may_fail=True)
