"""Gathers the evidence on an event of the feed that the inbox has not handed over."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from sursa_inbox import clock
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.events.envelope import Envelope
from sursa_inbox.model.keys import key
from sursa_inbox.model.recovery.coverage import BlindReason
from sursa_inbox.model.recovery.missing import fate_of, may_be_meant
from sursa_inbox.model.recovery.verdict import Evidence
from sursa_inbox.model.recovery.window import LEFT_TO_DELIVERIES, Progress
from sursa_inbox.recovery.deliveries import Deliveries
from sursa_inbox.recovery.ledger import Ledger
from sursa_inbox.sursa import replies

ANYTHING = Scope(("*",), (), admin=True)


@dataclass(frozen=True)
class Witness:
    deliveries: Deliveries | None  # None if the endpoint is gone
    scopes: list[Scope]
    progress: Progress
    ledger: Ledger

    def with_changes(self, changes: Iterable[datetime]) -> Self:
        return replace(self, progress=self.progress.with_changes(changes))

    def delivery_status(self, event_id: str) -> str | None:
        delivery = self.deliveries.of(event_id) if self.deliveries else None
        return delivery.status if delivery else None

    def may_have_sent_thin(self, created_at: datetime, received_at: datetime) -> bool:
        """True also for a time of which the endpoint's settings are not known."""
        coverage, span = self.progress.coverage, self.progress.blind_span_at(created_at)
        then = coverage.scopes_around(created_at)
        later = [each for each in coverage.periods if created_at <= each.start <= received_at]
        scopes = (*then, *coverage.scopes_around(received_at), *(s for each in later for s in each.scopes))
        unknown = not then or (span is not None and span.reason is BlindReason.CHANGED)
        return unknown or any(scope.thin for scope in scopes)

    def evidence(
        self,
        envelope: Envelope,
        item: dict[str, Any],
        *,
        withheld: bool,
        noted: bool,
        by_operator: bool = False,
    ) -> Evidence:
        """An operator's run goes by the scope as it is now, also for older events."""
        moment, status = envelope.created_at, self.delivery_status(envelope.id)
        object_type = envelope.object[0] if envelope.object else envelope.type.partition(".")[0]
        event = envelope.type, object_type, replies.event_location(item, object_type)
        then = self.progress.coverage.scopes_around(moment)
        fate = fate_of(
            *event,
            has_delivery=status is not None,
            scopes=self.scopes,
            scopes_then=self.scopes if by_operator else then,
        )
        span = self.progress.blind_span_at(moment)
        unseen = [ANYTHING] if span and self.progress.coverage.may_hide_a_scope(span) else []
        return Evidence(
            withheld=withheld,
            fate=fate,
            coming=clock.now() - moment < LEFT_TO_DELIVERIES and status != "exhausted",
            blind=span.reason if span else None if self.is_listed(moment) else BlindReason.TOO_OLD,
            # No endpoint is sent the news that it is disabled.
            in_scope_then=may_be_meant(*event, [*(then or self.scopes), *unseen])
            and not replies.says_disabled(envelope.type),
            noted=noted or bool(withheld and span and span.withheld),
            accepted=self.ledger.acceptance_of(key(envelope.id), moment) is not None,
        )

    def is_listed(self, moment: datetime) -> bool:
        """Whether a delivery of that time would be in the list. Time before `connect` is no loss."""
        if moment < self.progress.watch_began.replace(microsecond=0):
            return True
        return (
            self.deliveries is not None
            and not self.progress.coverage.is_of_another_endpoint(moment, self.deliveries.endpoint_id)
            and self.deliveries.reaches(moment)
        )

    def was_offered(self, envelope: Envelope) -> bool:
        """Whether the endpoint was live, with masks that take the type, so that no delivery is Sursa's choice.

        Looks that are merely far apart leave room for an alarm, but a mirror must go on.
        """
        moment = envelope.created_at
        spans = self.progress.blind_spans_at(moment)
        then = self.progress.coverage.scopes_around(moment)
        return (
            bool(then)
            and all(span.reason is BlindReason.UNSEEN and span.end for span in spans)
            and all(scope.takes(envelope.type) for scope in then)
            and self.is_listed(moment)
        )
