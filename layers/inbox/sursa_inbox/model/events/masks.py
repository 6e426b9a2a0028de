"""Event type masks, as Sursa writes them: `card.updated`, `card.*`, `*`."""

import re
from collections.abc import Iterable

_WORD = r"[a-z0-9_-]+"
_MASK = re.compile(rf"\*|{_WORD}(\.{_WORD})*\.({_WORD}|\*)")
# The events after which an object may well be gone, by the last word of their type.
REMOVALS = frozenset({"archived", "deleted", "removed", "unpublished", "moved", "restricted", "expired"})


def read_mask(text: str) -> str:
    mask = text.strip().lower()
    if not _MASK.fullmatch(mask):
        raise ValueError(
            f'{text!r} is not a mask. Write one type ("card.updated"), one area ("card.*") or "*" for all.'
        )
    return mask


def covers(mask: str, other: str) -> bool:
    """Whether `mask` takes the event type `other`, or all that the mask `other` takes."""
    other = other.lower()
    return other.startswith(mask[:-1]) if mask.endswith("*") else other == mask


def any_covers(masks: Iterable[str], event_type: str) -> bool:
    return any(covers(mask, event_type) for mask in masks)


def is_removal(event_type: str) -> bool:
    return event_type.rpartition(".")[2].lower() in REMOVALS


def best_mask(masks: Iterable[str], event_type: str) -> str | None:
    """The most specific of the masks that take this type."""
    matching = (mask for mask in masks if covers(mask, event_type))
    return max(matching, key=lambda mask: (not mask.endswith("*"), len(mask)), default=None)
