"""The spans that the endpoint's deliveries cannot speak for, as an operator is told of them."""

from sursa_inbox.model.coverage import BlindReason, BlindSpan
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.wording import moment

CAUSES = {
    BlindReason.DISCONNECTED: "the stack was disconnected",
    BlindReason.DISABLED: "the endpoint was disabled or gone",
    BlindReason.REPLACED: "the endpoint was replaced",
    BlindReason.UNSEEN: "the endpoint could not be looked at and may have been disabled",
    BlindReason.TOO_OLD: "its list does not reach that far back",
}


def view(span: BlindSpan, flags: str) -> View:
    return {
        "from": moment(span.start),
        "to": moment(span.end) if span.end else None,
        "reason": span.reason.value,
        "withheld": span.withheld,
        "command": span.command + flags,
    }


def in_words(span: View) -> str:
    when = f"from {span['from']} to {span['to']}" if span["to"] else f"since {span['from']}"
    return (
        f"Sursa lists no deliveries {when}, as {CAUSES[BlindReason(span['reason'])]}. Events of that time "
        f"{'were' if span['withheld'] else 'may be'} withheld. To bring them in: {span['command']}"
    )
