"""A guard: it reads the run's changes, and may object."""

from collections.abc import Iterator

from ralph_plugin import Finding, Run


def inspect(run: Run) -> Iterator[Finding]:
    word = run.setting("word", "dbg!")
    for patch in run.patches("accepted"):
        if any(word in line for line in patch.added()):
            yield Finding(f"it adds `{word}`", "blocks-work", patch.path)
