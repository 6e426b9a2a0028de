"""The pages that say what went wrong, and what to do next."""

from flask import Flask, g, render_template, request
from werkzeug.exceptions import HTTPException

from sursa_inbox.aws.clients import AWS_ERRORS, advice, needs_sign_in
from sursa_inbox.errors import InboxError
from sursa_inbox_tools.console.connection import connection
from sursa_inbox_tools.stack_lookup import NoDev

Reply = tuple[str, int]


def install(app: Flask) -> None:
    app.register_error_handler(HTTPException, _refused)
    app.register_error_handler(InboxError, _not_possible)
    app.register_error_handler(NoDev, _dev_is_gone)
    for kind in AWS_ERRORS:
        app.register_error_handler(kind, _aws_failed)


def _refused(error: HTTPException) -> Reply:
    status = error.code or 500
    if not g.get("admitted"):  # a stranger does not learn the stack's name
        return render_template("locked.html", message=error.description), status
    messages = {
        404: "There is no such page. Go on from the overview, or search for an event's id.",
        500: "This is a fault in the console. The terminal that runs it has the traceback.",
    }
    return _page(error.name, messages.get(status, error.description or ""), status)


def _not_possible(error: InboxError) -> Reply:
    return _page("That is not possible", str(error), 409)


def _dev_is_gone(error: NoDev) -> Reply:
    connection().drop()
    return _page("sursa-inbox dev does not answer", str(error), 502)


def _aws_failed(error: Exception) -> Reply:
    connection().drop()
    if (stack := connection().last) and stack.local_aws:
        return _page(
            "A call to sursa-inbox dev failed",
            "Look at the terminal in which you started it.",
            502,
            str(error),
        )
    if needs_sign_in(error):
        title = "Your AWS credentials have expired or are missing"
        next_step = (
            "Sign in again in a terminal, as with `aws sso login`, and then try again here. If the credentials "
            "came from environment variables, start the console again with new ones."
        )
    else:
        title = "A call to AWS failed"
        next_step = advice(error) or "Check your network, and try again."
    if request.method == "POST":
        next_step += " Part of the change may have been made: its plan shows what is left."
    return _page(title, next_step, 502, detail=str(error))


def _page(title: str, message: str, status: int, detail: str = "") -> Reply:
    page = render_template("error.html", title=title, message=message, detail=detail, may_pass=status >= 500)
    return page, status
