"""A schedule calls this every minute."""

from functools import cache

from sursa_inbox.aws.inbox import Inbox
from sursa_inbox.sweep import sweep


@cache
def inbox() -> Inbox:
    return Inbox.from_environment()


def handle(_schedule: object, _context: object) -> dict[str, int]:
    return {"notices": sweep(inbox())}
