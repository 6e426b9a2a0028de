"""The spans that nothing vouches for, and the losses that were accepted, as an operator is told of them."""

from dataclasses import replace

from sursa_inbox import clock, wiring
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.recovery.coverage import LONGEST_UNSEEN, BlindReason, BlindSpan
from sursa_inbox.model.recovery.loss import Acceptance
from sursa_inbox.model.recovery.window import FEED_KEEPS, Progress
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.wording import count, moment

CAUSES = {
    BlindReason.DISCONNECTED: "the stack was disconnected",
    BlindReason.DISABLED: "the endpoint was disabled or gone",
    BlindReason.REPLACED: "the endpoint was replaced",
    BlindReason.CHANGED: "the endpoint was changed, and may have been disabled",
    BlindReason.UNSEEN: "the endpoint was not looked at for over 2 hours, and may have been disabled",
    BlindReason.TOO_OLD: "Sursa's list of deliveries does not reach that far back",
    BlindReason.FORGOTTEN: "the endpoint's history is not kept that far back",
    BlindReason.UNREAD: "it left the feed before it was read",
}
MOST_NAMED = 3


def views(inbox: Inbox, progress: Progress, flags: str) -> list[View]:
    """Every blind span, oldest first. `withheld` marks those that need an operator."""
    losses = wiring.ledger(inbox).possible_losses(progress)
    spans = progress.blind_spans
    if not progress.coverage.ended and clock.now() - progress.last_look > LONGEST_UNSEEN:
        spans.append(BlindSpan(progress.last_look, None, BlindReason.UNSEEN))
    others = [each for each in spans if replace(each, withheld=True) not in losses]
    return [view(span, flags) for span in sorted([*losses, *others], key=lambda each: each.start)]


def view(span: BlindSpan, flags: str) -> View:
    in_feed = span.end is None or span.end > clock.now() - FEED_KEEPS
    return {
        "from": moment(span.start),
        "to": moment(span.end) if span.end else None,
        "reason": span.reason.value,
        "withheld": span.withheld,
        "command": span.command + flags if in_feed else None,
        "accept_command": span.accept_command + flags,
    }


def in_words(span: View) -> str:
    when = f"from {span['from']} to {span['to']}" if span["to"] else f"since {span['from']}"
    text = f"Nothing vouches for the time {when}, as {CAUSES[BlindReason(span['reason'])]}."
    if not span["withheld"]:
        return f"{text} Its events may be withheld. To bring them in: {span['command']}"
    steps = [
        f"{text} Events of that time may be lost.",
        span["command"] and f"To bring in what can be proved: {span['command']}",
        f"To accept the loss{' of the rest' if span['command'] else ''}: {span['accept_command']}",
    ]
    return "\n".join(filter(None, steps))


def acceptance_view(acceptance: Acceptance) -> View:
    span = None if acceptance.events else acceptance.span
    return {
        "at": moment(acceptance.at),
        "who": acceptance.who,
        "reason": acceptance.reason,
        "events": list(acceptance.events),
        "from": moment(span.start) if span else None,
        "to": moment(span.end) if span else None,
    }


def acceptance_in_words(acceptance: View) -> str:
    events = acceptance["events"]
    what = f"any loss from {acceptance['from']} to {acceptance['to']}"
    if events:
        what = (
            f"the loss of {', '.join(events) if len(events) <= MOST_NAMED else count(len(events), 'event')}"
        )
    return f"{acceptance['who']} accepted {what} at {acceptance['at']}: {acceptance['reason']}"
