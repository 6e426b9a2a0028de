"""What one organization holds in Sursa: keys, endpoints, objects and events."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from datetime import datetime, timedelta
from itertools import count
from random import Random
from threading import RLock
from typing import Any

from .access import MANAGE_SCOPE, Key, Place
from .endpoints import Delivery, Endpoint
from .feed import Entry, Feed
from .responses import Json, timestamp
from .signing import new_secret

CARD_CHANGES: dict[str, Json] = {
    "card.created": {"status": "draft"},
    "card.published": {"status": "published"},
    "card.updated": {},
    "card.verified": {"verified": True},
    "card.archived": {"status": "archived"},
    "card.deleted": {},
}
# Only a start: the catalog also lists every type that was emitted.
KNOWN_TYPES = (
    *CARD_CHANGES,
    "announcement.read",
    "question.unanswered",
    "question.answered",
    "person.updated",
    "webhook.test",
)
NOBODY: frozenset[str] = frozenset()


class Organization:
    def __init__(self, now: Callable[[], datetime], seed: int | None, org_id: int) -> None:
        self.org_id = org_id
        self.now = now
        self.rng = Random(seed)
        self.lock = RLock()
        self.keys: dict[str, Key] = {}
        self.endpoints: dict[str, Endpoint] = {}
        self.objects: dict[tuple[str, str], Json] = {}
        self.events: list[Json] = []
        self.feed = Feed(now)
        self.event_types = set(KNOWN_TYPES)
        self.object_types = {name.partition(".")[0] for name in KNOWN_TYPES}
        # One count for the organization, so an endpoint with a narrow scope sees gaps.
        self.sequences = count(1)
        self.delivery_ids = count(1)
        self.cursor_generation = 0
        self.changed_at: dict[tuple[str, str], int] = {}  # each object's place in the order of changes
        self._changes = count(1)
        self._hidden_from_profiles: dict[tuple[str, str], frozenset[str]] = {}
        self._hidden_from_roles: dict[tuple[str, str], frozenset[str]] = {}
        self._deleted_versions: dict[tuple[str, str], int] = {}
        self.admin_key = self.issue_key("admin", [MANAGE_SCOPE])

        self.webhooks_enabled = True
        self.feed_order = "oldest"
        self.tie_order = "true"
        self.delivery_order = "oldest"
        self.deliveries_kept: timedelta | None = None
        self.test_events_in_feed = False
        self.test_event_type = "webhook.test"
        self.endpoint_events = False  # calls on an endpoint, its pausing and a 410 leave events in the feed
        self.id_only_data = False
        self.page_size = 200
        self.extra_feed_items: list[Any] = []
        self.listed_fields: frozenset[str] | None = None  # a list's items have only these and `id`
        self.lists_by_offset = False  # the last changed object comes first, so pages shift as objects change
        self.unlistable_types: set[str] = set()

    def issue_key(
        self,
        role: str = "reader",
        scopes: Iterable[str] = (),
        collections: Iterable[str] | None = None,
        data_profile: str | None = None,
    ) -> str:
        with self.lock:
            key = self._new_id("key")
            self.keys[key] = Key(role, frozenset(scopes), frozenset(collections or ()), data_profile)
            return key

    def revoke_key(self, key: str) -> None:
        with self.lock:
            self.keys.pop(key, None)

    def register(
        self,
        url: str,
        events: Iterable[str] = ("*",),
        collections: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
        role: str = "reader",
        data_profile: str | None = None,
        payload: str = "full",
        secret: str | None = None,
    ) -> Endpoint:
        with self.lock:
            endpoint = Endpoint(
                id=self._new_id("wh"),
                url=url,
                secret=secret or new_secret(self.rng),
                events=list(events),
                collections=None if collections is None else list(collections),
                tags=None if tags is None else list(tags),
                role=role,
                data_profile=data_profile,
                payload=payload,
            )
            self.endpoints[endpoint.id] = endpoint
            return endpoint

    def emit(
        self,
        type: str,
        object_id: str = "c1",
        *,
        object_type: str | None = None,
        data: Json | None = None,
        collection: str | None = "support",
        tags: Iterable[str] = (),
        created_at: datetime | str | None = None,
        deliver: bool = True,
        listed: bool = True,
        feed_delay: timedelta | None = None,
        changes: Json | None = None,
        **fields: Any,
    ) -> Json:
        """Change an object, record the event, and queue it for each endpoint that may see it.

        With `deliver=False` each delivery is exhausted already. With `listed=False` there is none at all,
        as for an event that is older than the endpoint. `changes` is for fields whose names may be any.
        """
        object_type = object_type or type.partition(".")[0]
        if isinstance(created_at, str):
            created_at = datetime.fromisoformat(created_at)
        with self.lock:
            moment = created_at or self.now()
            changes = {**(changes or {}), "collection": collection, "tags": list(tags), **fields}
            state = self._change(type, object_type, object_id, changes)
            shown = {"id": object_id} if self.id_only_data else state
            data = deepcopy({object_type: shown} if data is None else data)
            event = self.new_event(type, object_type, object_id, data, moment)
            place = self.place_of(object_type, object_id, state)
            audience = {each.id: each.wants(type, place) for each in self.endpoints.values()}
            lot = self.rng.getrandbits(48)
            appears_at = self.now() + feed_delay if feed_delay else None
            second = int(moment.timestamp())
            entry = Entry(event, next(self.sequences), second, lot, place, audience, appears_at)
            self.feed.add(entry)
            self.events.append(event)
            self.event_types.add(type)
            self.object_types.add(object_type)
            for endpoint in self.endpoints.values():
                if listed and audience[endpoint.id] and endpoint.status != "disabled":
                    self._add_delivery(endpoint, entry, "pending" if deliver else "exhausted")
            return event

    def change_quietly(self, type: str, object_type: str, object_id: str, fields: Json) -> None:
        """Change an object as an event of this type would, and record no event."""
        with self.lock:
            self._change(type, object_type, object_id, fields)
            self.object_types.add(object_type)

    def change_endpoint(
        self, endpoint: Endpoint, *, feed_delay: timedelta | None = None, **settings: Any
    ) -> Json:
        """An administrator changes the endpoint's `status` or scope, which leaves an event in the feed."""
        with self.lock:
            for name, value in settings.items():
                getattr(endpoint, name)  # a mistyped name must not pass
                setattr(endpoint, name, value)
            kind = "webhook.disabled" if settings.get("status") == "disabled" else "webhook.updated"
            data = {"webhook": {"id": endpoint.id}}
            return self.emit(kind, endpoint.id, data=data, collection=None, feed_delay=feed_delay)

    def note_about(self, endpoint: Endpoint, what: str) -> None:
        """The guides leave open whether this leaves an event."""
        if self.endpoint_events:
            self.emit(f"webhook.{what}", endpoint.id, data={"webhook": {"id": endpoint.id}}, collection=None)

    def hide(self, data_profile: str, object_type: str, object_id: str) -> None:
        self._set_hidden(self._hidden_from_profiles, data_profile, (object_type, object_id), True)

    def show(self, data_profile: str, object_type: str, object_id: str) -> None:
        self._set_hidden(self._hidden_from_profiles, data_profile, (object_type, object_id), False)

    def hide_from_role(self, role: str, object_type: str, object_id: str) -> None:
        self._set_hidden(self._hidden_from_roles, role, (object_type, object_id), True)

    def show_to_role(self, role: str, object_type: str, object_id: str) -> None:
        self._set_hidden(self._hidden_from_roles, role, (object_type, object_id), False)

    def expire_cursors(self) -> None:
        """Refuse every cursor that was handed out so far."""
        with self.lock:
            self.cursor_generation += 1

    def could_receive(self, endpoint: Endpoint, event: Json) -> bool:
        """Whether the event was in scope when it happened. A younger endpoint is judged as it is now."""
        with self.lock:
            entry = self.feed.by_id[event["id"]]
            return entry.audience.get(endpoint.id, endpoint.wants(entry.event["type"], entry.place))

    def redeliver(self, endpoint: Endpoint, event_id: str) -> None:
        """Queue an event again, behind the deliveries that already wait."""
        with self.lock:
            entry = self.feed.by_id[event_id]
            if not self.could_receive(endpoint, entry.event):
                raise ValueError(f"{event_id} is outside the endpoint's scope. Check with could_receive().")
            if earlier := next((d for d in reversed(endpoint.deliveries) if d.event_id == event_id), None):
                endpoint.requeue(earlier, self.now())
            else:
                self._add_delivery(endpoint, entry, "pending")

    def resume(self, endpoint: Endpoint) -> None:
        with self.lock:
            endpoint.resume(self.now())

    def place_of(self, object_type: str, object_id: str, state: Json) -> Place:
        return Place(
            object_type,
            state.get("collection"),
            tuple(state.get("tags") or ()),
            self._hidden_from_profiles.get((object_type, object_id), NOBODY),
            self._hidden_from_roles.get((object_type, object_id), NOBODY),
        )

    def new_event(self, type: str, object_type: str, object_id: str, data: Json, moment: datetime) -> Json:
        return {
            "id": self._new_id("evt"),
            "type": type,
            "created_at": timestamp(moment),
            "org_id": self.org_id,
            "api_version": "1.60.0",
            "object": {"type": object_type, "id": object_id},
            "data": data,
        }

    def _change(self, event_type: str, object_type: str, object_id: str, changes: Json) -> Json:
        name = (object_type, object_id)
        if name not in self.objects:
            self.objects[name] = {
                "id": object_id,
                "title": f"{object_type.capitalize()} {object_id}",
                "version": self._deleted_versions.pop(name, 0),
                **({"status": "published", "verified": False} if object_type == "card" else {}),
            }
        state, self.changed_at[name] = self.objects[name], next(self._changes)
        state["version"] = state.get("version", 0) + 1
        state.update(CARD_CHANGES.get(event_type, {}) | changes)
        if event_type.endswith(".deleted"):
            self._deleted_versions[name] = self.objects.pop(name)["version"]
        return state

    def _set_hidden(
        self, rules: dict[tuple[str, str], frozenset[str]], audience: str, name: tuple[str, str], hidden: bool
    ) -> None:
        with self.lock:
            before = rules.get(name, NOBODY)
            rules[name] = before | {audience} if hidden else before - {audience}

    def _add_delivery(self, endpoint: Endpoint, entry: Entry, status: str) -> None:
        now = self.now()
        # The list stays sorted even if the clock is set back, as the demo does.
        created_at = max(now, endpoint.deliveries[-1].created_at) if endpoint.deliveries else now
        delivery = Delivery(
            next(self.delivery_ids), entry.event["id"], entry.sequence, created_at, now, status
        )
        endpoint.deliveries.append(delivery)
        if status == "pending":
            endpoint.line.append(delivery)

    def _new_id(self, prefix: str) -> str:
        return f"{prefix}_{self.rng.getrandbits(128):032x}"
