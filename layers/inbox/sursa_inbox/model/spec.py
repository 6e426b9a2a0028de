"""A consumer without its code."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from sursa_inbox.model.keys import object_key
from sursa_inbox.model.masks import best_mask

Late = Literal["skip", "deliver"]

LONGEST_PROMPT_TIMEOUT = 90
DEFAULT_CONCURRENCY = 5
MOST_CONSUMERS = 50  # an event's row holds a result for each, and every event is read with the list of them


@dataclass(frozen=True)
class Spec:
    name: str
    late: Late
    masks: tuple[str, ...]
    timeout: float
    retry_for: timedelta
    mirrors: str | None = None  # a mirror's object type
    module: str = ""  # whose import declares it

    @property
    def may_be_prompt(self) -> bool:
        """Whether the object pass may call it. Otherwise all its calls are made by its own pass."""
        return self.timeout <= LONGEST_PROMPT_TIMEOUT

    def takes(self, event_type: str, partition: str) -> bool:
        if self.mirrors:
            return partition.startswith(object_key(self.mirrors, ""))
        return best_mask(self.masks, event_type) is not None
