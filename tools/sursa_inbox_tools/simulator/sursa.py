"""The simulated Sursa: an organization, its deliveries and its API, with failures on demand."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from .api import Api
from .faults import Faults
from .organization import Organization
from .responses import NO_RESPONSE, Response
from .sender import Send, Sender
from .transport import post


def utc_now() -> datetime:
    return datetime.now(UTC)


class Sursa(Organization):
    """Nothing runs in the background: queued events go out when `deliver` is called."""

    def __init__(
        self,
        now: Callable[[], datetime] = utc_now,
        send: Send = post,
        seed: int | None = None,
        org_id: int = 1,
    ) -> None:
        super().__init__(now, seed, org_id)
        self.requests: list[tuple[str, str]] = []
        self._sender = Sender(self, send)
        self._api = Api(self, self._sender)
        self._failures = Faults()
        self._lost_replies = Faults()

    def deliver(self) -> int:
        """Make every attempt that is due and count them. An endpoint already being served is passed over."""
        return self._sender.deliver()

    def next_attempt_at(self) -> datetime | None:
        return self._sender.next_attempt_at()

    def lose_answers(self, count: int = 1) -> None:
        """The next attempts reach the receiver, yet count as failed."""
        with self.lock:
            self._sender.answers_to_lose += count

    def api(self, method: str, target: str, headers: Mapping[str, str], body: bytes = b"") -> Response:
        with self.lock:
            self.requests.append((method, target))
            if failure := self._failures.take(target):
                return failure
            lost = self._lost_replies.take(target)
        response = self._api.handle(method, target, headers, body)
        return lost or response

    def fail(self, path_part: str, response: Response, *, after: int = 0, times: int = 1) -> None:
        """Let `after` matching requests through, then give `response` to `times` more, to no effect."""
        with self.lock:
            self._failures.plan(path_part, response, after, times)

    def recover(self) -> None:
        """Drop the failures that have yet to strike."""
        with self.lock:
            self._failures = Faults()

    def lose_reply(self, path_part: str, times: int = 1) -> None:
        """The next matching requests take effect, but the caller hears nothing."""
        with self.lock:
            self._lost_replies.plan(path_part, Response(NO_RESPONSE), 0, times)
