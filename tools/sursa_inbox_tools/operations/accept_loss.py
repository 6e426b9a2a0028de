"""Accepting that events are lost, so that the audit and the alarm go on to other things."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from secrets import token_hex

from sursa_inbox import clock, wiring
from sursa_inbox.errors import InboxError
from sursa_inbox.model.events.stored_event import State
from sursa_inbox.model.keys import key
from sursa_inbox.model.recovery.comparison import Span, day_of
from sursa_inbox.model.recovery.findings import FAILING
from sursa_inbox.model.recovery.loss import Acceptance, not_accepted
from sursa_inbox.model.recovery.verdict import Standing
from sursa_inbox.model.recovery.window import FEED_KEEPS
from sursa_inbox.recovery.ledger import INSTANT, Ledger
from sursa_inbox_tools.operations import actions, look, receipts
from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.selection import with_id
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count, moment

MOST_EVENTS = 500  # their ids share a row
MOST_NAMED = 10
NO_LOSS = {
    Standing.HANDED_OVER: "it is stored for your consumers",
    Standing.ON_ITS_WAY: "it is on its way",
    Standing.NOT_SENT: "Sursa chose not to send it",
    Standing.OUT_OF_SCOPE: "it is outside the endpoint's scope",
    None: "neither the inbox nor Sursa's feed knows it",
}


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    span: Span
    events: tuple[str, ...]  # none for a whole span
    counts: dict[str, int]
    summary: str

    @property
    def intent(self) -> Intent:
        return Intent("accept-loss", self.summary, events=self.events, counts=self.counts)


def plan_events(stack: Stack, event_ids: Iterable[str]) -> Plan | NothingToDo:
    stack.check_version()
    if len(wanted := list(dict.fromkeys(event_ids))) > MOST_EVENTS:
        raise InboxError(f"Give at most {MOST_EVENTS} ids at once, or a span with --since and --until.")
    ledger = wiring.ledger(stack.inbox)
    known = _known_losses(stack, ledger)
    events = {}
    for event_id in wanted:
        forms = (form for form in (key(event_id), event_id, key(event_id.lower())) if form in known)
        name, created_at, standing = known.get(next(forms, "")) or _look_up(stack, ledger, event_id)
        if created_at and standing in FAILING:
            events[name] = created_at
        elif standing is not Standing.ACCEPTED:
            raise InboxError(f"Nothing was changed: {event_id!r} is no loss, as {NO_LOSS[standing]}.")
    if not events:
        return NothingToDo("That loss is accepted already.")
    named = ", ".join(list(events)[:MOST_NAMED]) + (", ..." if len(events) > MOST_NAMED else "")
    span = Span(min(events.values()), max(events.values()) + INSTANT)
    summary = f"Accept the loss of {count(len(events), 'event')}: {named}."
    return Plan(stack, span, tuple(events), {"events": len(events)}, summary)


def plan_span(stack: Stack, since: datetime, until: datetime | None) -> Plan | NothingToDo:
    """What has yet to happen cannot be accepted, so the span ends now at the latest."""
    stack.check_version()
    inbox, ledger, now = stack.inbox, wiring.ledger(stack.inbox), clock.now()
    span = Span(since, min(until or now + INSTANT, now + INSTANT))
    if span.start >= span.end:
        raise InboxError(
            f"The span starts at {moment(since)}, which is not before its end, {moment(span.end)}."
        )
    if not not_accepted(span, ledger.acceptances):
        return NothingToDo("Any loss in that span is accepted already.")
    events = sum(standing in FAILING for _, standing in ledger.judged(span.start, span.end - INSTANT))
    forgotten = receipts.stored(inbox, day_of(span.start), day_of(min(span.end - INSTANT, now - FEED_KEEPS)))
    days = len(receipts.owed(inbox, ledger, [day for day, found in forgotten.items() if not found], span))
    summary = (
        f"Accept any loss from {moment(span.start)} to {moment(span.end)}: {count(events, 'event')} that recovery "
        f"has noted, {count(days, 'missing receipt')}, and whatever else of that time is found to be lost."
    )
    return Plan(stack, span, (), {"events": events, "receipts": days}, summary)


def apply(plan: Plan, report: Callable[[str], None]) -> None:
    """Call this while the change is being recorded. The record says who accepts, and why."""
    record = actions.current_record()
    if not record.reason:
        raise InboxError("Accepting a loss needs a reason.")
    ledger = wiring.ledger(plan.stack.inbox)
    ledger.losses.accept(
        Acceptance(token_hex(4), record.at, record.who, record.reason, plan.span, plan.events)
    )
    for number, (loss, standing) in enumerate(ledger.judged(plan.span.start, plan.span.end), 1):
        if standing not in FAILING:
            ledger.settle(loss, standing)
        report(f"Filing: {count(number, 'event')}")


Found = tuple[str, datetime | None, Standing | None]


def _known_losses(stack: Stack, ledger: Ledger) -> dict[str, Found]:
    """Those that recovery has noted, and those that only a receipt names."""
    known: dict[str, Found] = {}
    for receipt in filter(None, receipts.stored(stack.inbox, date.min, date.max).values()):
        for each in receipts.without_noted(ledger, receipt).findings if receipt.failing else ():
            if each.fails and each.kind in receipts.LOSSES:
                known[each.id] = each.id, each.created_at, Standing.POSSIBLE_LOSS
    known |= {loss.id: (loss.id, loss.created_at, standing) for loss, standing in ledger.judged()}
    accepted = (name for each in ledger.acceptances for name in each.events)
    return known | {name: (name, None, Standing.ACCEPTED) for name in accepted}


def _look_up(stack: Stack, ledger: Ledger, event_id: str) -> Found:
    row = next(iter(with_id(stack.inbox, event_id)), None)
    if row and row.state is not State.WITHHELD:
        return row.id, row.created_at, Standing.HANDED_OVER
    progress = stack.inbox.setup.progress.read()
    if row and progress and (standing := ledger.of_withheld(row, progress)) is not Standing.NOT_SENT:
        return row.id, row.created_at, standing
    event_id, trace = look.ask_sursa(stack, event_id)  # it may know of a change that recovery has yet to see
    if trace.standing is None and row:
        return row.id, row.created_at, Standing.NOT_SENT
    return key(event_id), trace.created_at, trace.standing
