"""Serving the console on this machine."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sursa_inbox_tools import loopback
from sursa_inbox_tools.console.app import create_app
from sursa_inbox_tools.stack_lookup import Stack


@contextmanager
def serving(find_stack: Callable[[], Stack], port: int = 0, read_only: bool = False) -> Iterator[str]:
    """Yields the link, whose token is good until this ends."""
    token = secrets.token_urlsafe(32)
    with loopback.serving(
        lambda bound: create_app(find_stack, token=token, port=bound, read_only=read_only), port
    ) as address:
        yield f"{address}/?token={token}"
