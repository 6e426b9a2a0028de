"""How old a page is. `static/freshness.js` says so, and asks here whether the console still answers."""

from datetime import datetime

from flask import Blueprint, abort, g, request

from sursa_inbox import clock
from sursa_inbox_tools import parse
from sursa_inbox_tools.console.connection import current_stack

pages = Blueprint("freshness", __name__)


@pages.before_app_request
def note_time() -> None:
    g.read_at = clock.now()


@pages.get("/alive")
def alive() -> str:
    current_stack()
    return ""


def pinned_at() -> datetime | None:
    """The time at which the page was paused, or its form was shown. Events that came later are left out."""
    try:
        return parse.read_moment(text, clock.now()) if (text := request.args.get("as_of")) else None
    except ValueError as error:
        abort(400, str(error))
