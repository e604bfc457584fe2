"""A policy: one phase, as straight-line code. After a crash, ralph replays it from its journal."""

from ralph_plugin import Outcome, Phase


def execute(phase: Phase) -> Outcome:
    run = phase.run()
    # In a build, the task is only the backlog's title, and the work is one story.
    story = run.item()
    title = story.title if story else "Do the task"
    subject = run.setting("subject", title)
    phase.ask("work.jinja", {"title": title, "story": story.details if story else None})
    # Once the agents have had all their tries, `refuse` ends the phase as a failure.
    while (obstacle := phase.check_and_commit(subject)) is not None:
        phase.refuse(obstacle)
    return Outcome.success("the checks pass")
