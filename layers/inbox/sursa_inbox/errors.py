"""The inbox's exceptions. Each message names the fix, and none quotes a secret or a body."""

from datetime import timedelta

LONGEST_WAIT = timedelta(days=30)


class InboxError(Exception):
    """The root of every error that the inbox raises."""


class ConsumerError(InboxError):
    """A mistake in how a consumer is declared."""


class SecretError(InboxError):
    """A secret is missing, or is not of the right form."""


class RetryLater(InboxError):
    """Raise in a handler to run again after `seconds`, without using an attempt."""

    def __init__(self, seconds: float | timedelta) -> None:
        self.seconds = seconds.total_seconds() if isinstance(seconds, timedelta) else float(seconds)
        if not 0 <= self.seconds <= LONGEST_WAIT.total_seconds():
            raise ConsumerError(f"RetryLater takes a wait of 0 seconds to {LONGEST_WAIT.days} days.")
        super().__init__(self.seconds)


class GiveUp(InboxError):
    """Raise in a handler to park its lane at once, until an operator retries or skips the event."""

    def __init__(self, reason: str) -> None:
        self.reason = str(reason)
        super().__init__(self.reason)
