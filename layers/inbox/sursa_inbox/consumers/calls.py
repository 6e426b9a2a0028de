"""What the processor and the user's code say to each other."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Protocol

from sursa_inbox.consumers.context import Context
from sursa_inbox.model.keys import digest, object_key
from sursa_inbox.model.lane import Late
from sursa_inbox.model.masks import best_mask


@dataclass(frozen=True)
class Spec:
    """A consumer without its code."""

    name: str
    late: Late
    masks: tuple[str, ...]
    timeout: float
    retry_for: timedelta
    mirrors: str | None = None  # a mirror's object type

    def takes(self, event_type: str, partition: str) -> bool:
        if self.mirrors:
            return partition.startswith(object_key(self.mirrors, ""))
        return best_mask(self.masks, event_type) is not None


@dataclass(frozen=True)
class Failed:
    cause: str  # safe to log
    message: str  # may quote the event or a secret
    timed_out: bool = False


@dataclass(frozen=True)
class Catalog:
    specs: dict[str, Spec] = field(default_factory=dict)
    broken: dict[str, Failed] = field(default_factory=dict)  # the modules that failed to import

    def printable(self) -> "Catalog":
        """Without the import errors' messages, which may quote a secret."""
        return Catalog(self.specs, {name: Failed(each.cause, "") for name, each in self.broken.items()})

    @property
    def fingerprint(self) -> str:
        return digest(repr(sorted((name, spec.masks) for name, spec in self.specs.items())))[:16]


@dataclass(frozen=True)
class Call:
    consumer: str
    body: bytes = field(repr=False)
    sequence: int | None
    context: Context
    timeout: float


@dataclass(frozen=True)
class Done:
    pass


@dataclass(frozen=True)
class Later:
    seconds: float


@dataclass(frozen=True)
class GaveUp:
    reason: str


Reply = Done | Failed | Later | GaveUp


@dataclass(frozen=True)
class ReadRequest:
    """A handler has called `context.current()`. The processor answers, and counts what is gone."""

    object_type: str
    object_id: str


ReadResult = dict[str, Any] | Failed | Later | GaveUp | None
ReadObject = Callable[[ReadRequest], ReadResult]


class Handlers(Protocol):
    def catalog(self) -> Catalog:
        """Load the consumers if need be."""

    def call(self, call: Call, ask: ReadObject) -> Reply:
        """Run one handler. When this returns, it is no longer running."""
