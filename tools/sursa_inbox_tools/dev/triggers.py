"""Makes the events that `sursa-inbox trigger` sends, in the simulated Sursa, so that its objects agree."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from sursa_inbox import clock
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.recovery.window import LEFT_TO_DELIVERIES
from sursa_inbox.sursa import replies
from sursa_inbox_tools.simulator import Sursa

# More than SEQUENCE_REACH, within which its higher sequence would make a late event the newer one.
LATE_BY = timedelta(minutes=10)


class Triggers:
    def __init__(
        self, sursa: Sursa, scope: Scope, newest_of: Callable[[str, str], datetime | None] = lambda *_: None
    ) -> None:
        self._sursa, self._scope, self._newest_of = sursa, scope, newest_of
        self._place: dict[str, Any] = {
            "collection": next(iter(scope.collections), "support"),
            "tags": list(scope.tags[:1]),
        }

    def add_cards(self, number: int) -> None:
        """They have no events, like those that existed before the endpoint."""
        for each in range(1, number + 1):
            self._sursa.change_quietly("card.created", "card", f"c{each}", self._place)

    def make(
        self, type: str, subject: list[str], late: bool, missed: bool, data: Any
    ) -> list[dict[str, Any]]:
        """The bodies to send. A late event is late only after a newer one, so that comes first if need be."""
        object_type, object_id = subject
        now, newest = clock.now(), self._newest_of(object_type, object_id)
        times = [now]
        if missed:
            times = [now - LEFT_TO_DELIVERIES - timedelta(minutes=1)]
        elif late:
            times = [newest - LATE_BY] if newest else [now, now - LATE_BY]
        bodies = []
        for created_at in times:
            # A late event shows an old state, so it must not change the object.
            changes = {} if late and created_at < now else _shown(data, object_type)
            state = self._place | self._sursa.objects.get((object_type, object_id), {}) | changes
            collection, tags = state["collection"], state["tags"]
            event = self._sursa.emit(
                type,
                object_id,
                object_type=object_type,
                data=data,
                changes=changes,
                collection=collection if isinstance(collection, str | None) else self._place["collection"],
                tags=[each for each in tags if isinstance(each, str)] if isinstance(tags, list) else (),
                created_at=created_at,
                deliver=False,
            )
            entry = self._sursa.feed.by_id[event["id"]]
            if all(entry.audience.values()):
                bodies.append(event | {"sequence": entry.sequence, "payload": "full", "test": False})
        return bodies

    def accepted(self, event_id: str) -> None:
        """`trigger` delivers in Sursa's place, so Sursa lists the delivery as exhausted until it is told this."""
        with self._sursa.lock:
            if event_id not in self._sursa.feed.by_id:
                return
            for endpoint in self._sursa.endpoints.values():
                delivery = next((d for d in reversed(endpoint.deliveries) if d.event_id == event_id), None)
                if delivery and delivery.status == "exhausted":
                    delivery.status = "succeeded"

    def adopt(self, type: str, subject: list[str], data: Any) -> None:
        """Give Sursa the object of an event from elsewhere, inside the scope, so that a mirror can read it."""
        object_type, object_id = subject
        shown = _shown(data, object_type)
        said, place = replies.location(shown), dict(self._place)
        if said.collection is not None and (
            not self._scope.collections or said.collection in self._scope.collections
        ):
            place["collection"] = said.collection
        if said.tags is not None and (not self._scope.tags or set(said.tags) & set(self._scope.tags)):
            place["tags"] = list(said.tags)
        self._sursa.change_quietly(type, object_type, object_id, shown | place)


def _shown(data: Any, object_type: str) -> dict[str, Any]:
    """The object's fields, as an event's data gives them."""
    shown = data.get(object_type) if isinstance(data, dict) else None
    return shown if isinstance(shown, dict) else {}
