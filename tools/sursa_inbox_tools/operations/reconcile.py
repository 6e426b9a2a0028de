"""Reading Sursa's feed now, and recovering what is missing."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from sursa_inbox import clock, wiring
from sursa_inbox.errors import InboxError
from sursa_inbox.model.recovery.coverage import BlindSpan
from sursa_inbox.model.recovery.window import FEED_KEEPS, Window
from sursa_inbox.recovery.reconcile import Report, Request
from sursa_inbox_tools.operations.outcomes import Refused
from sursa_inbox_tools.payloads import from_payload, to_payload
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import moment

COUNTS = ("seen", "known", "recovered", "out_of_scope", "withheld", "unreadable")


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    request: Request
    starts_before_feed: bool  # part of the span is older than what Sursa keeps

    @property
    def summary(self) -> str:
        since, until = self.request.since, self.request.trust_until
        text = f"Recover what is missing from {moment(since) if since else 'the checkpoint'} on"
        if self.request.trust_scope:
            text += ", trusting the scope" + (f" until {moment(until)}" if until else "")
        return f"{text}."


@dataclass(frozen=True)
class Result:
    window: Window
    gap: tuple[datetime, datetime] | None  # events of this span had left the feed
    possible_losses: tuple[BlindSpan, ...] = ()

    @property
    def counts(self) -> dict[str, int]:
        return {name: self.window.counts.get(name, 0) for name in COUNTS}


def plan(
    stack: Stack,
    since: datetime | None = None,
    *,
    dry_run: bool = False,
    trust_scope: bool = False,
    until: datetime | None = None,
) -> Plan:
    """What is missing is known only from the feed, so a dry run is applied too, and stores nothing."""
    if not dry_run:
        stack.check_version()
    oldest = clock.now() - FEED_KEEPS - timedelta(minutes=1)
    request = Request(since, dry_run, trust_scope=trust_scope, trust_until=until)
    return Plan(stack, request, starts_before_feed=since is not None and since < oldest)


def apply(plan: Plan, report: Callable[[str], None]) -> Result:
    request, gap = plan.request, None
    report("Reading the feed")
    while True:
        reply = _run_slice(plan.stack, request)
        gap = gap or reply.gap
        if reply.status == "done":
            assert reply.window is not None
            return Result(reply.window, (gap.start, gap.end) if gap else None, reply.possible_losses)
        if reply.status == "off":
            raise (InboxError if request.window else Refused)(f"Recovery is off. {reply.reason}")
        request = replace(request, window=reply.window)
        if reply.status == "busy":
            report(f"{reply.reason} Waiting for it.")
            clock.sleep(2)
        elif reply.window:
            report(f"{'Releasing' if reply.window.whole else 'Reading'}: {tally(reply.window)}")


def _run_slice(stack: Stack, request: Request) -> Report:
    if stack.access.own_admin_key:
        return wiring.reconciler(stack.inbox, stack.access).reconcile(
            clock.now() + timedelta(seconds=request.seconds), request
        )
    payload = {"request": to_payload(request)}
    return from_payload(Report, stack.invoke("Reconciler", payload))


def tally(window: Window) -> str:
    shown = (name for name in COUNTS if name != "unreadable" or window.counts.get(name))
    return ", ".join(f"{window.counts.get(name, 0):,} {name.replace('_', ' ')}" for name in shown)
