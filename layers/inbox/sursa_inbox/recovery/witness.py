"""What Sursa's records say of an event that the inbox has not handed over, by the rules of recovery."""

from datetime import datetime
from enum import Enum, auto
from typing import Any

from sursa_inbox import clock
from sursa_inbox.endpoint.health import Look
from sursa_inbox.model.connection import Connection
from sursa_inbox.model.coverage import BlindReason, scopes_around
from sursa_inbox.model.envelope import Envelope
from sursa_inbox.model.missing import Fate, fate_of
from sursa_inbox.model.window import Progress
from sursa_inbox.recovery.deliveries import SURELY_LISTED, Deliveries
from sursa_inbox.sursa import replies


class Standing(Enum):
    MEANT = auto()  # for this endpoint
    OUTSIDE = auto()
    NOT_SENT = auto()
    BLIND = auto()  # the list of deliveries cannot speak for its time


class Witness:
    """What the fresh look shows is taken into account here, and not stored."""

    def __init__(self, deliveries: Deliveries, stored: Connection, look: Look, progress: Progress) -> None:
        self._deliveries = deliveries
        self._scopes = look.connection.scopes
        self._has_list = look.endpoint is not None
        if look.live:
            progress = progress.after_look(stored, look.live, clock.now())
        elif look.disabled:
            progress = progress.seen_disabled()
        else:
            progress = progress.open_blind_span(BlindReason.DISCONNECTED, progress.checkpoint)
        self._progress = progress

    def delivery_status(self, event_id: str) -> str | None:
        delivery = self._deliveries.of(event_id) if self._has_list else None
        return delivery.status if delivery else None

    def may_have_sent_thin(self, created_at: datetime, received_at: datetime) -> bool:
        """True also for a time of which the endpoint's settings are not known."""
        periods = self._progress.live_periods
        then = scopes_around(periods, created_at)
        later = [each.scope for each in periods if created_at <= each.start <= received_at]
        return not then or any(scope.thin for scope in (*then, *later))

    def standing(
        self, envelope: Envelope, item: dict[str, Any], withheld_at: datetime | None = None
    ) -> Standing:
        object_type = envelope.object[0] if envelope.object else envelope.type.partition(".")[0]
        fate = fate_of(
            envelope.type,
            object_type,
            replies.event_location(item, object_type),
            stored_as_test=False,
            has_delivery=self.delivery_status(envelope.id) is not None,
            scopes=self._scopes,
            scopes_then=scopes_around(self._progress.live_periods, envelope.created_at),
        )
        if fate is not Fate.WITHHELD:
            return Standing.OUTSIDE if fate is Fate.DROPPED else Standing.MEANT
        return Standing.BLIND if self._is_blind(envelope.created_at, withheld_at) else Standing.NOT_SENT

    def _is_blind(self, moment: datetime, withheld_at: datetime | None) -> bool:
        reasons = {span.reason for span in self._progress.blind_spans if span.holds(moment)}
        if withheld_at is None:
            is_watched = self._has_list and moment >= self._progress.watch_began
            return bool(reasons) or (is_watched and not self._deliveries.reaches(moment))
        if withheld_at - moment <= SURELY_LISTED:  # the list still reached it when recovery looked
            reasons.discard(BlindReason.TOO_OLD)
        return bool(reasons)
