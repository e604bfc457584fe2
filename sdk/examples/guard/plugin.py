"""A guard: it reads the run's changes, and may object."""

from collections.abc import Iterator

from ralph_plugin import Finding, Run


def inspect(run: Run) -> Iterator[Finding]:
    word = run.setting("word", "dbg!")
    for patch in run.patches("accepted"):
        for line, text in patch.numbered_added():
            if word in text:
                yield Finding(f"it adds `{word}`", "blocks-work", patch.path, line)
