"""The pages Overview and Failures."""

from flask import Blueprint, render_template, request

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS, advice
from sursa_inbox_tools.console.chart import Chart
from sursa_inbox_tools.console.connection import current_stack
from sursa_inbox_tools.operations import activity, alarm_topic, blind_spans, failures, job_work, status
from sursa_inbox_tools.overlap import begin

FIRST_SCREEN_LANES = 500

pages = Blueprint("overview", __name__)


@pages.get("/")
def index() -> str:
    stack = current_stack()
    asked = begin(lambda: activity.alarms(stack))
    report = status.read(stack, lambda _: None)
    try:
        alarms, alarms_problem = asked(), None
    except AWS_ERRORS as error:  # the rest of the page is worth having without them
        alarms, alarms_problem = [], f"{error} {advice(error)}"
    return render_template(
        "overview.html",
        report=report,
        chart=Chart.of_hours(report["last_day"], clock.now()),
        alarms=alarms,
        job_in_words=job_work.in_words,
        unheard=alarm_topic.UNHEARD if report["alarms_heard"] is False else None,
        alarms_problem=alarms_problem,
        blind_spans=[
            blind_spans.in_words(each) for each in report["recovery"]["blind_spans"] if each["withheld"]
        ],
    )


@pages.get("/failures")
def failure_groups() -> str:
    consumer = request.args.get("consumer", "").strip() or None
    most_lanes = None if "all" in request.args else FIRST_SCREEN_LANES
    found = failures.groups(current_stack(), consumer, most_lanes=most_lanes)
    return render_template("failures.html", failures=found, consumer=consumer)
