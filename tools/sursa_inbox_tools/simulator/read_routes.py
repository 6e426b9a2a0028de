"""The API's reading side: the event feed and objects."""

from datetime import datetime, timedelta
from itertools import islice

from .access import Key
from .calls import Call
from .organization import Organization
from .responses import Json, Response, invalid, not_found, reply

RETENTION = timedelta(days=30)


def list_events(org: Organization, call: Call) -> Response:
    events, after = org.feed.page(
        call.query.get("type", "*"),
        max(_oldest_kept(org), _created_since(call)),
        tuple(call.after) if call.after else None,
        call.page_size(org.page_size),
        newest_first={"oldest": False, "newest": True}[org.feed_order],
        ties=org.tie_order,
    )
    return call.page(events if call.after else [*org.extra_feed_items, *events], after)


def get_event(org: Organization, event_id: str) -> Response:
    entry = org.feed.by_id.get(event_id)
    if entry is None or not org.feed.shows(entry) or entry.second < _oldest_kept(org):
        raise not_found("event")
    return reply(entry.event)


def list_objects(org: Organization, key: Key, object_type: str, call: Call) -> Response:
    ids = [object_id for kind, object_id in list(org.objects) if kind == object_type]
    if object_type in org.unlistable_types or (not ids and object_type not in org.object_types):
        raise not_found("path")

    def item(object_id: str) -> Json:
        state, shown = org.objects[object_type, object_id], org.listed_fields
        return state if shown is None else {name: state[name] for name in state if name in {"id", *shown}}

    def first_visible(ordered: list[str], count: int) -> list[str]:
        """Judging visibility is slow, so it stops at the page's end."""
        return list(islice((each for each in ordered if _visible(org, key, object_type, each)), count))

    size = call.page_size(org.page_size)
    if not org.lists_by_offset:
        rest = sorted(each for each in ids if call.after is None or each > call.after)
        return call.page_by_id(first_visible(rest, size + 1), item, size)
    ids.sort(key=lambda each: org.changed_at.get((object_type, each), 0), reverse=True)
    start = call.after or 0
    end = start + size
    visible = first_visible(ids, end + 1)
    return call.page([item(each) for each in visible[start:end]], end if end < len(visible) else None)


def get_object(org: Organization, key: Key, object_type: str, object_id: str) -> Response:
    if not _visible(org, key, object_type, object_id):
        raise not_found("object")
    return reply(org.objects[object_type, object_id])


def _visible(org: Organization, key: Key, object_type: str, object_id: str) -> bool:
    state = org.objects.get((object_type, object_id))
    if state is None:
        return False
    return org.place_of(object_type, object_id, state).visible_to(key.role, key.collections, key.data_profile)


def _oldest_kept(org: Organization) -> float:
    return (org.now() - RETENTION).timestamp()


def _created_since(call: Call) -> float:
    try:
        moment = datetime.fromisoformat(call.query.get("created_since", "1970-01-01T00:00:00Z"))
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise invalid("created_since must be a time with a zone, such as 2030-01-31T12:00:00Z.")
    return moment.timestamp()
