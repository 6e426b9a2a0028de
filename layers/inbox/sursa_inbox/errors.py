"""The inbox's exceptions. Each message names the fix, and none quotes a secret or a body."""

from datetime import timedelta

from sursa_inbox.spans import Span, read_seconds

LONGEST_WAIT = timedelta(days=30)


class InboxError(Exception):
    """The root of every error that the inbox raises."""


class ConsumerError(InboxError):
    """A mistake in how a consumer is declared."""


class SecretError(InboxError):
    """A secret is missing, or is not of the right form."""


class RetryLater(InboxError):
    """Raise in a handler to run again after `seconds`, without using an attempt.

    With `whole_consumer`, as for a 429, all the consumer's other events wait too.
    """

    def __init__(self, seconds: Span, *, whole_consumer: bool = False) -> None:
        try:
            self.seconds = read_seconds(seconds)
        except ValueError as error:
            raise ConsumerError(f"RetryLater cannot read its wait. {error}") from None
        if not isinstance(whole_consumer, bool):
            raise ConsumerError("RetryLater takes whole_consumer=True or False, without quotes.")
        self.whole_consumer = whole_consumer
        if not 0 <= self.seconds <= LONGEST_WAIT.total_seconds():
            raise ConsumerError(f"RetryLater takes a wait of 0 seconds to {LONGEST_WAIT.days} days.")
        super().__init__(self.seconds)


class GiveUp(InboxError):
    """Raise in a handler to park its lane at once, until an operator retries or skips the event."""

    def __init__(self, reason: str) -> None:
        self.reason = str(reason)
        super().__init__(self.reason)


class ForwardError(InboxError):
    """The destination of a `forward` handler did not take the event."""


class SursaError(InboxError):
    """A call to Sursa's API failed."""


class SursaUnavailable(SursaError):
    """The same call may work later."""

    def __init__(self, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class SursaRefused(SursaError):
    """The same call will fail again. `code` is None unless the answer was in Sursa's error format."""

    def __init__(self, message: str, status: int | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    @property
    def not_found(self) -> bool:
        return self.status == 404 and self.code is not None


class AssumptionError(SursaError):
    """A reply does not have the shape that the inbox assumes."""


class Busy(InboxError):
    """Another run holds the lease."""
