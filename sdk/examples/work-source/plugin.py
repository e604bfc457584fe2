"""A work source: the tasks of a service with this API, under `/projects/PROJECT/tasks`.

- `GET ?cursor=` gives `tasks`, and the `next` cursor unless the page is the last.
- `GET /ID` gives a task's `description` and `criteria`.
- `POST /ID/claim` takes a task, or answers 409 if somebody else has it.
- `PATCH /ID` sets a task's `state` and `note`.
"""

from typing import Any
from urllib.parse import quote

from ralph_plugin import (
    HttpRequest,
    HttpResponse,
    Item,
    ItemStatus,
    ItemUpdate,
    Json,
    Page,
    PluginError,
    service,
)

# The service's states, each with the status that it stands for.
STATUSES: dict[str, ItemStatus] = {
    "todo": "open",
    "doing": "in-progress",
    "done": "done",
    "blocked": "blocked",
    "review": "needs-review",
    "draft": "in-design",
    "cancelled": "skipped",
}
STATES = {status: state for state, status in STATUSES.items()}


def encode(text: str) -> str:
    """Percent-encodes text, so that it stays one part of a URL."""
    return quote(text, safe="")


def send(method: str, path: str, json: Json = None) -> HttpResponse:
    """Sends a request about the project's tasks. The host puts the key in place of `{key}`."""
    project = service.setting("project", "")
    if not project:
        raise PluginError("set `project` under `[trackers.example-work-source]`")
    base = service.setting("base_url", "https://tasks.example.com").rstrip("/")
    url = f"{base}/projects/{encode(project)}/tasks{path}"
    return service.send(HttpRequest(method, url, {"authorization": "Bearer {key}"}, json=json))


def item_of(task: dict[str, Any]) -> Item:
    return Item(
        task["id"],
        task["title"],
        STATUSES.get(task["state"], "unknown"),
        word=task["state"],
        reason=task.get("note"),
        priority=task.get("priority"),
        depends_on=task.get("blocked_by") or (),
    )


def list_items(cursor: str | None) -> Page:
    query = "" if cursor is None else f"?cursor={encode(cursor)}"
    listing = send("GET", query).raise_for_status().json()
    return Page([item_of(task) for task in listing["tasks"]], listing.get("next"))


def describe(id: str) -> Json:
    task = send("GET", f"/{encode(id)}").raise_for_status().json()
    return {"description": task.get("description"), "criteria": task.get("criteria")}


def claim(id: str, at: str) -> bool:
    response = send("POST", f"/{encode(id)}/claim", {"at": at})
    if response.status == 409:
        return False
    response.raise_for_status()
    return True


def update(id: str, update: ItemUpdate) -> None:
    # An update has a word when it puts back a state that this plugin has listed.
    state = update.word or STATES.get(update.status, "blocked")
    send("PATCH", f"/{encode(id)}", {"state": state, "note": update.reason}).raise_for_status()
