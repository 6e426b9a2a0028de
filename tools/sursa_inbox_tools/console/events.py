"""The pages Events, One event and One object."""

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from sursa_inbox import clock
from sursa_inbox.model.keys import ShortenedKey
from sursa_inbox_tools import explanations, parse
from sursa_inbox_tools.console.connection import current_stack
from sursa_inbox_tools.operations import look
from sursa_inbox_tools.operations.selection import STATES

FILTERS = ("type", "object", "state", "consumer", "source", "since", "until", "text")

pages = Blueprint("events", __name__)


def filters_in_url() -> dict[str, list[str]]:
    given = {name: [text for text in request.args.getlist(name) if text.strip()] for name in FILTERS}
    return {name: texts for name, texts in given.items() if texts}


@pages.get("/events")
def index() -> ResponseReturnValue:
    stack, filters, after = current_stack(), filters_in_url(), request.args.get("after") or None
    form = {"filters": filters, "states": STATES, "after": after}
    try:
        selection = parse.selection(filters, clock.now())
    except ValueError as error:
        return render_template("events.html", problem=str(error), **form), 400
    return render_template(
        "events.html", page=look.page(stack, selection, after), newest_first=selection.newest_first, **form
    )


@pages.get("/find")
def find() -> ResponseReturnValue:
    """The search box takes an event's id, or an object."""
    if not (text := parse.bare(request.args.get("q", ""))):
        return redirect(url_for(".index"))
    try:
        object_type, object_id = parse.read_object(text)
    except ValueError:
        return redirect(url_for(".one", id=text))
    if isinstance(object_id, ShortenedKey) or not object_id.isprintable():  # no address can hold the id
        return redirect(url_for(".index", object=text))
    return redirect(url_for(".of_object", type=object_type, id=object_id))


# Ids are in the query, since a browser would rewrite a path that holds ".." or a slash.
@pages.get("/event")
def one() -> ResponseReturnValue:
    stack, event_id = current_stack(), required("id")
    if look.is_stored(stack, event_id):
        return render_template("event.html", records=list(look.event_details(stack, event_id)))
    trace = look.trace(stack, event_id)
    answer = explanations.answer(trace, stack.flags)
    return render_template("not_stored.html", trace=trace, answer=answer), 404


@pages.get("/object")
def of_object() -> str:
    subject = required("type"), required("id")
    found = look.of_object(current_stack(), subject)
    lanes = {lane["consumer"]: lane for lane in found.lanes}
    consumers = sorted({*lanes, *(name for event in found.events for name in event["consumers"])})
    return render_template(
        "object.html",
        subject=subject,
        events=found.events,
        total=found.total,
        lanes=lanes,
        consumers=consumers,
    )


def required(name: str) -> str:
    if not (value := request.args.get(name, "")).strip():
        abort(400, f"The address lacks `{name}`. Go back, and follow the link again.")
    return value
