"""Keeps a failure in one part of a sweep from the others."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.errors import InboxError
from sursa_inbox.telemetry import explain, logger

P = ParamSpec("P")
T = TypeVar("T")


class Parts:
    def __init__(self) -> None:
        self.errors: list[Exception] = []

    def run(self, name: str, part: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        """None if it failed."""
        try:
            return part(*args, **kwargs)
        except (*AWS_ERRORS, InboxError) as error:
            logger.error("sweep_part_failed", part=name, cause=explain(error))
            self.errors.append(error)
            return None
