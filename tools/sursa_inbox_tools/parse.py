"""Reading what people type. A ValueError says what is wrong and how to put it."""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

from sursa_inbox.model.masks import read_mask
from sursa_inbox.spans import text_seconds
from sursa_inbox_tools.operations.selection import STATES, Selection
from sursa_inbox_tools.pasted import bare as bare
from sursa_inbox_tools.wording import moment as moment_text

T = TypeVar("T")

SOURCES = ("delivery", "feed")


def read_moment(text: str, now: datetime) -> datetime:
    """An ISO date or time, in UTC unless it has an offset, or a span before now."""
    text = bare(text)
    seconds = text_seconds(re.sub(r"(?i)ago$", "", text))
    try:
        if seconds is not None:
            return now - timedelta(seconds=seconds)
        moment = datetime.fromisoformat(re.sub(r"\s*UTC$", "", text.upper()))
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is not a time. Write a span (30d, 2h, 15m), a date (2030-01-31) or a time "
            "(2030-01-31T14:00, in UTC unless it has an offset)."
        ) from None


def read_object(text: str) -> tuple[str, str]:
    object_type, _, object_id = bare(text).partition(":")
    if not object_type.strip() or not object_id.strip():
        raise ValueError(f"{text!r} is not an object. Write TYPE:ID, as in card:c7.")
    return object_type.strip().lower(), object_id.strip()


def selection(texts: Mapping[str, list[str]], now: datetime) -> Selection:
    """The filters of `events`, under their flags' names. A blank one is no filter, as in a form."""

    def every(name: str, read: Callable[[str], T]) -> list[T]:
        return [read(text) for text in texts.get(name, ()) if text.strip()]

    def last(name: str, read: Callable[[str], T]) -> T | None:
        return next(reversed(every(name, read)), None)

    since, until = (last(name, lambda text: read_moment(text, now)) for name in ("since", "until"))
    check_span(since, until)
    return Selection(
        masks=tuple(every("type", read_mask)),
        subject=last("object", read_object),
        since=since,
        until=until,
        source=last("source", lambda text: _one_of(SOURCES, text)),
        state=last("state", lambda text: _one_of(STATES, text)),
        consumer=last("consumer", bare),
        text=last("text", str),
    )


def check_span(first: datetime | None, last: datetime | None) -> None:
    if first and last and first > last:
        raise ValueError(
            f"The span starts at {moment_text(first)}, which is after its end, {moment_text(last)}."
        )


def _one_of(choices: Sequence[str], text: str) -> str:
    if (choice := bare(text).lower()) not in choices:
        raise ValueError(f"{text!r} is not one of {', '.join(map(repr, choices))}.")
    return choice


def read_events_and_objects(path: Path) -> list[str | tuple[str, str]]:
    """On each line an event's id, or an object as TYPE:ID."""
    return list(dict.fromkeys(read_object(each) if ":" in each else each for each in read_ids(path, "event")))


def read_ids(path: Path, object_type: str) -> list[str]:
    """One id a line, as ID or TYPE:ID. Blank lines, `#` comments and a heading such as `id` are passed over."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8, with one id on each line.") from None
    ids: list[str] = []
    for number, line in enumerate(lines, 1):
        cells = [cell for cell in map(bare, next(csv.reader([line.strip(" \t;")[:1000]]), [])) if cell]
        if (
            not cells
            or line.lstrip().startswith(("#", "```"))
            or (not ids and re.fullmatch(f"(?i)({object_type}|object)?[ _-]?ids?", ",".join(cells)))
        ):
            continue
        if (
            len(cells) > 1
            or len(line) > 1000
            or not re.fullmatch(r"[^\s,;|`=]+", cells[0])
            or not cells[0].isprintable()
        ):
            raise ValueError(
                f"Line {number} of {path} is not one id: {line[:60]!r}. Put one id on each line."
            )
        ids.append(re.sub(f"(?i)^{object_type}:", "", cells[0]))
    if not ids:
        raise ValueError(f"{path} has no ids. Put one id on each line.")
    return list(dict.fromkeys(ids))
