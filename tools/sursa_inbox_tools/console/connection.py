"""The stack, for a process that outlives deployments and credentials."""

from collections.abc import Callable
from copy import copy
from datetime import timedelta
from threading import Lock

from flask import current_app, g

from sursa_inbox import clock
from sursa_inbox.aws.stacks import describe_stack
from sursa_inbox_tools.stack_lookup import Stack

CATALOG_KEPT = timedelta(seconds=10)


class Connection:
    def __init__(self, find_stack: Callable[[], Stack]) -> None:
        self.last: Stack | None = None  # so that an error page still names the stack
        self._find_stack = find_stack
        self._usable = False
        self._renewed_at = clock.now()
        self._lock = Lock()

    def stack(self, *, for_change: bool = False) -> Stack:
        with self._lock:
            if not (self.last and self._usable):
                self.last, self._usable = self._find_stack(), True
            elif for_change or clock.now() - self._renewed_at > CATALOG_KEPT:
                # A copy, since other requests are using the old one. It asks for the consumers anew.
                self.last, self._renewed_at = copy(self.last), clock.now()
                vars(self.last).pop("catalog", None)
            stack = self.last
        stack.check_dev()
        # The version check must see a deployment that was made after the console started.
        if for_change and stack.status != "local" and (found := describe_stack(stack.clients, stack.name)):
            stack.status, stack.outputs = found
        return stack

    def drop(self) -> None:
        """boto3 reads a credentials file once for each session, so signing in again needs a new one."""
        self._usable = False


def connection() -> Connection:
    found: Connection = current_app.extensions["connection"]
    return found


def current_stack() -> Stack:
    """The same one for the whole request."""
    if "stack" not in g:
        g.stack = connection().stack()
    stack: Stack = g.stack
    return stack
