"""What an agent's `run` or `Reader` can tell about an attempt's cost, beyond its events."""

from collections.abc import Callable, Sequence

from ._events import Usage
from ._failure import Reset

# The way to the host. Only an agent sets it, so that no other kind of plugin imports the interface.
host: Callable[[str, Sequence[object]], object] | None = None


def report_model(model: str, usage: Usage) -> None:
    """Reports what this attempt has used of one model so far, as part of the `Usage` total.

    A later report replaces an earlier one. Where no cost is reported, the host prices the model by
    its name.
    """
    if host:
        host("report_model", [model, usage])


def report_overage(reset: Reset | None = None) -> None:
    """Reports that the agent is past its plan's limit, and uses paid credits until `reset`.

    The host tells the user or, if they want that, ends the attempt and waits.
    """
    if host:
        host("report_overage", [reset])
