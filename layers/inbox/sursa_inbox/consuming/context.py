"""What a handler is told beside the event."""

from dataclasses import dataclass

from sursa_inbox.rules.order import Order
from sursa_inbox.rules.record import Source


@dataclass(frozen=True, kw_only=True)
class Context:
    order: Order
    """`next`; `late` if a newer event was handled first; `unsure` if nothing can tell."""
    source: Source
    """`delivery`, or `feed` if the reconciler recovered the event."""
    attempt: int
    """1 on the first try."""
    replay: str | None
    """The id of the replay that asked for this run."""
    idempotency_key: str
    """The same for this consumer and event, across retries and replays."""
