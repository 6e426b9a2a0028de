"""Showing a plan, and applying it once someone has agreed to it."""

import secrets
from threading import Lock

from flask import Blueprint, abort, current_app, flash, redirect, render_template, request
from flask.typing import ResponseReturnValue

from sursa_inbox_tools.console.changes import PLANNERS, BadForm, Change
from sursa_inbox_tools.console.connection import connection, current_stack
from sursa_inbox_tools.console.events import filters_in_url
from sursa_inbox_tools.operations import actions, jobs
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.selection import STATES

MOST_REMEMBERED = 200

pages = Blueprint("plans", __name__)


class ShownPlans:
    """Each has a ticket that is good once, so that a second click does not replay an event twice."""

    def __init__(self) -> None:
        self._extents: dict[tuple[str, str], tuple[int, ...]] = {}
        self._lock = Lock()

    def add(self, change: Change) -> str:
        ticket = secrets.token_urlsafe()
        with self._lock:
            self._extents[ticket, request.full_path] = change.extent
            if len(self._extents) > MOST_REMEMBERED:
                del self._extents[next(iter(self._extents))]
        return ticket

    def take(self, ticket: str) -> tuple[int, ...] | None:
        with self._lock:
            return self._extents.pop((ticket, request.full_path), None)


@pages.get("/job")
def job_form(problem: str | None = None) -> str:
    specs = sorted(current_stack().catalog.specs.values(), key=lambda spec: spec.label)
    return render_template(
        "job.html",
        specs=specs,
        filters=filters_in_url(),
        states=STATES,
        rate=jobs.default_rate(current_stack()),
        problem=problem,
    )


@pages.route("/plan/<verb>", methods=["GET", "POST"])
def plan(verb: str) -> ResponseReturnValue:
    if verb not in PLANNERS:
        abort(404)
    shown_plans: ShownPlans = current_app.extensions["shown_plans"]
    stack = connection().stack(for_change=True)
    try:
        change = PLANNERS[verb](stack)
    except BadForm as error:
        return job_form(str(error)), 400
    if isinstance(change, NothingToDo):
        return render_template("nothing_to_do.html", message=change.message)

    def show(warning: str | None = None) -> str:
        return render_template(
            "plan.html",
            change=change,
            ticket=shown_plans.add(change),
            warning=warning,
            most=actions.LONGEST_REASON,
        )

    if request.method != "POST":
        return show()
    if (agreed := shown_plans.take(request.form.get("ticket", ""))) is None:
        return show(
            "That form was sent already, or is too old. Nothing more was changed. This is the plan now."
        ), 409
    if any(now > then for now, then in zip(change.extent, agreed, strict=True)):
        return show(
            "The plan has grown since it was shown, so nothing was changed. This is the plan now."
        ), 409
    with actions.recording(stack, change.intent, reason=request.form.get("reason"), face="console"):
        done = change.apply()
    flash(done)
    return redirect(change.then, 303)
