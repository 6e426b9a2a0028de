"""Events whose text compresses as real text does: sentences from Python's manual, with ids among them."""

import json
import random
import re
from functools import cache
from pydoc_data.topics import topics
from typing import Any
from uuid import UUID

SENTENCES_TO_A_LINK = 4


def card_event(world: Any, card: int, size: int) -> dict[str, Any]:
    """A `card.updated` of `size` bytes."""
    rng = world.sursa.rng
    card_id = str(_uuid(random.Random(card)))
    event: dict[str, Any] = world.event(object_id=card_id, gap=0, title=rng.choice(_sentences())[:40])
    room = size - len(json.dumps(event)) - len(', "body": ""')
    event["data"]["card"]["body"] = prose(rng, room)  # the feed's copy shares `data`
    assert len(json.dumps(event)) == size
    return event


def prose(rng: random.Random, length: int) -> str:
    parts, room = [], length
    while room > 0:
        linked = rng.randrange(SENTENCES_TO_A_LINK) == 0
        parts.append(rng.choice(_sentences()) + (f" See /cards/{_uuid(rng)}. " if linked else " "))
        room -= len(parts[-1])
    return "".join(parts)[:length]


@cache
def _sentences() -> list[str]:
    text = " ".join(" ".join(topics.values()).replace('"', "").split())
    return sorted(
        {
            each
            for each in re.split(r"(?<=\.) ", text)
            if re.fullmatch(r"[A-Z][-A-Za-z0-9 ,;:()]{30,}\.", each)
        }
    )


def _uuid(rng: random.Random) -> UUID:
    return UUID(int=rng.getrandbits(128), version=4)
