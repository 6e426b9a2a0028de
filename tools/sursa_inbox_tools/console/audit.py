"""The page Audit."""

from calendar import Calendar
from datetime import date, timedelta
from functools import partial

from flask import Blueprint, abort, render_template, request

from sursa_inbox import clock, wiring
from sursa_inbox.model.recovery.comparison import DAY, Span, day_of, midnight
from sursa_inbox.model.recovery.findings import Outcome
from sursa_inbox.model.recovery.receipt import RECEIPTS_KEPT
from sursa_inbox.model.recovery.window import FEED_KEEPS
from sursa_inbox_tools import parse
from sursa_inbox_tools.console.connection import current_stack
from sursa_inbox_tools.operations import actions, blind_spans, receipts
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.overlap import begin, overlapped

ACTIONS_SHOWN = 50

pages = Blueprint("audit", __name__)


@pages.get("/audit")
def index() -> str:
    stack, now = current_stack(), clock.now()
    today = day_of(now)
    try:
        day = day_of(parse.read_moment(request.args.get("day") or "24h", now))
    except ValueError as error:
        abort(400, str(error))
    if not today - RECEIPTS_KEPT <= day <= today:
        abort(
            400,
            f"Receipts are kept for {RECEIPTS_KEPT.days} days. Choose a day from {today - RECEIPTS_KEPT} to today.",
        )
    weeks = Calendar().monthdatescalendar(day.year, day.month)
    after = request.args.get("after")
    listed = begin(lambda: actions.page(stack, after, ACTIONS_SHOWN))
    failing_days = begin(lambda: receipts.failing_days(stack.inbox))
    days, ledger = receipts.calendar(stack.inbox, weeks[0][0], weeks[-1][-1]), wiring.ledger(stack.inbox)
    forgotten = [each for each, found in days.items() if not found and each <= day_of(now - FEED_KEEPS)]
    month = Span(midnight(weeks[0][0]), now - FEED_KEEPS)
    findings = receipt.findings if (receipt := days.get(day)) else ()
    finished = overlapped(partial(receipts.has_finished, stack.inbox), findings)
    try:
        shown, older = listed()
    except ValueError:
        abort(400, "The address is damaged. Go back, and follow the link again.")
    previous, following = _neighbours(day)
    return render_template(
        "audit.html",
        day=day,
        today=today,
        weeks=weeks,
        receipts=days,
        owed=receipts.owed(stack.inbox, ledger, forgotten, month),
        next_day=day + DAY,
        acceptances=[
            blind_spans.acceptance_view(each)
            for each in ledger.acceptances
            if each.span.meets(Span.of_day(day))
        ],
        previous=previous if previous >= today - RECEIPTS_KEPT else None,
        following=following if following <= today else None,
        outcomes=list(Outcome),
        label=Names(stack).label,
        actions=shown,
        older=older,
        failing_days=failing_days(),
        finished={each.id for each, has_finished in zip(findings, finished, strict=True) if has_finished},
    )


def _neighbours(day: date) -> tuple[date, date]:
    """The last day of the month before, and the first of the month after."""
    first = day.replace(day=1)
    return first - DAY, (first + timedelta(days=31)).replace(day=1)
