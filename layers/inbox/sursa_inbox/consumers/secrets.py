"""Secrets for the user's own code."""

import logging
import os
from contextvars import ContextVar

from sursa_inbox.aws.clients import Clients
from sursa_inbox.aws.secrets import CachedSecret, Secret
from sursa_inbox.errors import SecretError

_secrets: dict[str, CachedSecret] = {}
_reading = ContextVar("reading", default=False)


def secret(name: str) -> str:
    """The environment variable `name` if it is set, else the secret `<stack>/consumers/<name>`."""
    if value := os.environ.get(name):
        return value
    if "INBOX_STACK" not in os.environ:
        raise SecretError(f"Set the environment variable {name}: outside a stack, secrets come from there.")
    path = f"{os.environ['INBOX_STACK']}/consumers/{name}"
    if path not in _secrets:
        _secrets[path] = CachedSecret(Secret(Clients(), path))
    if value := _read_unlogged(_secrets[path]).strip():
        return value
    raise SecretError(
        f"There is no secret {path}. Create it in Secrets Manager or, under `sursa-inbox dev`, "
        f"set the environment variable {name}."
    )


def _read_unlogged(stored: CachedSecret) -> str:
    """At DEBUG, botocore logs each request's credentials and each response's body."""
    for name in ("auth", "endpoint", "hooks", "parsers"):
        logging.getLogger(f"botocore.{name}").addFilter(_not_reading)
    token = _reading.set(True)
    try:
        return stored.read()
    finally:
        _reading.reset(token)


def _not_reading(_record: logging.LogRecord) -> bool:
    return not _reading.get()
