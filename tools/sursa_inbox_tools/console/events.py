"""The pages Events, One event and One object."""

from dataclasses import replace

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from sursa_inbox import clock
from sursa_inbox.model.keys import ShortenedKey
from sursa_inbox_tools import explanations, parse
from sursa_inbox_tools.console.connection import current_stack
from sursa_inbox_tools.console.freshness import pinned_at
from sursa_inbox_tools.operations import finding, look, why
from sursa_inbox_tools.operations.selection import STATES, Selection
from sursa_inbox_tools.overlap import begin
from sursa_inbox_tools.stack_lookup import NoSuchConsumer

FILTERS = ("type", "object", "state", "consumer", "source", "since", "until", "text")

pages = Blueprint("events", __name__)


def filters_in_url() -> dict[str, list[str]]:
    given = {name: [text for text in request.args.getlist(name) if text.strip()] for name in FILTERS}
    return {name: texts for name, texts in given.items() if texts}


def selection_of(filters: dict[str, list[str]]) -> Selection:
    """Raises ValueError."""
    selection = parse.selection(filters, clock.now())
    return replace(selection, until=min(filter(None, (selection.until, pinned_at())), default=None))


@pages.get("/events")
def index() -> ResponseReturnValue:
    stack, filters, after = current_stack(), filters_in_url(), request.args.get("after") or None
    form = {"filters": filters, "states": STATES, "after": after, "pinned_at": pinned_at()}
    try:
        selection = selection_of(filters)
    except ValueError as error:
        return render_template("events.html", problem=str(error), **form), 400
    try:
        page = look.page(stack, selection, after)
    except NoSuchConsumer as error:
        return render_template("events.html", problem=str(error), **form), 400
    return render_template("events.html", page=page, newest_first=selection.newest_first, **form)


@pages.get("/find")
def find() -> ResponseReturnValue:
    if not (text := parse.bare(request.args.get("q", ""))):
        return redirect(url_for(".index"))
    meant = finding.meant_by(current_stack(), text)
    if isinstance(meant, Selection):
        return redirect(url_for(".index", text=meant.text))
    if isinstance(meant, str):
        return redirect(url_for(".one", id=meant))
    object_type, object_id = meant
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
    stack, subject = current_stack(), (required("type"), required("id"))
    answer = begin(lambda: why.explain(stack, subject))
    found = look.of_object(stack, subject)
    lanes = {lane["consumer"]: lane for lane in found.lanes}
    consumers = sorted({*lanes, *(name for event in found.events for name in event["consumers"])})
    return render_template(
        "object.html",
        subject=subject,
        answer=answer(),
        events=found.events,
        total=found.total,
        lanes=lanes,
        consumers=consumers,
    )


def required(name: str) -> str:
    if not (value := request.args.get(name, "")).strip():
        abort(400, f"The address lacks `{name}`. Go back, and follow the link again.")
    return value
