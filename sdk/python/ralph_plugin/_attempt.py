"""What an agent plugin's `run` is given: the attempt, and its commands and requests."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

from ._events import Event, Exit, Lines, ToolResult
from ._failure import Failure
from ._host import Configured, Json, Resource, from_json, to_json
from ._process import Process

# The most bytes that one argument can safely have. Linux allows 128 KiB.
ARGUMENT_LIMIT = 100_000


@dataclass
class Command:
    """A program to run in the project's directory, in the sandbox. Variables must be granted."""

    program: str
    """One of the granted programs, or the first word of the configured command."""
    parser: str
    """The plugin whose parser reads the output."""
    args: list[str] = field(default_factory=list)
    """The program's arguments."""
    env: dict[str, str] = field(default_factory=dict)
    """Variables to set. Each name must be granted."""
    merged_env: dict[str, Json] = field(default_factory=dict)
    """Variables that hold JSON. Each is merged into what the user has in it."""
    unset: list[str] = field(default_factory=list)
    """Variables to withhold. Each name must be granted."""
    stdin: str | None = None
    """Text for standard input, which is then closed unless the adapter talks with the program."""
    prints_at_end: bool = False
    """Whether the program is silent until it has finished, so that silence is no sign of a hang."""
    terminal: bool = False
    """Whether it runs in a terminal, with no `stdin` and the file `RALPH_EVENTS` as `stderr`."""


@dataclass
class Request:
    """An HTTP POST to a granted host, or to the user's `base_url`. No redirect is followed."""

    url: str
    """The address to post to."""
    body: str
    """The request's body."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The headers, by name."""
    key_header: tuple[str, str] | None = None
    """A header's name, and the text to put before the key, which the host fills in."""


class Response(Resource):
    """The answer to a `Request`. Any key in it is masked. A later request ends it."""

    def status(self) -> int:
        """The HTTP status."""
        return self._call("status")

    def header(self, name: str) -> str | None:
        """A header, by its name in any case."""
        return self._call("header", name)

    def read(self) -> bytes | None:
        """Waits for more of the body. `None` is its end. Raises `Failure`."""
        return self._call("read")

    def lines(self) -> Iterator[str]:
        """The rest of the body, a line at a time. Raises `Failure`."""
        lines = Lines()
        chunk: bytes | None = b""
        while chunk is not None:
            chunk = self.read()
            for line in lines.end() if chunk is None else lines.feed(chunk):
                if line is None:
                    raise Failure("agent", "the response has a line over 32 MiB")
                yield line


