"""X-Ray's trace header. It holds only ids."""

import os

VARIABLE = "_X_AMZN_TRACE_ID"  # Lambda sets it for each invocation, and the tracing libraries read it


def is_on() -> bool:
    return "INBOX_TRACING" in os.environ


def current() -> str | None:
    """This invocation's, if the stack has `Tracing`."""
    return os.environ.get(VARIABLE) if is_on() else None
