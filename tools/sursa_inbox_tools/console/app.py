"""The console as a Flask application."""

import secrets
from collections.abc import Callable
from typing import Any

from flask import Flask
from flask_bootstrap import Bootstrap5  # type: ignore[import-untyped]

from sursa_inbox_tools.console import audit, display, errors, events, freshness, overview, plans
from sursa_inbox_tools.console.connection import Connection
from sursa_inbox_tools.console.guard import Guard
from sursa_inbox_tools.stack_lookup import Stack

LARGEST_REQUEST = 64 * 1024


def create_app(find_stack: Callable[[], Stack], *, token: str, port: int, read_only: bool = False) -> Flask:
    app = Flask(__name__)
    app.config.update(
        MAX_CONTENT_LENGTH=LARGEST_REQUEST,
        # Flask's session carries only the message that follows a change.
        SECRET_KEY=secrets.token_bytes(32),
        SESSION_COOKIE_NAME="sursa-inbox-notice",
        SESSION_COOKIE_SAMESITE="Strict",
    )
    Guard(token, port, read_only=read_only).protect(app)
    Bootstrap5(app)
    display.install(app.jinja_env)
    app.jinja_env.globals["read_only"] = read_only
    errors.install(app)
    connection = app.extensions["connection"] = Connection(find_stack)
    app.extensions["shown_plans"] = plans.ShownPlans()
    for module in (overview, events, audit, plans, freshness):
        app.register_blueprint(module.pages)

    @app.context_processor
    def on_every_page() -> dict[str, Any]:
        return {"stack": connection.last}

    return app
