"""An agent: how to start its program, and how to read what that prints."""

from collections.abc import Iterator

from ralph_plugin import (
    Attempt,
    Event,
    Failure,
    MessageEnd,
    Notice,
    Parser,
    Session,
    Text,
    ToolCall,
    json_object,
)


def run(attempt: Attempt) -> None:
    command = attempt.command("acme", parser="example-agent")
    command.args += attempt.flags(output="--json", model="--model {}", session="--resume {}")
    command.stdin = attempt.prompt()
    attempt.run_program(command)


class Reader(Parser):
    def stdout(self, line: str) -> Iterator[Event]:
        fields = json_object(line)

        def text(key: str) -> str:
            value = fields.get(key)
            return value if isinstance(value, str) else ""

        match text("type"):
            case "session":
                yield Session(text("id"))
            case "message":
                yield Text(text("text"))
                yield MessageEnd()
            case "tool":
                yield ToolCall(text("id"), text("name"), fields.get("input"))
            case "error":
                # The error's wording decides whether ralph retries, waits or stops.
                yield Failure.of_provider(text("message"))

    def stderr(self, line: str) -> Iterator[Event]:
        yield Notice(line)
