"""What an observer is told."""

from dataclasses import dataclass

from ._host import Json


@dataclass
class RunEvent:
    """One thing that has happened in a run. Secrets in it are masked."""

    run: str
    """The run's id."""
    project: str
    """The name of the project's directory."""
    kind: str
    """The kind of event: the `type` of its record in `--json`, such as `run-stopped`."""
    summary: str | None
    """One line for a person, if the event is one that a person would want to hear of."""
    details: dict[str, Json]
    """The whole record, as `--json` prints it."""
