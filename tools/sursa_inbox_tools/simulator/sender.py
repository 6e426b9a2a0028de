"""Makes delivery attempts. The lock is never held during one, as the receiver may call the API."""

from collections.abc import Callable
from datetime import datetime

from .endpoints import Endpoint
from .feed import Entry
from .organization import Organization
from .responses import NO_RESPONSE, Json, Response, encode
from .signing import sign
from .transport import NotLoopback

Send = Callable[[str, dict[str, str], bytes], Response]


class Sender:
    def __init__(self, org: Organization, send: Send) -> None:
        self.answers_to_lose = 0
        self._org = org
        self._send = send
        self._being_served: set[str] = set()

    def deliver(self) -> int:
        with self._org.lock:
            endpoints = list(self._org.endpoints.values())
        return sum(self._serve(endpoint) for endpoint in endpoints)

    def next_attempt_at(self) -> datetime | None:
        with self._org.lock:
            heads = [endpoint.next_delivery() for endpoint in self._org.endpoints.values()]
            return min((head.due_at for head in heads if head), default=None)

    def send_test(self, endpoint: Endpoint) -> Response:
        """A test bypasses the queue and is tried once. The guides leave open whether the feed lists it."""
        org = self._org
        with org.lock:
            data = {"webhook": {"id": endpoint.id}}
            event = org.new_event(org.test_event_type, "webhook", endpoint.id, data, org.now())
            sequence = next(org.sequences)
            if org.test_events_in_feed or org.endpoint_events:
                place = org.place_of("webhook", endpoint.id, {})
                org.feed.add(Entry(event, sequence, int(org.now().timestamp()), sequence, place, {}))
            body = endpoint.body_for(event, sequence, test=True)
            request = self._signed(endpoint, body, next(org.delivery_ids), attempt=1)
        return self._post(*request)

    def _serve(self, endpoint: Endpoint) -> int:
        with self._org.lock:
            if endpoint.id in self._being_served:
                return 0
            self._being_served.add(endpoint.id)
        try:
            attempts = 0
            while self._attempt(endpoint):
                attempts += 1
            return attempts
        finally:
            with self._org.lock:
                self._being_served.remove(endpoint.id)

    def _attempt(self, endpoint: Endpoint) -> bool:
        org = self._org
        with org.lock:
            delivery = endpoint.next_delivery()
            if delivery is None or delivery.due_at > org.now() or endpoint.id not in org.endpoints:
                return False
            body = endpoint.body_for(org.feed.by_id[delivery.event_id].event, delivery.sequence)
            request = self._signed(endpoint, body, delivery.id, delivery.attempts + 1)
        response = self._post(*request)
        with org.lock:
            if self.answers_to_lose:
                self.answers_to_lose -= 1
                response = Response(NO_RESPONSE)
            before = endpoint.status
            endpoint.settle(response, org.now(), org.rng)
            if endpoint.status != before:
                org.note_about(endpoint, endpoint.status)
        return True

    def _signed(
        self, endpoint: Endpoint, event: Json, delivery_id: int, attempt: int
    ) -> tuple[str, dict[str, str], bytes]:
        now, body = self._org.now(), encode(event)
        headers = {
            "content-type": "application/json",
            **sign(endpoint.valid_secrets(now), event["id"], int(now.timestamp()), body),
            "x-kb-event-id": event["id"],
            "x-kb-event": event["type"],
            "x-kb-delivery": str(delivery_id),
            "x-kb-attempt": str(attempt),
            "x-kb-sequence": str(event["sequence"]),
        }
        return endpoint.url, headers, body

    def _post(self, url: str, headers: dict[str, str], body: bytes) -> Response:
        try:
            return self._send(url, headers, body)
        except NotLoopback:
            # One refused address must not stop the other endpoints' deliveries.
            return Response(NO_RESPONSE)