class Attempt(Configured):
    """One try by one agent at one prompt."""

    def prompt(self) -> str:
        """The prompt for the agent. It can be longer than an argument may be."""
        return self._call("prompt")

    def prompt_argument(self) -> str:
        """The prompt or, if that cannot be an argument, a request to read it from a file."""
        prompt = self.prompt()
        if len(prompt.encode()) <= ARGUMENT_LIMIT and "\0" not in prompt:
            # The space keeps a leading dash from being read as a flag.
            return f" {prompt}" if prompt.startswith("-") else prompt
        return (
            f"Your task is in the file {self.scratch_file('prompt.md', prompt)}. "
            "Read all of it first, in parts if need be, and then do as it says."
        )

    def folder(self) -> str:
        """The project's directory, in which programs run."""
        return self._call("folder")

    def wanted_files(self) -> list[str]:
        """The files that the prompt asks to have written: an artifact, or notes."""
        return self._call("wanted_files")

    def model(self) -> str | None:
        """The model's name, as the user wrote it after the slash in `AGENT/MODEL`."""
        return self._call("model")

    def session(self) -> str | None:
        """The agent's session to continue, where the host wants one continued."""
        return self._call("session")

    def configured_command(self) -> list[str]:
        """The program and arguments that the user gave for this agent; empty if none."""
        return self._call("configured_command")

    def confined(self) -> bool:
        """Whether programs run inside the host's sandbox."""
        return self._call("confined")

    def cost_left(self) -> float | None:
        """The US dollars that are left of the run's budget, if it has one."""
        return self._call("cost_left")

    def command(self, program: str, parser: str) -> Command:
        """The user's command for this agent, or else `program`. The plugin `parser` reads it."""
        first, *args = self.configured_command() or [program]
        return Command(first, parser, args)

    def flags(
        self,
        *,
        print: str = "",
        output: str = "",
        streaming: str = "",
        verbose: str = "",
        yolo: str = "",
        model: str = "",
        session: str = "",
    ) -> list[str]:
        """Returns the arguments for an agent's usual flags, each given as words with spaces.

        The user's `print_flag`, `output_flag` and so on take their places. `model` and `session`
        are used if the attempt has one, for which `{}` stands.
        """
        settings = self.settings()

        def words(name: str, usual: str) -> list[str]:
            own = settings.get(f"{name}_flag")
            return [str(it) for it in own] if isinstance(own, list) else usual.split()

        def fill(template: list[str], value: str | None) -> list[str]:
            return [] if value is None else [it.replace("{}", value) for it in template]

        # A `model_flag` with no `{}` names a model itself, and is used only if no other is named.
        own = words("model", "")
        template, whole = (own, []) if any("{}" in it for it in own) else (model.split(), own)
        return [
            *words("print", print),
            *words("output", output),
            *words("streaming", streaming),
            *words("verbose", verbose),
            *words("yolo", yolo),
            *(fill(template, self.model()) or whole),
            *fill(words("session", session), self.session()),
        ]

    def scratch_file(self, name: str, content: str) -> str:
        """Writes a file that lasts as long as the attempt, and returns its path."""
        return self._call("scratch_file", name, content)

    def serve_tools(self, provider: str | None = None) -> str | None:
        """Serves the host's tools over MCP, and returns the URL; `None` with `mcp = false`.

        Programs get it as `RALPH_MCP_ENDPOINT`, and the bearer token as `RALPH_MCP_TOKEN`.
        `provider` is the model's, such as `anthropic`.
        """
        return self._call("serve_tools", provider)

    def tools_token(self) -> str | None:
        """The bearer token, for a program that cannot take it from a variable."""
        return self._call("tools_token")

    def lend_file(self, path: str, content: str) -> bool:
        """Puts a granted `FOLDER/NAME` in the project until the attempt ends, unseen by git.

        A file of the user's stays. The result is then whether that mentions `RALPH_MCP_ENDPOINT`.
        """
        return self._call("lend_file", path, content)

    def run_program(self, command: Command) -> Exit:
        """Runs a program to its end. Its events go straight to the host. Raises `Failure`."""
        return self._call("run_program", _for_host(command))

    def start(self, command: Command) -> Process:
        """Starts a program to talk with. Its parser reads its output too.

        Its standard input stays open after the command's `stdin`. It cannot have a terminal.
        """
        return self._call("start", _for_host(command))

    def emit(self, event: Event) -> None:
        """Tells the host what the agent has done, where the plugin is an agent itself."""
        self._host("emit", [event])

    def base_url(self) -> str | None:
        """The endpoint that the user has given this agent."""
        return self._call("base_url")

    def post(self, request: Request) -> Response:
        """Sends a request, and returns the response once its headers are there.

        Raises `Failure`. Needs the grant `keys`.
        """
        return self._call("post", request)

    def sleep(self, ms: int) -> None:
        """Waits, as between retries. Raises `Failure` once the watchdog has ended the attempt."""
        self._host("sleep", [ms])

    def tools(self) -> list[dict[str, Json]]:
        """The host's tools, each with `name`, `description` and `input_schema`."""
        return cast(list[dict[str, Json]], from_json(self._call("tools")))

    def call_tool(self, id: str, name: str, input: Json) -> ToolResult:
        """Calls one of the host's tools. A tool's own error is a result that is not `ok`.

        Needs the grant `use-tools`.
        """
        return self._call("call_tool", id, name, to_json(input))


def _for_host(command: Command) -> Command:
    """Returns the command with its merged variables as JSON text."""
    merged: dict[str, Json] = {name: to_json(it) for name, it in command.merged_env.items()}
    return replace(command, merged_env=merged)
