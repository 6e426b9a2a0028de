"""Reading a body far enough to file it. Only `id`, `type` and `created_at` are required."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sursa_inbox.model.keys import key, object_key

CLOCK_TOLERANCE = timedelta(minutes=5)
LARGEST_SEQUENCE = 10**38  # DynamoDB's numbers end here


@dataclass(frozen=True)
class Envelope:
    id: str
    type: str
    created_at: datetime
    sequence: int | None
    object: tuple[str, str] | None
    test: bool

    @property
    def partition(self) -> str:
        return object_key(*self.object) if self.object else f"alone#{key(self.id)}"


@dataclass(frozen=True)
class Unreadable:
    reason: str
    id: str | None = None
    object: tuple[str, str] | None = None


def read_body(body: bytes, now: datetime) -> Envelope | Unreadable:
    try:
        fields = json.loads(body, object_hook=_envelope_fields)
    except (ValueError, RecursionError):
        return Unreadable("the body cannot be read as JSON")
    return read_fields(fields, now)


def read_fields(fields: Any, now: datetime | None = None) -> Envelope | Unreadable:
    if not isinstance(fields, dict):
        return Unreadable("the body is not a JSON object")
    event_id, subject = _name(fields.get("id")), _object(fields.get("object"))
    if event_id is None:
        return Unreadable("the event has no id", None, subject)
    if not isinstance(event_type := fields.get("type"), str) or not event_type:
        return Unreadable("the event has no type", event_id, subject)
    if (created_at := _time(fields.get("created_at"))) is None:
        return Unreadable("created_at is not an ISO 8601 time", event_id, subject)
    if now and created_at - now > CLOCK_TOLERANCE:
        # It would move the position ahead of every real event, and make them all late.
        return Unreadable("created_at is more than 5 minutes in the future", event_id, subject)
    sequence = _whole_number(fields.get("sequence"))
    return Envelope(event_id, event_type, created_at, sequence, subject, fields.get("test") is True)


def read_version(body: bytes, object_type: str) -> int | None:
    """The object's `version` in the event's data."""
    if b'"version"' not in body:
        return None
    try:
        data = (json.loads(body, object_hook=_version_fields) or {}).get("data") or {}
        version = (data.get(object_type) or data).get("version")
    except (ValueError, RecursionError, AttributeError):
        return None
    return _whole_number(version)


def _whole_number(value: Any) -> int | None:
    """Also as 1.0 or "1"."""
    if type(value) is str and (digits := re.fullmatch(r"\s*(-?[0-9]{1,38})(\.0*)?\s*", value)):
        value = int(digits[1])
    elif type(value) is float and value.is_integer():
        value = int(value)
    return value if type(value) is int and abs(value) < LARGEST_SEQUENCE else None


def _version_fields(fields: dict[str, Any]) -> dict[str, Any] | None:
    """Drops all that leads to no version, to save memory."""
    return {name: each for name, each in fields.items() if name == "version" or type(each) is dict} or None


def _envelope_fields(fields: dict[str, Any]) -> dict[str, Any] | None:
    """Drop `data` while parsing: as dictionaries, a 5 MB body can take twenty times that."""
    names = ("id", "type", "created_at", "sequence", "object", "test")
    return {name: fields[name] for name in names if name in fields} or None


def _name(value: Any) -> str | None:
    return str(value) if type(value) in (str, int, float) and value != "" else None


def _object(value: Any) -> tuple[str, str] | None:
    if not isinstance(value, dict) or (object_id := _name(value.get("id"))) is None:
        return None
    return _name(value.get("type")) or "", object_id


def _time(value: Any) -> datetime | None:
    try:
        moment = datetime.fromisoformat(value.upper())
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (AttributeError, ValueError, OverflowError):
        return None
