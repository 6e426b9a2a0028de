"""The daily pass: find what reached the feed late, have it recovered, and write each day's receipt.

It reads all of the feed, which costs nothing in AWS, and compares with the table only the days that are new,
have changed or have open findings.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from urllib.parse import unquote

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.errors import AssumptionError, Busy, InboxError, SursaRefused
from sursa_inbox.model.events.stored_event import State
from sursa_inbox.model.recovery.comparison import DAY, Comparison, Span, day_of, days_between, midnight
from sursa_inbox.model.recovery.coverage import LONGEST_UNSEEN
from sursa_inbox.model.recovery.findings import ALARMING, Outcome
from sursa_inbox.model.recovery.paging import Bookmark
from sursa_inbox.model.recovery.receipt import Daily, Pass, Receipt, add_to_digests
from sursa_inbox.model.recovery.window import FEED_KEEPS, OVERLAP, Progress
from sursa_inbox.recovery.audit import Auditor
from sursa_inbox.recovery.compare import Checked, Comparer
from sursa_inbox.recovery.deliveries import Deliveries
from sursa_inbox.recovery.feed_index import events_of
from sursa_inbox.recovery.reconcile import Reconciler
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.leases import Lease
from sursa_inbox.storage.mirrors import Mirrors
from sursa_inbox.storage.receipts import Receipts
from sursa_inbox.storage.setup import Setup
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Admin
from sursa_inbox.telemetry import Measure, explain, logger

LEASE = timedelta(minutes=15)  # outlasts the function, so it needs no renewal
OVERDUE = timedelta(days=3)  # since the last midnight that has its receipt
DAYS_AT_ONCE = 5  # their drafts must fit in one row


@dataclass(frozen=True)
class DailyPass:
    setup: Setup
    receipts: Receipts
    due_index: DueIndex
    mirrors: Mirrors
    auditor: Auditor
    reconciler: Reconciler
    measure: Measure

    def run(self, until: datetime) -> None:
        """Call this after a scheduled run that is done. It works until about `until`, if a pass is due."""
        if not (progress := self.setup.progress.read()):
            return
        due = midnight(day_of(progress.checkpoint))
        daily = self.receipts.daily.read() or Daily(through=max(midnight(day_of(progress.began)), due - DAY))
        if daily.through < due and clock.now() < until:
            try:
                with Lease(self.receipts.daily, LEASE, "Another run makes the daily pass.", daily) as lease:
                    self._work(lease, progress, until)
                    daily = lease.value
            except Busy:
                return
            except (InboxError, *AWS_ERRORS) as error:  # the ordinary run has succeeded, and is not repeated
                logger.error("daily_pass_failed", reason=explain(error))
        self.measure(AuditTrouble=daily.alarming + (clock.now() - daily.through > OVERDUE))

    def _work(self, lease: Lease[Daily], progress: Progress, until: datetime) -> None:
        state = lease.value.running or Pass.due(progress, clock.now())
        with self.auditor.comparer(state.start) as comparer:
            try:
                while state.stage != "done" and clock.now() < until:
                    if (following := self._step(state, comparer, until)) is None:
                        break
                    state = following
            except SursaRefused as refusal:
                if refusal.status not in (401, 403):  # a cursor may have expired
                    state = state.without_cursors()
                raise
            except AssumptionError:  # cursors that go round have counted some pages twice
                state = state.without_cursors()
                raise
            finally:
                with suppress(*AWS_ERRORS):  # the work since the last save is then done again
                    lease.save(lambda found: replace(found, running=state))
        if state.stage == "done":
            receipts = self.receipts.of(state.whole_days).values()
            alarming = sum(receipt.total(*ALARMING) for receipt in receipts)
            lease.save(lambda found: replace(found, through=state.end, running=None, alarming=alarming))
            logger.info("daily_pass_done", through=state.end.isoformat(), findings=alarming)

    def _step(self, state: Pass, comparer: Comparer, until: datetime) -> Pass | None:
        """None if the pass must wait for a later run."""
        match state.stage:
            case "survey":
                return _survey(state, comparer)
            case "choose":
                self._advance_bookmarks(comparer.admin)
                return self._choose(state, comparer)
            case "compare" | "compare_again" if state.days:
                return self._compare(state, comparer, until)
            case "compare" if state.recover_from:
                report = self.reconciler.reconcile(until, recheck_from=state.recover_from)
                # With "more", the time is up, and the next scheduled run ends that window before it comes here.
                started = report.status in ("done", "more")
                return replace(state, stage="compare_again", days=state.again) if started else None
        return replace(state, stage="done")

    def _choose(self, state: Pass, comparer: Comparer) -> Pass:
        receipts = self.receipts.of(days_between(day_of(state.start), day_of(state.end) - DAY))
        days = self._days_with_new_evidence(comparer)
        days |= {day_of(each + side * LONGEST_UNSEEN) for each in state.changes for side in (-1, 1)}
        for day in state.whole_days:
            receipt = receipts.get(day)
            if not (receipt and receipt.settled and receipt.digests == state.digests.get(day, {})):
                days.add(day)
        # The oldest day is leaving the feed, so its receipt stands. What shows up late is still recovered.
        oldest = day_of(state.start)
        known = receipts[oldest].digests if oldest in receipts else {}
        changed = oldest in days or any(
            known.get(hour) != value for hour, value in state.digests.get(oldest, {}).items()
        )
        recover_from = state.start if changed and oldest not in state.whole_days else None
        recover_from = min(filter(None, (recover_from, *state.changes)), default=None)
        chosen = tuple(day for day in state.whole_days if day in days)
        return replace(state, stage="compare", days=chosen, recover_from=recover_from)

    def _days_with_new_evidence(self, comparer: Comparer) -> set[date]:
        """Those of withheld events for which Sursa now lists a delivery."""
        keys = (
            entry.key
            for entry in self.due_index.list(DueCategory.WITHHELD)
            if comparer.witness.delivery_status(
                unquote(entry.key[1].partition("#")[2], errors="surrogatepass")
            )
        )
        rows = comparer.history.read(keys)
        return {day_of(row.created_at) for row in rows if row.state is State.WITHHELD and not row.erased}

    def _compare(self, state: Pass, comparer: Comparer, until: datetime) -> Pass:
        days = state.days[:DAYS_AT_ONCE]
        spans = tuple(map(Span.of_day, days))
        comparison = state.comparison or Comparison(spans, spans, changes=state.changes)
        drafts = {draft.day: draft for draft in state.drafts} or {
            day: Receipt(day, clock.now(), state.digests.get(day, {})) for day in days
        }
        for_mirrors = self._changed(days, state) if self.mirrors.deployed() != {} else set()
        for checked, reached in comparer.steps(comparison, until):
            comparison = reached
            for each in checked:
                day = day_of(each.at)
                drafts[day] = drafts[day].counting(each.type, each.outcome, each.finding)
                if state.stage == "compare" and _is_for_recovery(each, for_mirrors=day in for_mirrors):
                    state = state.with_recovery(day, compare_again=bool(each.finding and each.finding.fails))
        if comparison.stage != "done":
            return replace(state, comparison=comparison, drafts=tuple(drafts.values()))
        for draft in drafts.values():
            # The feed may have forgotten part of the day meanwhile, and then no receipt is written.
            if midnight(draft.day) >= clock.now() - FEED_KEEPS:
                self.receipts.put(draft)
        return replace(state, days=state.days[DAYS_AT_ONCE:], comparison=None, drafts=())

    def _changed(self, days: tuple[date, ...], state: Pass) -> set[date]:
        known = {day: receipt.digests for day, receipt in self.receipts.of(days).items()}
        return {day for day in days if known.get(day) != state.digests.get(day, {})}

    def _advance_bookmarks(self, admin: Admin) -> None:
        """So that a scheduled run never has more than about a day of deliveries to page through."""
        connection, progress = self.setup.connection.read(), self.setup.progress.read()
        if not (connection and connection.seen and progress):
            return

        def save(bookmarks: tuple[Bookmark, ...]) -> None:
            self.setup.progress.update(lambda found: replace(found, bookmarks=bookmarks))

        start = progress.checkpoint - OVERLAP
        with Deliveries(admin, connection.seen.id, start, progress.bookmarks, save) as deliveries:
            deliveries.read()


def _survey(state: Pass, comparer: Comparer) -> Pass:
    """Add one page of the feed to the days' digests, and look for changes of the endpoint that came late."""
    page = comparer.admin.feed(state.start, state.cursor)
    known = comparer.witness.progress.with_changes(state.changes)
    changes = state.changes + known.unseen_changes(comparer.changes.among(page.items))
    state = replace(state, trail=replies.followed(state.trail, page), changes=changes)
    digests = {day: dict(hours) for day, hours in state.digests.items()}
    for envelope, _ in events_of(page.items):
        if state.start <= envelope.created_at < state.end:
            add_to_digests(
                digests.setdefault(day_of(envelope.created_at), {}), envelope.id, envelope.created_at
            )
    return replace(
        state, stage="survey" if page.next_cursor else "choose", cursor=page.next_cursor, digests=digests
    )


def _is_for_recovery(checked: Checked, *, for_mirrors: bool) -> bool:
    """An event outside the scope leaves no row to show that it was seen, and may tell a mirror to look again."""
    if checked.outcome is Outcome.OUT_OF_SCOPE:
        return for_mirrors and not checked.has_row
    if checked.finding and checked.outcome is Outcome.WITHHELD:
        return not checked.finding.noted and (checked.finding.fails or not checked.has_row)
    if checked.finding and checked.outcome is Outcome.ACCEPTED:  # recovery may still bring it
        return not (checked.finding.noted or checked.has_row)
    return checked.outcome is Outcome.MISSING
