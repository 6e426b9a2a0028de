"""The console as a Flask application."""

from collections.abc import Callable

from flask import Flask

from sursa_inbox_tools.console.guard import Guard
from sursa_inbox_tools.stack_lookup import Stack


def create_app(find_stack: Callable[[], Stack], *, token: str, port: int, read_only: bool = False) -> Flask:
    app = Flask(__name__)
    Guard(token, port, read_only=read_only).protect(app)
    app.add_url_rule("/", "overview", lambda: {"stack": find_stack().name})
    return app
