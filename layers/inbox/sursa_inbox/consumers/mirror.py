"""Declaring a mirror."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

from sursa_inbox.consumers.batch import Batch
from sursa_inbox.consumers.consumer import Consumer
from sursa_inbox.consumers.context import Context
from sursa_inbox.consumers.options import check_function
from sursa_inbox.errors import ConsumerError
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.event import Event
from sursa_inbox.spans import Span

S = TypeVar("S", bound=Callable[[str, dict[str, Any] | None], object])
M = TypeVar("M", bound=Callable[[dict[str, dict[str, Any] | None]], object])


class Mirror(Consumer):
    """Keeps a copy of one type of object. It reads each from Sursa, so no order of events misleads it.

    With `fields`, it gets only those top-level fields and `id`, and is called only when they change.
    With `debounce`, it reads an object once for a burst of events. A removal does not wait.
    """

    def __init__(
        self,
        name: str,
        object_type: str,
        *,
        timeout: Span = 20,
        retry_for: Span = "3d",
        rate: str | None = None,
        concurrency: int | None = None,
        formerly: str | None = None,
        fields: Iterable[str] | None = None,
        debounce: Span | None = None,
        max_wait: Span | None = None,
    ) -> None:
        if not isinstance(object_type, str) or not re.fullmatch(r"[a-z0-9_-]+", object_type.strip().lower()):
            raise ConsumerError(f'Mirror "{name}": {object_type!r} is not an object type, such as "card".')
        self.object_type = object_type.strip().lower()
        super().__init__(
            name,
            late="deliver",
            timeout=timeout,
            retry_for=retry_for,
            rate=rate,
            concurrency=concurrency,
            formerly=formerly,
        )
        self.fields = None if fields is None else self._options.fields(fields)
        if rule := self._options.debounce([f"{self.object_type}.*"], debounce, max_wait, None):
            self._debounces.append(rule)

    def sync(self, function: S) -> S:
        """Register the function that is given an object's id, and its state now or None if it is gone."""
        self._check_only(function, "object_id", "current")

        def handler(event: Event, context: Context) -> object:
            return function(event.object_id, context.current())

        super().on("*")(handler)
        return function

    def sync_batch(self, *mistaken: NoReturn, size: int = 100, wait: Span = 0) -> Callable[[M], M]:
        """Register the function that is given many objects' states by id, with None for each that is gone."""
        if mistaken:
            raise ConsumerError(
                '`sync_batch` takes only keywords. Write @mirror.sync_batch(size=100, wait="10s").'
            )
        register_handler = super().batch("*", size=size, wait=wait)

        def register(function: M) -> M:
            self._check_only(function, "objects")

            def handler(batch: Batch) -> object:
                return function({event.object_id: context.current() for event, context in batch})

            register_handler(handler)
            return function

        return register

    def after(self, *masks: str, **options: object) -> NoReturn:
        raise ConsumerError(f'Mirror "{self.name}" takes no timers. Give this one a Consumer.')

    def on(self, *masks: str, **options: object) -> NoReturn:
        raise ConsumerError(f'Mirror "{self.name}" takes no event handlers. Use @mirror.sync, or a Consumer.')

    def batch(self, *masks: str, **options: object) -> NoReturn:
        raise ConsumerError(
            f'Mirror "{self.name}" takes no event handlers. Use @mirror.sync_batch(), or a Consumer.'
        )

    @property
    def spec(self) -> Spec:
        return replace(
            super().spec, masks=(f"{self.object_type}.*",), mirrors=self.object_type, fields=self.fields
        )

    def _check_only(self, function: object, *parameters: str) -> None:
        check_function(function, *parameters)
        if self.handlers or self.batch_handler:
            raise ConsumerError(
                f'Mirror "{self.name}" has two sync functions. Keep one `sync` or one `sync_batch`, '
                "and call both from it."
            )
