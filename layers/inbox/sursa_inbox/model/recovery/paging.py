"""Places in Sursa's lists."""

from dataclasses import dataclass
from datetime import datetime

MOST_BOOKMARKS = 34  # one for each day that the feed keeps, and the latest


@dataclass(frozen=True)
class Trail:
    """Notices cursors that go round in a circle, while remembering only one (Brent's method)."""

    pages: int = 0
    landmark: str | None = None

    def after(self, cursor: str | None) -> "Trail":
        pages = self.pages + 1
        return Trail(pages, cursor if pages.bit_count() == 1 else self.landmark)


@dataclass(frozen=True)
class Bookmark:
    """A page of an endpoint's deliveries, where they are listed oldest first."""

    endpoint_id: str
    at: datetime  # of the page's first delivery
    cursor: str


def with_bookmark(bookmarks: tuple[Bookmark, ...], new: Bookmark, floor: datetime) -> tuple[Bookmark, ...]:
    """Keeps the first of each day, and the latest before `floor`, where the next run will start."""
    if new.at >= floor and any(each.at.date() == new.at.date() for each in bookmarks):
        return bookmarks
    ordered = sorted({each.at: each for each in (*bookmarks, new)}.values(), key=lambda each: each.at)
    first_of_day = {each.at.date(): each for each in reversed(ordered)}.values()
    return tuple(each for each in ordered if each in first_of_day or each in ordered[-2:])[-MOST_BOOKMARKS:]
