"""Makes the events that `sursa-inbox trigger` sends, in the simulated Sursa, so that its objects agree."""

from datetime import timedelta
from typing import Any

from sursa_inbox import clock
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.recovery.window import LEFT_TO_DELIVERIES
from sursa_inbox_tools.simulator import Sursa


class Triggers:
    def __init__(self, sursa: Sursa, scope: Scope) -> None:
        self._sursa = sursa
        self._scope = scope
        self._collection = next(iter(scope.collections), "support")
        self._seen: set[tuple[str, str]] = set()

    def make(
        self, type: str, subject: list[str], late: bool, missed: bool, data: Any
    ) -> list[dict[str, Any]]:
        """The bodies to send. A late event is late only after a newer one, so that comes first if need be."""
        object_type, object_id = subject
        ages = [timedelta(minutes=10)] if late else [timedelta(0)]
        if missed:
            ages = [LEFT_TO_DELIVERIES + timedelta(minutes=1)]
        elif late and (object_type, object_id) not in self._seen:
            ages.insert(0, timedelta(0))
        self._seen.add((object_type, object_id))
        bodies = []
        for age in ages:
            event = self._sursa.emit(
                type,
                object_id,
                object_type=object_type,
                data=data,
                changes=None if late and age else _shown(data, object_type),  # a late event is an old state
                collection=self._collection,
                tags=self._scope.tags[:1],
                created_at=clock.now() - age,
                deliver=False,
            )
            sequence = self._sursa.feed.by_id[event["id"]].sequence
            bodies.append(event | {"sequence": sequence, "payload": "full", "test": False})
        return bodies

    def adopt(self, type: str, subject: list[str], data: Any) -> None:
        """Give Sursa the object of an event from elsewhere, inside the scope, so that a mirror can read it."""
        object_type, object_id = subject
        place = {"collection": self._collection, "tags": list(self._scope.tags[:1])}
        self._sursa.change_quietly(type, object_type, object_id, _shown(data, object_type) | place)


def _shown(data: Any, object_type: str) -> dict[str, Any]:
    """The object's fields, as an event's data gives them."""
    shown = data.get(object_type) if isinstance(data, dict) else None
    return shown if isinstance(shown, dict) else {}
