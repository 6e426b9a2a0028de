"""Does the reader key see what the endpoint sees? Sursa describes no key, so only reads can show it."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from sursa_inbox import clock
from sursa_inbox.errors import InboxError, SursaRefused
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.endpoint.connection import Connection
from sursa_inbox.model.endpoint.scope import Location, Scope
from sursa_inbox.model.events.envelope import Envelope, read_fields
from sursa_inbox.model.events.masks import is_removal
from sursa_inbox.model.events.stored_event import State
from sursa_inbox.model.recovery.coverage import BlindReason
from sursa_inbox.model.recovery.window import LEFT_TO_DELIVERIES, Progress
from sursa_inbox.recovery.deliveries import SURELY_LISTED, Deliveries
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import PAGE_SIZE, Admin, Reader
from sursa_inbox_tools.doctor.findings import Skip, Warn
from sursa_inbox_tools.wording import count

SPANS = (SURELY_LISTED, timedelta(hours=6), timedelta(minutes=30))
MOST_PAGES = 5
MOST_READS = 20  # of cards with a delivery, and of those without
FIX = (
    "Make a key with the endpoint's role, data profile and collections, set SURSA_READER_KEY to it, and run "
    "`sursa-inbox connect`."
)


def compare_with_endpoint(
    inbox: Inbox, connection: Connection, admin: Admin | None, reader: Reader | None
) -> str:
    progress = inbox.setup.progress.read()
    if not (admin and reader and progress and connection.endpoint_id):
        raise Skip("needs both keys and the endpoint's id")
    try:
        scope = admin.endpoint(connection.endpoint_id).scope
        listed = list(islice(reader.list("card"), PAGE_SIZE))
        latest = _latest_card_events(admin, connection.connected_at)
        start = min((event.created_at for event in latest.values()), default=clock.now())
        with Deliveries(admin, connection.endpoint_id, start, progress.bookmarks) as deliveries:
            sent = {card for card, event in latest.items() if deliveries.of(event.id)}
    except InboxError:
        raise Skip("needs the endpoint, its deliveries, the feed and the list of cards") from None

    for fields in listed:
        collection = replies.location(fields).collection
        if scope.excludes("card", Location(collection)):
            raise InboxError(
                f"The reader key sees the collection {collection}, and the endpoint does not. {FIX}"
            )

    delivered = [card for card, event in latest.items() if card in sent and not is_removal(event.type)][
        :MOST_READS
    ]
    hidden = [
        card for card, event in latest.items() if card not in sent and _was_hidden(event, scope, progress)
    ][:MOST_READS]
    # A card's audience can change without an event, so these two are warnings.
    if more := [
        card
        for card in hidden
        if (state := _read(reader, card)) and _has_tags(scope, state) and not _is_test(inbox, latest[card])
    ]:
        raise Warn(
            f"The reader key seems to see more than the endpoint: it reads {_named(more)}, whose last event "
            f"Sursa did not send. {FIX}"
        )
    if less := [
        card for card in delivered if _read(reader, card) is None and not _is_test(inbox, latest[card])
    ]:
        raise Warn(
            f"The reader key seems to see less than the endpoint: it cannot read {_named(less)}, whose last "
            f"event Sursa sent. {FIX}"
        )
    if _audience(scope) != _audience(connection.scope):
        raise Warn(f"What the endpoint may see has changed since the reader key was stored. {FIX}")
    if not (delivered or hidden):
        raise Skip("no card has changed lately")
    return f"it agrees with the endpoint on {count(len(delivered) + len(hidden), 'card')}"


def _latest_card_events(admin: Admin, earliest: datetime) -> dict[str, Envelope]:
    """By card, newest first, from the longest span that is short enough to read whole."""
    for span in SPANS:
        start = max(earliest, clock.now() - span)
        if (items := _whole_feed(admin, start)) is None:
            continue
        events = [each for each in map(read_fields, items) if isinstance(each, Envelope)]
        # Within a second the feed's order is unknown, so a removal counts as the last.
        events.sort(key=lambda each: (each.created_at, is_removal(each.type)), reverse=True)
        latest: dict[str, Envelope] = {}
        for event in events:
            if (
                event.object
                and event.object[0] == "card"
                and event.created_at >= start.replace(microsecond=0)
            ):
                latest.setdefault(event.object[1], event)
        return latest
    return {}


def _whole_feed(admin: Admin, start: datetime) -> list[Any] | None:
    items, cursor = [], None
    for _ in range(MOST_PAGES):
        page = admin.feed(start, cursor)
        items += page.items
        if (cursor := page.next_cursor) is None:
            return items
    return None


def _was_hidden(event: Envelope, scope: Scope, progress: Progress) -> bool:
    """Whether the lack of a delivery shows that the card is hidden from an endpoint with this scope."""
    was_off = any(span.reason is not BlindReason.UNSEEN for span in progress.blind_spans_at(event.created_at))
    if event.created_at > clock.now() - LEFT_TO_DELIVERIES or was_off:
        return False
    return all(
        then.takes(event.type)
        and then.admin >= scope.admin
        and then.data_profile in (None, scope.data_profile)
        and (not then.collections or set(then.collections) == set(scope.collections))
        and (not then.tags or set(then.tags) == set(scope.tags))
        for then in (scope, *progress.coverage.scopes_around(event.created_at))
    )


def _has_tags(scope: Scope, state: dict[str, Any]) -> bool:
    """A key has no tags, so it rightly reads cards that the endpoint leaves out for theirs."""
    return not scope.tags or not set(scope.tags).isdisjoint(replies.location(state).tags or ())


def _is_test(inbox: Inbox, event: Envelope) -> bool:
    return any(record.state is State.TEST for record in inbox.history.with_id(event.id))


def _read(reader: Reader, card: str) -> dict[str, Any] | None:
    try:
        return reader.read("card", card)
    except SursaRefused as refusal:
        if refusal.not_found:
            return None
        raise


def _audience(scope: Scope) -> tuple[object, ...]:
    return scope.admin, scope.data_profile, set(scope.collections)


def _named(cards: Iterable[str]) -> str:
    return ", ".join(f"card {card}" for card in islice(cards, 3))
