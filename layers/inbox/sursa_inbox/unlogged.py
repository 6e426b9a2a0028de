"""Keeping a request out of the log, whatever level the user's code has set."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# botocore logs credentials and bodies. urllib3 logs paths, which may hold a token.
_LOGGERS = (
    *(f"botocore.{name}" for name in ("auth", "endpoint", "hooks", "parsers")),
    *(f"urllib3.{name}" for name in ("connection", "connectionpool")),
)
_muted = ContextVar("muted", default=False)


@contextmanager
def unlogged() -> Iterator[None]:
    """The user's other requests, in other threads too, are logged as before."""
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_not_muted)
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def _not_muted(_record: logging.LogRecord) -> bool:
    return not _muted.get()
