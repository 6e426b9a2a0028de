"""Secrets for the user's own code."""

import os

from sursa_inbox.aws.clients import Clients
from sursa_inbox.aws.secrets import CachedSecret, Secret
from sursa_inbox.errors import SecretError
from sursa_inbox.unlogged import unlogged

_secrets: dict[str, CachedSecret] = {}


def secret(name: str) -> str:
    """The environment variable `name` if it is set, else the secret `<stack>/consumers/<name>`."""
    if value := os.environ.get(name):
        return value
    if "INBOX_STACK" not in os.environ:
        raise SecretError(f"Set the environment variable {name}: outside a stack, secrets come from there.")
    path = f"{os.environ['INBOX_STACK']}/consumers/{name}"
    if path not in _secrets:
        _secrets[path] = CachedSecret(Secret(Clients(), path))
    with unlogged():
        value = _secrets[path].read().strip()
    if value:
        return value
    raise SecretError(
        f"There is no secret {path}. Create it in Secrets Manager or, under `sursa-inbox dev`, "
        f"set the environment variable {name}."
    )
