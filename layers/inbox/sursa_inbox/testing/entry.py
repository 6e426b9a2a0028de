"""An event or a timer of a test, and what has become of it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from sursa_inbox.model.events.event import Event
from sursa_inbox.model.events.order import Order, OrderKey
from sursa_inbox.model.events.stored_event import StoredEvent
from sursa_inbox.model.lanes.attempts import Attempts


@dataclass(eq=False)
class Entry:
    event: Event
    row: StoredEvent
    outcome: str = "waiting"
    order: Order | None = None
    errors: list[BaseException] = field(default_factory=list)
    rank: int = 0  # by arrival
    ran_at: datetime | None = None
    steps: dict[str, str] = field(default_factory=dict)
    timers: dict[str, "Entry"] = field(default_factory=dict)

    @property
    def order_key(self) -> OrderKey:
        return self.row.order_key


class Item(NamedTuple):
    """An entry that can run."""

    entry: Entry
    order: Order
    attempts: Attempts
