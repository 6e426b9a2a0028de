"""Bodies in JSON Lines: writing them into an export, and reading them back byte for byte."""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sursa_inbox.errors import InboxError
from sursa_inbox.model.events.envelope import Unreadable, read_fields

# Between two events: also the marks of an array, and the byte order mark of a file that was joined on.
GAP = re.compile(r"[\s\ufeff\[\],]*")
EXPECTED = "Give an event's body, the output of `show --json`, or that of `events --json --bodies`."


@dataclass(frozen=True)
class Contents:
    bodies: list[bytes]
    bodiless: list[str]  # the ids of those that were exported without one: erased, withheld or lost


def body_fields(body: bytes | None) -> dict[str, str | None]:
    try:
        return {"body": None if body is None else body.decode()}
    except UnicodeDecodeError as error:
        return {
            "body": error.object.decode(errors="backslashreplace"),
            "body_base64": base64.b64encode(error.object).decode(),
        }


def read(content: bytes) -> Contents:
    """Bodies and exported events, one after another or in an array, on one line each or indented."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise InboxError("The file is not UTF-8 text. Save it as UTF-8.") from None
    contents = Contents([], [])
    for start, end, fields in _values(text):
        try:
            if not (isinstance(fields, dict) and {"received_at", "consumers"} <= fields.keys()):
                if isinstance(envelope := read_fields(fields), Unreadable):
                    raise ValueError(envelope.reason)
                is_whole_file = not (
                    contents.bodies or contents.bodiless or text[:start].strip() or text[end:].strip()
                )
                contents.bodies.append((text if is_whole_file else text[start:end]).encode())
            elif (body := _exported_body(fields)) is None:
                contents.bodiless.append(str(fields.get("id")))
            else:
                contents.bodies.append(body)
        except ValueError as error:
            line = text.count("\n", 0, start) + 1
            raise InboxError(f"Line {line} cannot be sent: {error}. {EXPECTED}") from None
    if not contents.bodies:
        why = "its events were erased or withheld" if contents.bodiless else "it is empty"
        raise InboxError(f"The file has no body to send: {why}. {EXPECTED}")
    return contents


def _values(text: str) -> Iterator[tuple[int, int, Any]]:
    decoder, end = json.JSONDecoder(), 0
    while (gap := GAP.match(text, end)) and (start := gap.end()) < len(text):
        try:
            fields, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InboxError(f"The file cannot be read as JSON: {error}. {EXPECTED}") from None
        yield start, end, fields


def _exported_body(fields: dict[str, Any]) -> bytes | None:
    match fields:
        case {"body_base64": str(encoded)}:
            return base64.b64decode(encoded, validate=True)
        case {"body": str(text)}:
            return text.encode()
        case {"body": None}:
            return None
        case {"body": _}:
            raise ValueError("its `body` is not a JSON string")
    raise ValueError("it was listed without --bodies")
