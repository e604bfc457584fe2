"""A router: it chooses among the ways that a phase declares, or leaves that to the next router."""

from ralph_plugin import Choice, Edge, NextAgent, Outcome, Recovery, Run, Setback


def route(run: Run, outcome: Outcome, edges: list[Edge]) -> Choice | None:
    finish = next((edge for edge in edges if edge.label == "finish"), None)
    if finish is None or not outcome.succeeded:
        return None
    given = run.settings().get("max_lines")
    most = given if type(given) is int and given >= 0 else 10
    lines = sum(it.lines_added + it.lines_removed for it in run.changes("run"))
    if lines > most:
        return None
    return finish.choose(f"the change has {lines} of at most {most} lines")


def recover(run: Run, setback: Setback) -> Recovery | None:
    return NextAgent() if setback.failure.kind == "stalled" else None
