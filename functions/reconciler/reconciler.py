"""A schedule calls this, and the commands `reconcile`, `audit`, `show` and `why` do with a request."""

from datetime import timedelta
from functools import cache
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext
from pydantic import TypeAdapter

from sursa_inbox import clock, wiring
from sursa_inbox.inbox import Inbox
from sursa_inbox.recovery.audit import AuditReport, AuditRequest, Trace
from sursa_inbox.recovery.inquiry import Inquiry, Lacking, inquire
from sursa_inbox.recovery.reconcile import Report, Request

RESERVE_SECONDS = 120  # for the page that is under way

REQUEST, REPORT = TypeAdapter(Request), TypeAdapter(Report)
AUDIT_REQUEST, AUDIT_REPORT, TRACE = TypeAdapter(AuditRequest), TypeAdapter(AuditReport), TypeAdapter(Trace)
INQUIRY, LACKING = TypeAdapter(Inquiry), TypeAdapter(Lacking)


@cache
def inbox() -> Inbox:
    return Inbox.from_environment()


def handle(payload: dict[str, Any], context: LambdaContext) -> Any:
    if "audit" in payload:
        audited = wiring.auditor(inbox()).audit(AUDIT_REQUEST.validate_python(payload["audit"]))
        return AUDIT_REPORT.dump_python(audited, mode="json")
    if "trace" in payload:
        return TRACE.dump_python(wiring.auditor(inbox()).trace(payload["trace"]), mode="json")
    if "why" in payload:
        return LACKING.dump_python(
            inquire(wiring.auditor(inbox()), INQUIRY.validate_python(payload["why"])), mode="json"
        )
    request = REQUEST.validate_python(payload["request"]) if "request" in payload else None
    seconds = request.seconds if request else context.get_remaining_time_in_millis() / 1000 - RESERVE_SECONDS
    until = clock.now() + timedelta(seconds=seconds)
    try:
        report = wiring.reconciler(inbox()).reconcile(until, request)
    finally:
        if not request:  # mirrors need only the reader key, so a feed that fails does not stop this
            wiring.mirror_keeper(inbox()).compare_owed(until)
    if not request and report.status == "done":
        wiring.daily_pass(inbox()).run(until)
    return REPORT.dump_python(report, mode="json")
