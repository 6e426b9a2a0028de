"""Telling which errors have one cause, though each message names its own object."""

import re

from sursa_inbox.model.keys import object_of

BLANK = "…"
FRAME = "\n  at "
HTTP_STATUS = (
    r"(?:\b(?:HTTP|HTTP Error|status|status code|code|answered|returned|error)[ :=(]{1,2}[45]\d\d\b"
    r"|\b[45]\d\d (?:Client|Server) Error)"
)
PARTICULARS = re.compile(
    rf"(?P<status>{HTTP_STATUS})"
    r"|(?P<host>https?://[^/\s'\"]+)[^\s'\"]*"
    r"|(?<!\w)(?:'[^']*'|\"[^\"]*\")"
    r"|[\w.+-]+@[\w.-]+"
    r"|(?<![\w-])[\w-]*\d[\w-]*(?:[.:][\w-]*\d[\w-]*)*",
    re.IGNORECASE,
)


def headline(message: str) -> str:
    return message.partition("\n")[0]


def pattern(message: str, partition: str) -> str:
    """The first line, without ids, numbers, quotations and addresses. An HTTP status and a URL's host stay."""
    kind, colon, text = headline(message).partition(": ")
    if " " in kind:  # the inbox's own sentence, which names no exception
        kind, colon, text = "", "", headline(message)
    text = PARTICULARS.sub(lambda found: found["status"] or (found["host"] or "") + BLANK, text)
    if subject := object_of(partition):
        text = re.sub(rf"(?<!\w){re.escape(subject[1])}(?!\w)", BLANK, text) if subject[1] in text else text
    return kind + colon + text


def place(message: str) -> str:
    """The innermost frame, if the message has any."""
    return headline(message.partition(FRAME)[2])


def safe_name(message: str) -> str:
    """For a record, which outlasts an erasure: the exception's class, and none of its text."""
    kind = headline(message).partition(": ")[0]
    return kind if re.fullmatch(r"[\w.]+", kind) else "an error"
