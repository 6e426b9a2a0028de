"""Declaring a mirror."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any, NoReturn, TypeVar

from sursa_inbox.consumers.consumer import Consumer, check_function
from sursa_inbox.consumers.context import Context
from sursa_inbox.errors import ConsumerError
from sursa_inbox.model.event import Event
from sursa_inbox.model.spec import Spec

S = TypeVar("S", bound=Callable[[str, dict[str, Any] | None], object])


class Mirror(Consumer):
    """Keeps a copy of one type of object. It reads each from Sursa, so no order of events misleads it."""

    def __init__(
        self,
        name: str,
        object_type: str,
        *,
        timeout: float | timedelta = 20,
        retry_for: float | timedelta = timedelta(days=3),
    ) -> None:
        if not isinstance(object_type, str) or not re.fullmatch(r"[a-z0-9_-]+", object_type.strip().lower()):
            raise ConsumerError(f'Mirror "{name}": {object_type!r} is not an object type, such as "card".')
        self.object_type = object_type.strip().lower()
        super().__init__(name, late="deliver", timeout=timeout, retry_for=retry_for)

    def sync(self, function: S) -> S:
        """Register the function that is given an object's id, and its state now or None if it is gone."""
        check_function(function, "object_id, current")
        if self.handlers:
            raise ConsumerError(f'Mirror "{self.name}" has two sync functions. Call both from one.')

        def handler(event: Event, context: Context) -> object:
            assert event.object is not None
            return function(event.object.id, context.current())

        super().on("*")(handler)
        return function

    def on(self, *masks: str) -> NoReturn:
        raise ConsumerError(f'Mirror "{self.name}" takes no event handlers. Use @mirror.sync, or a Consumer.')

    @property
    def spec(self) -> Spec:
        return replace(super().spec, masks=(f"{self.object_type}.*",), mirrors=self.object_type)
