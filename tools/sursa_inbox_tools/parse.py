"""Reading what people type. A ValueError says what is wrong and how to put it."""

import csv
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from sursa_inbox.model.masks import read_mask
from sursa_inbox.model.scope import Scope
from sursa_inbox.model.signatures import QUOTES
from sursa_inbox.spans import text_seconds

_SCOPE_FIELDS = ("events", "collections", "all_collections", "tags", "admin", "data_profile", "thin")


def bare(text: str) -> str:
    return text.strip().strip(QUOTES).strip()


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


def make_scope(fields: Mapping[str, Any]) -> Scope:
    """From flags or from samconfig.toml."""
    fields = {name.lower().replace("-", "_"): value for name, value in fields.items()}
    if unknown := [name for name in fields if name not in _SCOPE_FIELDS]:
        raise ValueError(f"There is no setting {unknown[0]!r}. The settings are {', '.join(_SCOPE_FIELDS)}.")
    masks = tuple(
        dict.fromkeys(read_mask(mask) for words in _names(fields, "events") for mask in words.split())
    )
    if not masks:
        raise ValueError('The scope has no default: name its events, as in --events "card.*".')
    collections = _names(fields, "collections")
    if bool(collections) == _flag(fields, "all_collections"):
        raise ValueError("The scope needs either --collection NAME or --all-collections, and not both.")
    if not isinstance(profile := fields.get("data_profile"), str | None) or (
        profile is not None and not bare(profile)
    ):
        raise ValueError("data_profile must be a name.")
    tags = _names(fields, "tags")
    return Scope(
        masks, collections, tags, _flag(fields, "admin"), profile and bare(profile), _flag(fields, "thin")
    )


def _names(fields: Mapping[str, Any], name: str) -> tuple[str, ...]:
    given = fields.get(name, ())
    given = [given] if isinstance(given, str) else given
    if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
        raise ValueError(f'{name} must be a list of names, as in ["support"].')
    names = tuple(dict.fromkeys(filter(None, (bare(part) for each in given for part in each.split(",")))))
    if given and not names:  # an unset shell variable must not lift a limit
        raise ValueError(f"{name} has an empty name.")
    return names


def _flag(fields: Mapping[str, Any], name: str) -> bool:
    if not isinstance(value := fields.get(name, False), bool):
        raise ValueError(f"{name} must be true or false, without quotes.")
    return value
