"""What a consumer's author imports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sursa_inbox import forward, http
    from sursa_inbox.consumers.batch import Batch
    from sursa_inbox.consumers.consumer import Consumer
    from sursa_inbox.consumers.context import Context
    from sursa_inbox.consumers.mirror import Mirror
    from sursa_inbox.consumers.secrets import secret
    from sursa_inbox.errors import GiveUp, RetryLater
    from sursa_inbox.model.events.event import Event

__all__ = [
    "Batch",
    "Consumer",
    "Context",
    "Event",
    "GiveUp",
    "Mirror",
    "RetryLater",
    "forward",
    "http",
    "secret",
]

# Imported on first use: the receiver needs none of them, and pydantic would add a third to its cold start.
_HOMES = {
    "Batch": "consumers.batch",
    "Consumer": "consumers.consumer",
    "Context": "consumers.context",
    "Event": "model.events.event",
    "GiveUp": "errors",
    "Mirror": "consumers.mirror",
    "RetryLater": "errors",
    "secret": "consumers.secrets",
}


def __getattr__(name: str) -> Any:
    if name in ("forward", "http"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
