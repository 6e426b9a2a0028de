"""The page Audit."""

from calendar import Calendar
from datetime import date, timedelta
from itertools import islice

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
from sursa_inbox_tools.overlap import begin

ACTIONS_SHOWN = 50

pages = Blueprint("audit", __name__)


@pages.get("/audit")
def index() -> str:
    stack, now = current_stack(), clock.now()
    today = day_of(now)
    try:
        day = day_of(parse.read_moment(request.args.get("day") or "24h", now))
        until = parse.read_moment(text, now) if (text := request.args.get("until")) else None
    except ValueError as error:
        abort(400, str(error))
    if not today - RECEIPTS_KEPT <= day <= today:
        abort(
            400,
            f"Receipts are kept for {RECEIPTS_KEPT.days} days. Choose a day from {today - RECEIPTS_KEPT} to today.",
        )
    weeks = Calendar().monthdatescalendar(day.year, day.month)
    listed = begin(lambda: list(islice(actions.listed(stack, until=until), ACTIONS_SHOWN + 1)))
    days, ledger = receipts.calendar(stack.inbox, weeks[0][0], weeks[-1][-1]), wiring.ledger(stack.inbox)
    forgotten = [each for each, found in days.items() if not found and each <= day_of(now - FEED_KEEPS)]
    month = Span(midnight(weeks[0][0]), now - FEED_KEEPS)
    shown, older = listed()[:ACTIONS_SHOWN], listed()[ACTIONS_SHOWN:]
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
        # A listed time is cut to the second, so the next page starts at the end of that second.
        older=older[0]["at"].replace("Z", ".999999Z") if older else None,
    )


def _neighbours(day: date) -> tuple[date, date]:
    """The last day of the month before, and the first of the month after."""
    first = day.replace(day=1)
    return first - DAY, (first + timedelta(days=31)).replace(day=1)
