"""A schedule calls this, and `sursa-inbox reconcile` does with a request."""

from datetime import timedelta
from functools import cache
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext
from pydantic import TypeAdapter

from sursa_inbox import clock, wiring
from sursa_inbox.inbox import Inbox
from sursa_inbox.recovery.reconcile import Report, Request

RESERVE_SECONDS = 120  # for the page that is under way

REQUEST, REPORT = TypeAdapter(Request), TypeAdapter(Report)


@cache
def inbox() -> Inbox:
    return Inbox.from_environment()


def handle(payload: dict[str, Any], context: LambdaContext) -> Any:
    request = REQUEST.validate_python(payload["request"]) if "request" in payload else None
    seconds = request.seconds if request else context.get_remaining_time_in_millis() / 1000 - RESERVE_SECONDS
    report = wiring.reconciler(inbox()).reconcile(clock.now() + timedelta(seconds=seconds), request)
    return REPORT.dump_python(report, mode="json")
