"""A policy: one phase, as straight-line code. After a crash, ralph replays it from its journal."""

from ralph_plugin import Outcome, Phase


def execute(phase: Phase) -> Outcome:
    subject = phase.run().setting("subject", "Do the task")
    phase.ask("work.jinja")
    # Once the agents have had all their tries, `refuse` ends the phase as a failure.
    while (obstacle := phase.check_and_commit(subject)) is not None:
        phase.refuse(obstacle)
    return Outcome.success("the checks pass")
