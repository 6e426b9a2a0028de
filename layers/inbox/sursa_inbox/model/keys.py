"""Keys. Whatever text an event holds, its keys are short and plain ASCII: safe for DynamoDB, SQS and logs."""

from datetime import UTC, datetime
from hashlib import sha256
from urllib.parse import quote, unquote

LONGEST = 200


def digest(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def key(text: str) -> str:
    """`text` itself if it is an ordinary id; else percent-encoded, and cut short with its hash if long."""
    quoted = quote(text, safe="", errors="surrogatepass")
    return quoted if len(quoted) <= LONGEST else f"{quoted[:100]}+{digest(text)}"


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
