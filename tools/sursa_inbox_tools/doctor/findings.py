"""The result of a check."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sursa_inbox.aws.clients import AWS_ERRORS, advice
from sursa_inbox.errors import InboxError


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "warn", "fail", "skip"]
    check: str
    text: str


class Warn(Exception):
    """It works, but not as well as it could."""


class Skip(Exception):
    """There is nothing to check it on."""


def check(name: str, run: Callable[[], str]) -> Finding:
    """`run` returns what it found, or raises."""
    try:
        return Finding("ok", name, run())
    except Warn as warning:
        return Finding("warn", name, str(warning))
    except Skip as reason:
        return Finding("skip", name, str(reason))
    except (InboxError, *AWS_ERRORS) as error:
        return Finding("fail", name, f"{error} {advice(error)}".strip())
