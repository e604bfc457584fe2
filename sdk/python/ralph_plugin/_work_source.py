"""The items that a work source lists, and the updates that it makes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

ItemStatus = Literal[
    "open", "in-progress", "done", "blocked", "needs-review", "in-design", "skipped", "unknown"
]
"""An item's status. `blocked`, `needs-review`, `in-design` and `unknown` wait for a person."""


@dataclass
class Item:
    """One item of work, with no more than the engine needs to schedule it."""

    id: str
    """The item's id, which is unique in its source and never changes."""
    title: str
    """The item's title."""
    status: ItemStatus
    """The item's status."""
    word: str | None = None
    """The status as the source spells it."""
    reason: str | None = None
    """The reason why the item needs a person, or is skipped."""
    priority: float | None = None
    """The item's priority. The lowest goes first, and an item with none last."""
    depends_on: Sequence[str] = ()
    """The ids of the items that must be done first. Each must be listed, even if it is done."""


@dataclass
class Page:
    """A part of the list of items."""

    items: Sequence[Item]
    """The items, in the source's order."""
    next: str | None = None
    """The cursor of the next page, unless this is the last."""


@dataclass
class ItemUpdate:
    """A new status for one item. After a crash the host may ask for the same change again."""

    status: ItemStatus
    """The new status."""
    word: str | None
    """The spelling to use, when an earlier status is being put back."""
    reason: str | None
    """The reason why the item needs a person."""
    at: str
    """The time of the change, in RFC 3339."""
