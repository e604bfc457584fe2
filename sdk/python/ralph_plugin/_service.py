"""How work sources and observers reach the world: granted HTTP, programs and a folder."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ._host import Interface, Json, PluginError, to_json

# The most characters of a response's body that an error quotes.
QUOTE_LIMIT = 300


@dataclass
class HttpRequest:
    """A request to a host in the grant `keys`, or to the `base_url` in the plugin's settings.

    The host puts the key in place of `{key}` in a header's value or in the URL's path, so the
    plugin never sees it. No redirect is followed.
    """

    method: str
    """The method, such as `GET`."""
    url: str
    """The address."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The headers, by name."""
    body: bytes | str = b""
    """The body. Text is sent as UTF-8."""
    json: Json = None
    """A value to send as JSON in place of `body`, with that content type unless one is given."""


@dataclass
class HttpResponse:
    """The answer to an `HttpRequest`. Any key in it is masked."""

    status: int
    """The HTTP status."""
    headers: dict[str, str]
    """The headers, by their names in lower case. A repeated one has its values joined by commas."""
    body: bytes
    """The body."""

    def header(self, name: str) -> str | None:
        """A header, by its name in any case."""
        return self.headers.get(name.lower())

    def text(self) -> str:
        """The body as text, with invalid UTF-8 replaced."""
        return self.body.decode(errors="replace").removeprefix("\ufeff")

    def json(self) -> Any:
        """Parses the body. Raises `PluginError` if it is not JSON."""
        try:
            return json.loads(self.text())
        except (ValueError, RecursionError) as error:
            raise PluginError(f"the server's answer is not JSON: {error}") from None

    def raise_for_status(self) -> "HttpResponse":
        """Returns this response, or raises `PluginError` if its status is outside 200 to 299."""
        if not 200 <= self.status < 300:
            raise PluginError(f"the server answered {self.status}: {self.text()[:QUOTE_LIMIT]}")
        return self


@dataclass
class ProgramOutput:
    """What a program has done."""

    succeeded: bool
    """Whether the program exited with status 0."""
    stdout: str
    """What the program printed on standard output."""
    stderr: str
    """What the program printed on standard error."""


class Service(Interface):
    """What work sources and observers may ask of the host. A call can raise `PluginError`."""

    def send(self, request: HttpRequest) -> HttpResponse:
        """Sends a request, and waits for the whole response. An error means that none came."""
        if request.json is not None:
            headers = {name.lower(): value for name, value in request.headers.items()}
            headers.setdefault("content-type", "application/json")
            request = replace(request, headers=headers, body=to_json(request.json))
        return self._call("send", request)

    def folder(self) -> str | None:
        """The work source's folder, relative to the project, if it has one.

        This method and those below are for work sources.
        """
        return self._call("folder")

    def run_program(self, program: str, args: Sequence[str] = ()) -> ProgramOutput | None:
        """Runs a granted program in the user's checkout. `None` if it is not installed.

        It runs in the sandbox, and of that checkout can write only the source's folder.
        """
        return self._call("run_program", program, args)

    def list_files(self, directory: str = "") -> list[str]:
        """The names of the files in a directory of the source's folder. Needs `use-folder`."""
        return self._call("list_files", directory)

    def read_file(self, path: str) -> str | None:
        """The text of a file in the source's folder, if it exists. Needs `use-folder`."""
        return self._call("read_file", path)

    def write_file(self, path: str, content: str) -> None:
        """Replaces a file in the source's folder, keeping its encoding. Needs `use-folder`."""
        self._host("write_file", [path, content])


service = Service("service", "a work source or an observer")
"""The host, as a work source or an observer sees it."""
