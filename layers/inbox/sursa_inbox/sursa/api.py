"""The calls that the inbox makes: those with the admin key, and those with the reader key."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from sursa_inbox.errors import SursaRefused
from sursa_inbox.model.endpoint.connection import Endpoint
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.recovery.paging import Trail
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.client import Client

FEED = "/v1/webhook-events"
PAGE_SIZE = 200


class Admin:
    def __init__(self, url: str, key: str) -> None:
        self._client = Client(url, key, "admin")

    def feed(self, since: datetime, cursor: str | None, limit: int = PAGE_SIZE) -> replies.Page:
        start = f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        body = self._client.get(FEED, created_since=start, limit=limit, cursor=cursor)
        return replies.page(body, cursor)

    def event(self, event_id: str) -> dict[str, Any] | None:
        """None if the feed does not have it."""
        try:
            return replies.feed_event(self._client.get(f"{FEED}/{replies.segment(event_id)}"))
        except SursaRefused as refusal:
            if refusal.not_found:
                return None
            raise

    def catalog(self) -> list[str]:
        return [replies.catalog_type(item) for item in _listed(self._client, "/v1/webhooks/catalog")]

    def endpoints(self) -> list[Endpoint]:
        return [replies.listed_endpoint(item) for item in _listed(self._client, "/v1/webhooks")]

    def endpoint(self, endpoint_id: str) -> Endpoint:
        return replies.endpoint(self._client.get(_path(endpoint_id)))

    def deliveries(self, endpoint_id: str, cursor: str | None = None) -> Iterator[replies.Page]:
        """Pages of `replies.Delivery`, each read when it is asked for."""
        for page in _pages(self._client, f"{_path(endpoint_id)}/deliveries", PAGE_SIZE, cursor):
            yield replies.Page([replies.delivery(item) for item in page.items], page.next_cursor)

    def redeliver(self, endpoint_id: str, delivery_id: str) -> None:
        path = f"{_path(endpoint_id)}/deliveries/{replies.segment(delivery_id)}/redeliver"
        self._client.call("POST", path, idempotency_key=uuid4().hex)

    def register(self, url: str, description: str, scope: Scope, idempotency_key: str) -> tuple[str, str]:
        """The new endpoint's id and secret."""
        request = replies.registration(url, description, scope)
        return replies.registered(
            self._client.call("POST", "/v1/webhooks", body=request, idempotency_key=idempotency_key)
        )

    def remove(self, endpoint_id: str) -> None:
        self._client.call("DELETE", _path(endpoint_id))

    def send_test(self, endpoint_id: str) -> int | None:
        """What the receiver answered."""
        return replies.test_status(
            self._client.call("POST", f"{_path(endpoint_id)}/test", idempotency_key=uuid4().hex)
        )

    def resume(self, endpoint_id: str) -> None:
        self._client.call("POST", f"{_path(endpoint_id)}/resume", idempotency_key=uuid4().hex)

    def rotate(self, endpoint_id: str, overlap_hours: int, idempotency_key: str) -> str:
        path = f"{_path(endpoint_id)}/rotate-secret"
        return replies.secret(
            self._client.call(
                "POST", path, body={"overlap_hours": overlap_hours}, idempotency_key=idempotency_key
            )
        )


class Reader:
    def __init__(self, url: str, key: str, paths: Mapping[str, str], *, short_timeouts: bool = False) -> None:
        self._client = (
            Client(url, key, "reader", tries=1, seconds=8) if short_timeouts else Client(url, key, "reader")
        )
        self._paths = paths

    def path(self, object_type: str) -> str:
        return replies.objects_path(object_type, self._paths)

    def read(self, object_type: str, object_id: str) -> dict[str, Any]:
        return replies.one_object(self._client.get(f"{self.path(object_type)}/{replies.segment(object_id)}"))

    def has_path(self, object_type: str) -> bool:
        """Whether the type is listed under its path, and the first object listed can be read there."""
        try:
            if (first := next(_listed(self._client, self.path(object_type), 1), None)) is not None:
                self.read(object_type, replies.object_id(first))
        except SursaRefused:
            return False
        return True

    def page(self, object_type: str, cursor: str | None) -> replies.Page:
        return replies.page(self._client.get(self.path(object_type), limit=PAGE_SIZE, cursor=cursor), cursor)

    def list(self, object_type: str) -> Iterator[Any]:
        return _listed(self._client, self.path(object_type), PAGE_SIZE)


def _path(endpoint_id: str) -> str:
    return f"/v1/webhooks/{replies.segment(endpoint_id)}"


def _listed(client: Client, path: str, limit: int | None = None) -> Iterator[Any]:
    return (item for page in _pages(client, path, limit) for item in page.items)


def _pages(client: Client, path: str, limit: int | None, cursor: str | None = None) -> Iterator[replies.Page]:
    trail = Trail()
    while True:
        page = replies.page(client.get(path, limit=limit, cursor=cursor), cursor)
        trail = replies.followed(trail, page)
        yield page
        if (cursor := page.next_cursor) is None:
            return
