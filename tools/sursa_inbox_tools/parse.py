"""Reading what people type. A ValueError says what is wrong and how to put it."""

import csv
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import TypeVar

from sursa_inbox.model.events.masks import read_mask
from sursa_inbox.model.keys import from_printed
from sursa_inbox.spans import text_seconds
from sursa_inbox_tools.operations.jobs import HIGHEST_RATE, LOWEST_RATE
from sursa_inbox_tools.operations.selection import STATES, Selection
from sursa_inbox_tools.pasted import bare as bare
from sursa_inbox_tools.wording import moment as moment_text

T = TypeVar("T")

SOURCES = ("delivery", "feed")
# A time is kept a year inside `datetime`'s range, so that adding or subtracting days cannot overflow.
EARLIEST, LATEST = datetime(2, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
DAYS_BACK = {"TODAY": 0, "YESTERDAY": 1}
# `fromisoformat` alone misreads: 14.30 as 14:00:00.3, and a date's offset, +02:00, as its time.
MOMENT = re.compile(
    r"""(?P<day> TODAY | YESTERDAY | \d{4}-\d\d?-\d\d? | \d{8} | \d{4}-?W\d\d(-?\d)? )
    ( (T|_|,?\s+)
      (?P<time> \d\d?([:.]\d\d)? | \d{4} | (\d\d?[:.]\d\d[:.]\d\d|\d{6})([.,]\d+)? )
      \s* (?P<offset> Z | [+-]\d\d(:?\d\d)? )?
    )? (\s*UTC)?""",
    re.VERBOSE,
)


def read_moment(text: str, now: datetime) -> datetime:
    """A date or time, in UTC unless it has an offset, or a span before now."""
    text = bare(text)
    if text.lower() == "now":
        return now
    seconds = text_seconds(re.sub(r"(?i)ago$", "", text))
    try:
        if seconds is not None:
            return max(now - timedelta(seconds=seconds), EARLIEST)
        moment = datetime.fromisoformat(_as_iso(text, now))
        return min(max(moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC), EARLIEST), LATEST)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is not a time. Write a span (30d, 2h, 15m), a date (2030-01-31, yesterday) or a time "
            "(2030-01-31T14:00, in UTC unless it has an offset)."
        ) from None


def _as_iso(text: str, now: datetime) -> str:
    if not (match := MOMENT.fullmatch(text.upper())):
        raise ValueError(text)
    day, hour = match["day"], match["time"] or "00"
    if day in DAYS_BACK:
        day = str(now.astimezone(UTC).date() - timedelta(days=DAYS_BACK[day]))
    elif "W" not in day:
        day = "-".join(part.zfill(2) for part in day.split("-"))
    if not re.match(r"\d{4}", hour):
        hour = ":".join(part.zfill(2) for part in re.split(r"[:.]", hour, maxsplit=2))
    return f"{day}T{hour}{match['offset'] or ''}"


def read_object(text: str) -> tuple[str, str]:
    object_type, _, object_id = bare(text).partition(":")
    if not object_type.strip() or not object_id.strip():
        raise ValueError(f"{text!r} is not an object. Write TYPE:ID, as in card:c7.")
    return from_printed(object_type.strip()).lower(), from_printed(object_id.strip())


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
        text=last("text", str.strip),
    )


def read_rate(text: str) -> float:
    with suppress(ValueError):
        if LOWEST_RATE <= (rate := float(text.strip().lower().removesuffix("/s"))) <= HIGHEST_RATE:
            return rate
    raise ValueError(
        f"{text!r} is not a rate. Give from {LOWEST_RATE:g} to {HIGHEST_RATE:g} events a second."
    )


def check_span(first: datetime | None, last: datetime | None) -> None:
    if first and first == last and first.time() == time.min:
        raise ValueError(
            f"The span is empty: a date means its midnight, so it starts and ends at {moment_text(first)}. For "
            f"that whole day, end it at {first.date() + timedelta(days=1)}."
        )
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
        content = path.read_bytes()
        lines = content.decode(json.detect_encoding(content)).replace("\ufeff", "").splitlines()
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
        name, printed = re.subn(f"(?i)^{object_type}:", "", cells[0])
        # A shortened key becomes ordinary text here: Sursa cannot be asked for an object by it.
        ids.append(str(from_printed(name)) if printed else name)
    if not ids:
        raise ValueError(f"{path} has no ids. Put one id on each line.")
    return list(dict.fromkeys(ids))
