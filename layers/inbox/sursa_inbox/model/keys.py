"""Keys. Whatever text an event holds, its keys are short and plain ASCII: safe for DynamoDB, SQS and logs."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from urllib.parse import quote, unquote

LONGEST = 200


class ShortenedKey(str):
    """Stands for a long id, of which only the key is known. No text from an event is ever one."""


def digest(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def key(text: str) -> str:
    """`text` itself if it is an ordinary id; else percent-encoded, and cut short with its hash if long."""
    if isinstance(text, ShortenedKey):
        return str(text)
    quoted = quote(text, safe="", errors="surrogatepass")
    return quoted if len(quoted) <= LONGEST else f"{quoted[:100]}+{digest(text)}"


def from_printed(text: str) -> str:
    """The id whose key is exactly `text`. Any other text, such as `100%`, is the id itself."""
    if re.fullmatch(r"[\w.~%-]{100}\+[0-9a-f]{64}", text, re.ASCII):
        return ShortenedKey(text)
    with suppress(UnicodeError):
        if key(decoded := unquote(text, errors="surrogatepass")) == text:
            return decoded
    return text


def object_key(object_type: str, object_id: str) -> str:
    return f"object#{key(object_type)}:{key(object_id)}"


def object_of(partition: str) -> tuple[str, str] | None:
    """The type and id, unless there is no object or its key was cut short."""
    if not partition.startswith("object#") or "+" in partition:
        return None
    object_type, _, object_id = partition.removeprefix("object#").partition(":")
    return unquote(object_type, errors="surrogatepass"), unquote(object_id, errors="surrogatepass")


def object_name(partition: str) -> str:
    """`type:id` for people, or `-` for the partition of an event that has no object."""
    return partition.removeprefix("object#") if partition.startswith("object#") else "-"


def stamp(moment: datetime) -> str:
    """Fixed-width UTC, so that text order is time order."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
