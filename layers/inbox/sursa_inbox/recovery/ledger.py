"""The possible losses that recovery has noted, as they stand now. None of this needs Sursa."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice

from sursa_inbox.model.events.stored_event import State, StoredEvent
from sursa_inbox.model.recovery.comparison import Span
from sursa_inbox.model.recovery.coverage import BlindReason, BlindSpan
from sursa_inbox.model.recovery.loss import Acceptance, Loss, not_accepted
from sursa_inbox.model.recovery.verdict import Evidence, Standing, verdict
from sursa_inbox.model.recovery.window import Progress
from sursa_inbox.storage.history import History
from sursa_inbox.storage.losses import Losses

INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True)
class Ledger:
    """It reads the acceptances once, so make one for each run or command."""

    losses: Losses
    history: History

    @cached_property
    def acceptances(self) -> list[Acceptance]:
        return self.losses.acceptances()

    def acceptance_of(self, event_id: str, created_at: datetime) -> Acceptance | None:
        return next((each for each in self.acceptances if each.covers(event_id, created_at)), None)

    def noted(self, times: Iterable[datetime]) -> dict[str, Loss]:
        """By id, those from the first of these times to the last, accepted or not."""
        if not (ordered := sorted(times)):
            return {}
        found = list(self.losses.between(ordered[0], ordered[-1], accepted=False))
        if self.acceptances:
            found += self.losses.between(ordered[0], ordered[-1], accepted=True)
        return {loss.id: loss for loss in found}

    def note(self, loss: Loss) -> None:
        self.losses.add(loss, accepted=self.acceptance_of(loss.id, loss.created_at) is not None)

    def judged(
        self, first: datetime | None = None, last: datetime | None = None, *, accepted: bool = False
    ) -> Iterator[tuple[Loss, Standing]]:
        """Oldest first. An event may have come, or been accepted, since it was filed."""
        listed = self.losses.between(first, last, accepted=accepted)
        while portion := list(islice(listed, 100)):
            rows = {row.key: row for row in self.history.read(each.event_key for each in portion)}
            for loss in portion:
                yield loss, self.of_noted(loss.id, loss.created_at, rows.get(loss.event_key))

    def of_noted(self, event_id: str, created_at: datetime, row: StoredEvent | None) -> Standing:
        evidence = Evidence(
            handed_over=row is not None and row.state is not State.WITHHELD,
            noted=True,
            accepted=self.acceptance_of(event_id, created_at) is not None,
        )
        return verdict(evidence)

    def of_withheld(self, row: StoredEvent, progress: Progress) -> Standing:
        span = progress.blind_span_at(row.created_at)
        evidence = Evidence(
            withheld=True,
            blind=span.reason if span and not row.erased else None,
            noted=row.id in self.noted([row.created_at]) or bool(span and span.withheld),
            accepted=self.acceptance_of(row.id, row.created_at) is not None,
        )
        return verdict(evidence)

    def settle(self, loss: Loss, standing: Standing) -> None:
        """Take it off the open list."""
        if standing is Standing.ACCEPTED:
            self.losses.add(loss, accepted=True)
        self.losses.remove(loss)

    def lost_spans(self, spans: Iterable[BlindSpan]) -> list[BlindSpan]:
        """What is not accepted of spans whose losses cannot be named one by one."""
        return [
            replace(span, start=part.start, end=part.end - INSTANT)
            for span in spans
            if span.withheld and span.end
            for part in not_accepted(Span(span.start, span.end + INSTANT), self.acceptances)
        ]

    def possible_losses(self, progress: Progress, *, tidy: bool = False) -> list[BlindSpan]:
        """The spans that need an operator. With `tidy`, it settles what it passes."""
        spans: list[BlindSpan] = []
        blind, after_a_span = progress.blind_spans, True
        remaining = self._open(None, tidy)
        while loss := next(remaining, None):
            moment = loss.created_at
            span = next((each for each in blind if each.holds(moment)), None)
            if span and span.reason is not BlindReason.FORGOTTEN:
                spans.append(replace(span, withheld=True))
                remaining = self._open(span.end + INSTANT, tidy) if span.end else iter(())
                after_a_span = True
            elif not after_a_span and spans[-1].reason is loss.reason:
                spans[-1] = replace(spans[-1], end=moment)
            else:
                spans.append(BlindSpan(moment, moment, loss.reason, withheld=True))
                after_a_span = False
        unnamed = self.lost_spans(progress.unnamed_losses)
        return sorted(dict.fromkeys((*spans, *unnamed)), key=lambda each: each.start)

    def _open(self, first: datetime | None, tidy: bool) -> Iterator[Loss]:
        for loss, standing in self.judged(first):
            if standing is Standing.POSSIBLE_LOSS:
                yield loss
            elif tidy:
                self.settle(loss, standing)
