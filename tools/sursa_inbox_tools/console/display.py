"""How values appear in a page."""

import re
from collections.abc import Iterator
from datetime import datetime

from flask import url_for
from jinja2 import Environment
from markupsafe import Markup

from sursa_inbox import clock
from sursa_inbox.model.keys import object_of
from sursa_inbox_tools import explanations, wording
from sursa_inbox_tools.operations.causes import headline
from sursa_inbox_tools.operations.views import consumer_name
from sursa_inbox_tools.terminal import plain_lines

LONGEST_COLOURED = 100_000  # characters
JSON_TOKEN = re.compile(
    r'(?P<key>"(?:[^"\\]|\\.)*+"(?=:))|(?P<string>"(?:[^"\\]|\\.)*+"?)|(?P<literal>[-\w.+]+)|(?P<plain>[^-\w.+"]+)'
)
TONES = {
    "good": ("done", "closed", "running", "up to date"),
    "bad": (
        "parked",
        "unreadable",
        "overdue",
        "removed",
        "not loaded",
        "not-loaded",
        "expired",
        "failed",
        "not-deployed",
        "missed",
        "no record",
    ),
    "warn": ("retrying", "resting", "paused", "withheld", "not given"),
    "busy": (
        "new",
        "wait",
        "waiting",
        "held",
        "catching-up",
        "debouncing",
        "set",
        "due",
        "postponed",
        "on its way",
    ),
}


def install(environment: Environment) -> None:
    environment.finalize = _visible
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.globals["explanations"] = explanations
    environment.filters.update(
        ago=ago,
        count=wording.count,
        consumer=consumer_name,
        headline=headline,
        json_tokens=json_tokens,
        limits=explanations.limits,
        moment=lambda when: wording.moment(_time(when)),
        number="{:,}".format,
        object_url=object_url,
        seconds=wording.seconds,
        tone=tone,
    )


def _visible(value: object) -> object:
    """Jinja escapes markup. This shows control and direction characters, which could disguise the text."""
    return plain_lines(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _time(when: str | datetime) -> datetime:
    return datetime.fromisoformat(when) if isinstance(when, str) else when


def ago(when: str | datetime) -> str:
    distance = clock.now() - _time(when)
    return (
        f"{wording.span(distance)} ago" if distance.total_seconds() >= 0 else f"in {wording.span(distance)}"
    )


def tone(state: str) -> str:
    return next((name for name, states in TONES.items() if state in states), "quiet")


def object_url(name: str) -> str | None:
    """None if the event has no object, or one whose id no address can hold."""
    subject = object_of(f"object#{name}") if name != "-" else None
    if subject is None or re.search("[\ud800-\udfff]", "".join(subject)):
        return None
    return url_for("events.of_object", type=subject[0], id=subject[1])


def json_tokens(body: str) -> Iterator[tuple[str, str]]:
    """The indented body in pieces, each with its kind."""
    text = explanations.indented(body)
    if len(text) > LONGEST_COLOURED:
        yield "plain", text
    else:
        yield from ((match.lastgroup or "plain", match[0]) for match in JSON_TOKEN.finditer(text))
