"""A tracker: it reads and edits one format of backlog. It is given the text, and ralph saves it."""

import re

from ralph_plugin import Backlog, Json, PluginError, Status, Story, StoryUpdate, terms_hash

STATUSES: dict[str, Status] = {"open": "open", "done": "done", "blocked": "blocked"}
WORDS = {status: word for word, status in STATUSES.items()}
TASK = re.compile(r"^(?P<word>[^ \n]*) (?P<id>[^ \n]*) (?P<title>.*?)\r?$", re.MULTILINE)


def read(file_name: str, content: str) -> Backlog | None:
    if not file_name.endswith(".tasks"):
        return None
    stories = [
        Story(id, title, STATUSES.get(word, "unknown"), terms_hash(title), word)
        for word, id, title in TASK.findall(content)
    ]
    return Backlog(file_name.removesuffix(".tasks"), stories)


def describe(content: str, id: str) -> Json:
    for task in TASK.finditer(content):
        if task["id"] == id:
            return {"description": task["title"]}
    raise PluginError(f"there is no task `{id}`")


def update(content: str, id: str, update: StoryUpdate) -> str:
    def change(task: re.Match[str]) -> str:
        if task["id"] != id or update.status not in WORDS:
            return task[0]
        return WORDS[update.status] + task[0].removeprefix(task["word"])

    return TASK.sub(change, content)
