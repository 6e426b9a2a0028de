"""Turns the functions' log into one readable line per outcome."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from sursa_inbox.telemetry import logger
from sursa_inbox_tools.terminal import plain

Fields = dict[str, Any]

ABOUT = "{type} {object} {event_id}"
LINES = {
    "event_stored": ("stored", ABOUT),
    "test_stored": ("test", ABOUT + ", runs no handler"),
    "event_duplicate": ("duplicate", ABOUT),
    "event_unwanted": ("unwanted", ABOUT + ", no consumer takes this type"),
    "event_unreadable": ("unreadable", "{event_id}: {reason}"),
    "delivery_refused": ("refused", "{reason}"),
    "receiver_unavailable": ("503", "{reason}"),
    "handler_failed": ("failed", ABOUT + " in {consumer}, attempt {attempt}: {cause}; again in {retry_in} s"),
    "timer_set": ("timer", ABOUT + " in {consumer}, due at {due}"),
    "handler_waits": ("waits", ABOUT + " in {consumer}; again in {retry_in} s"),
    "lane_parked": ("parked", ABOUT + " in {consumer}, attempt {attempt}: {cause}"),
    "consumer_rested": ("resting", "{consumer} keeps failing; one call every {seconds} s until one succeeds"),
    "event_recovered": ("recovered", ABOUT + ", from the feed"),
    "event_withheld": ("withheld", ABOUT + ", with no proof that the endpoint may see it"),
    "reconcile_failed": ("error", "reading the feed: {reason}"),
    "endpoint_resumed": ("resumed", "the endpoint was paused, and the receiver works"),
    "endpoint_trouble": ("endpoint", "{reason}"),
    "secret_rotated": ("rotated", "the signing secret, with an overlap of {overlap_hours} h"),
    "replay_refused": ("refused", "the replay of {object} in {consumer}: {reason}"),
    "feed_gap": ("gap", "the feed no longer has the events from {start} to {end}"),
    "visit_failed": ("error", "{object}: {cause}"),
}


def line(word: str, text: str) -> str:
    return f"{datetime.now().astimezone():%H:%M:%S} {word:<10} {plain(text)}"


def narrate(name: str, fields: Fields) -> str | None:
    if fields.get("timer"):
        fields = fields | {"consumer": f"{fields['consumer']}'s timer {fields['timer']}"}
    if name == "event_handled":
        remarks = [
            fields["order"] if fields["order"] not in (None, "next") else None,
            f"attempt {fields['attempt']}" if (fields["attempt"] or 0) > 1 else None,
            fields["rerun"],
            fields["note"],
            fields.get("by") and f"by {fields['by']}",
        ]
        word = "skipped" if fields["outcome"] == "late" else fields["outcome"]
        remarks.append("late" if fields["outcome"] == "late" else None)
        return line(word, ", ".join([(ABOUT + " in {consumer}").format_map(fields), *filter(None, remarks)]))
    if name not in LINES:
        return None
    word, text = LINES[name]
    if name == "visit_failed" and fields.get("consumer"):
        text = "in {consumer}: {cause}"
    return line(word, text.format_map(defaultdict(str, fields)))


@contextmanager
def listening(listener: Callable[[str, Fields], None]) -> Iterator[None]:
    """Give each log line to `listener`, in place of printing it as JSON."""

    def divert(record: logging.LogRecord) -> bool:
        listener(str(record.msg), vars(record))
        return False

    level = logger.log_level
    logger.setLevel(logging.DEBUG)
    logger.addFilter(divert)
    try:
        yield
    finally:
        logger.removeFilter(divert)
        logger.setLevel(level)
