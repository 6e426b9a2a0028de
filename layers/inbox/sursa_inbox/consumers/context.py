"""What a handler is told beside the event."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from sursa_inbox.errors import ConsumerError
from sursa_inbox.model.events.order import Order
from sursa_inbox.model.events.stored_event import Source

if TYPE_CHECKING:
    from sursa_inbox.consumers.steps import Steps

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Context:
    order: Order
    """`next`; `late` if a newer event was handled first; `unsure` if nothing can tell."""
    source: Source
    """`delivery`, or `feed` if the reconciler recovered the event. For a mirror also `sync`."""
    attempt: int
    """1 on the first try."""
    replay: str | None
    """The id of the replay that asked for this run."""
    idempotency_key: str
    """The same for this consumer and event in every run. With late="skip", a replay or a tie's correction has
    its own, since it is there to apply the state again."""
    body: bytes = field(default=b"", repr=False)
    """The event's bytes as they are stored."""
    _read: Callable[[], dict[str, Any] | None] | None = field(default=None, repr=False, compare=False)
    _steps: "Steps | None" = field(default=None, repr=False, compare=False)

    def current(self) -> dict[str, Any] | None:
        """The event's object as it is now, read with the reader key. None if it is gone or out of scope."""
        assert self._read is not None
        return self._read()

    def step(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run the function, unless an earlier attempt has. Its result is stored, and returned, as JSON has it.

        Await this if the function is async.
        """
        if self._steps is None:
            raise ConsumerError(
                "A batch handler cannot have steps, since a retry may get other events. Use an `on` handler."
            )
        result: T = self._steps.run(name, function, args, kwargs)
        return result
