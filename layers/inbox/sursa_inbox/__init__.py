"""What a consumer's author imports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sursa_inbox.consumer_secrets import secret
    from sursa_inbox.consuming.consumer import Consumer
    from sursa_inbox.consuming.context import Context
    from sursa_inbox.consuming.mirror import Mirror
    from sursa_inbox.errors import GiveUp, RetryLater
    from sursa_inbox.rules.event import Event

__all__ = ["Consumer", "Context", "Event", "GiveUp", "Mirror", "RetryLater", "secret"]

# Imported on first use: the receiver needs none of them, and pydantic would add a third to its cold start.
_HOMES = {
    "Consumer": "consuming.consumer",
    "Context": "consuming.context",
    "Event": "rules.event",
    "GiveUp": "errors",
    "Mirror": "consuming.mirror",
    "RetryLater": "errors",
    "secret": "consumer_secrets",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
