"""Holding the lease of a document while working on it."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Generic, Self, TypeVar
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.errors import Busy
from sursa_inbox.model.lease import Leasable
from sursa_inbox.storage.documents import Document

T = TypeVar("T", bound=Leasable)


class Lease(Generic[T]):
    """A context manager. It raises `Busy(busy)` while another owner has the lease, or once one has taken it."""

    value: T  # the document as last written

    def __init__(self, document: Document[T], length: timedelta, busy: str, default: T) -> None:
        self._document = document
        self._length = length
        self._busy = busy
        self._default = default
        self._owner = uuid4().hex

    def __enter__(self) -> Self:
        def acquire(found: T) -> T:
            if not found.is_free_for(self._owner, clock.now()):
                raise Busy(self._busy)
            return self._extended(found)

        self._write(acquire)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Busy, *AWS_ERRORS):  # it then runs out by itself
            self._write(lambda found: self._owned(found).released())

    def save(self, step: Callable[[T], T]) -> T:
        """Change the document, and renew the lease."""
        return self._write(lambda found: self._extended(step(self._owned(found))))

    def renew(self) -> None:
        self.save(lambda found: found)

    def keep(self) -> None:
        """Renew the lease if a third of it has passed, so that this can be called often."""
        if self.value.lease_ends is None or self.value.lease_ends - clock.now() < self._length * 2 / 3:
            self.renew()

    def _owned(self, found: T) -> T:
        if found.lease_owner != self._owner:
            raise Busy(self._busy)
        return found

    def _extended(self, found: T) -> T:
        return found.leased(self._owner, clock.now() + self._length)

    def _write(self, step: Callable[[T], T]) -> T:
        self.value = self._document.change(lambda found: step(found or self._default)) or self._default
        return self.value
