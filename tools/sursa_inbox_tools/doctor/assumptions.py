"""Do Sursa's replies have the shapes that the inbox assumes?"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from itertools import islice, pairwise

from sursa_inbox import clock
from sursa_inbox.errors import AssumptionError, SursaRefused
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.endpoint.connection import Connection
from sursa_inbox.model.endpoint.scope import Location
from sursa_inbox.model.events.envelope import Unreadable, read_fields
from sursa_inbox.model.events.order import SEQUENCE_REACH
from sursa_inbox.model.events.stored_event import StoredEvent
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Admin, Reader
from sursa_inbox_tools.doctor.findings import Finding, Skip, Warn, check
from sursa_inbox_tools.wording import count

SAMPLE = 200
DELIVERY_PAGES = 3
LOOK_BACK = timedelta(days=29)
SEE = "See docs/sursa-assumptions.md."


def check_assumptions(
    inbox: Inbox, connection: Connection, admin: Admin | None, reader: Reader | None, object_types: set[str]
) -> Iterator[Finding]:
    with_admin_key = {"Lists": _lists, "Errors": _errors, "Place": _location, "Catalog": _catalog}
    with_admin_key["Delivery"] = lambda admin: _deliveries(admin, connection.endpoint_id)
    for name, run in with_admin_key.items():
        label = f"assumed: {name}"
        yield check(label, partial(run, admin)) if admin else Finding("skip", label, "needs the admin key")
    for object_type in sorted(object_types):
        label = f"assumed: Object {object_type}"
        yield (
            check(label, partial(_object, reader, object_type))
            if reader
            else Finding("skip", label, "needs the reader key")
        )
    yield check("assumed: Time", partial(_time, inbox))
    rotation = inbox.setup.rotation.read()
    if rotation and rotation.last:
        yield Finding("ok", "assumed: Rotation", "a rotation has worked")
    else:
        yield Finding("skip", "assumed: Rotation", "only a rotation can show it")


def _lists(admin: Admin) -> str:
    since = clock.now() - LOOK_BACK
    first = admin.feed(since, None, limit=1)
    if first.items and isinstance(problem := read_fields(first.items[0]), Unreadable):
        raise AssumptionError(f"The feed's first item is no event: {problem.reason}. {SEE}")
    if first.next_cursor is None:
        return "the feed has `data` and `next_cursor`; it has no second page to try"
    if admin.feed(since, first.next_cursor, limit=1).items == first.items:
        raise AssumptionError(f"The feed's second page repeats the first. {SEE}")
    return "the feed pages by `cursor`"


def _errors(admin: Admin) -> str:
    try:
        admin.endpoint("wh_" + "0" * 32)
    except SursaRefused as refusal:
        if refusal.not_found:
            return "an unknown endpoint is a 404 in the error format"
    raise AssumptionError(
        f"An unknown endpoint is not a 404 in the error format, so no object counts as gone. {SEE}"
    )


def _location(admin: Admin) -> str:
    items = admin.feed(clock.now() - LOOK_BACK, None, SAMPLE).items
    cards = [item for item in items if isinstance(item, dict) and str(item.get("type")).startswith("card.")]
    if not cards:
        raise Skip("the feed's first page has no card event")
    named = sum(replies.event_location(card, "card").collection is not None for card in cards)
    if not named:
        raise Warn(f"No card event names its collection, so only the reader key can prove one visible. {SEE}")
    return f"the collection is named in {named} of {count(len(cards), 'card event')}"


def _catalog(admin: Admin) -> str:
    return count(len(admin.catalog()), "event type")


def _deliveries(admin: Admin, endpoint_id: str) -> str:
    listed = [each for page in islice(admin.deliveries(endpoint_id), DELIVERY_PAGES) for each in page.items]
    if not listed:
        raise Skip("there has been no delivery")
    times = [each.created_at for each in listed]
    if times not in (sorted(times), sorted(times, reverse=True)):
        raise replies.unsorted_deliveries()
    if times[0] == times[-1]:
        order = "their order cannot be told yet"
    else:
        order = f"sorted by `created_at`, {'oldest' if times[0] < times[-1] else 'newest'} first"
    statuses = Counter(each.status for each in listed)
    tally = ", ".join(f"{number} {status}" for status, number in statuses.items())
    if set(statuses) != {"succeeded"}:
        raise Warn(
            f"Sursa's list of deliveries begins with {tally}. If the receiver logs `no secret matched`, "
            "run `sursa-inbox rotate`."
        )
    return f"Sursa's list of deliveries begins with {tally}; {order}"


def _object(reader: Reader, object_type: str) -> str:
    try:
        if (listed := next(reader.list(object_type), None)) is None:
            raise Skip(f"the reader key sees no {object_type}")
        state = reader.read(object_type, replies.object_id(listed))
    except SursaRefused as refusal:
        if refusal.status != 404:
            raise
        raise AssumptionError(
            f"{refusal} Set the path: sursa-inbox connect --object-path {object_type}=PATH"
        ) from None
    if object_type == "card" and replies.location(state) == Location():
        raise Warn(
            f"A card names no collection or tags, so one that loses its tag is not seen to leave. {SEE}"
        )
    return f"{reader.path(object_type)} lists and reads"


def _time(inbox: Inbox) -> str:
    keys = [each.key for each in islice(inbox.history.received(newest_first=True), SAMPLE)]
    by_object: defaultdict[str, list[StoredEvent]] = defaultdict(list)
    for record in inbox.history.read(keys):
        if record.sequence is not None:
            by_object[record.partition].append(record)
    ordered = (sorted(records, key=lambda record: record.sequence or 0) for records in by_object.values())
    if not (pairs := [pair for records in ordered for pair in pairwise(records)]):
        raise Skip("no object has had two deliveries lately")
    for older, newer in pairs:
        if timedelta(0) < older.created_at - newer.created_at <= SEQUENCE_REACH:
            raise Warn(f"{newer.id} has a higher sequence than {older.id}, but an earlier time. {SEE}")
    return f"sequence and time agree in {count(len(pairs), 'pair')} of recent events"
