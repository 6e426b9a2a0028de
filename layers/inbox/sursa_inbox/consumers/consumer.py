"""Declaring a consumer."""

import inspect
import re
import sys
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from sursa_inbox.consumers.context import Context
from sursa_inbox.errors import ConsumerError
from sursa_inbox.model.event import Event
from sursa_inbox.model.masks import best_mask, read_mask
from sursa_inbox.model.spec import Late, Spec

Handler = Callable[[Event, Context], object]
H = TypeVar("H", bound=Handler)

LONGEST_TIMEOUT = 600  # the processor has 900 s, and a call may start late in an invocation
NEVER_AWAITED = "would never be awaited. Make it a plain `def` that calls `asyncio.run(...)`."

declared: list["Consumer"] = []  # for the loader, so that one made in a loop or a function is not missed


class Consumer:
    """A named reader of events, with its own position, retries and outcomes on every object.

    `late` says what happens to an event older than one already handled: "skip" it, or "deliver" it flagged.
    `timeout` stops a handler. `retry_for` is the sum of the pauses before a failing event is parked.
    """

    def __init__(
        self,
        name: str,
        *,
        late: Late | None = None,
        timeout: float | timedelta = 20,
        retry_for: float | timedelta = timedelta(days=3),
    ) -> None:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
            raise ConsumerError(
                f"{name!r} cannot name a consumer. Use up to 64 letters, digits, dots, dashes and "
                'underscores, as in "search-index".'
            )
        if late not in ("skip", "deliver"):
            raise ConsumerError(
                f'Consumer "{name}" must say what to do with an event older than one it has handled: '
                'late="skip" if it copies state, or late="deliver" if every event counts.'
            )
        self.name = name
        self.late: Late = late
        self.timeout = _span(name, "timeout", timeout, 0.001, LONGEST_TIMEOUT).total_seconds()
        self.retry_for = _span(name, "retry_for", retry_for, 0, 365 * 86400)
        self.home = _running_module()
        self.module = _in_folder(self.home)
        self.handlers: dict[str, Handler] = {}
        declared.append(self)

    def on(self, *masks: str) -> Callable[[H], H]:
        """Register a handler for these event types. Where masks overlap, the most specific one wins."""
        if not masks or not all(isinstance(mask, str) for mask in masks):
            raise ConsumerError(
                'Give `on` one or more masks as strings: @consumer.on("card.*", "question.*").'
            )
        try:
            clean = list(dict.fromkeys(map(read_mask, masks)))
        except ValueError as error:
            raise ConsumerError(f'Consumer "{self.name}": {error}') from None

        def register(handler: H) -> H:
            check_function(handler, "event, context")
            # If that other module failed to import, this consumer would move past its events unaware.
            if _in_folder(_running_module()) not in (self.module, None):
                raise ConsumerError(
                    f'Consumer "{self.name}" is declared in {self.home}. Register its handlers there too; '
                    "they can call code anywhere."
                )
            if taken := [mask for mask in clean if mask in self.handlers]:
                raise ConsumerError(
                    f'Consumer "{self.name}" has two handlers for "{taken[0]}". Call both from one handler, '
                    "or give one a consumer of its own."
                )
            self.handlers |= dict.fromkeys(clean, handler)
            return handler

        return register

    @property
    def spec(self) -> Spec:
        if not self.handlers:
            raise ConsumerError(f'Consumer "{self.name}" has no handler. Give it one, or remove it.')
        return Spec(self.name, self.late, tuple(sorted(self.handlers)), self.timeout, self.retry_for)

    def handle(self, event: Event, context: Context) -> None:
        """Call the handler for the event's type, if there is one."""
        if (mask := best_mask(self.handlers, event.type)) is None:
            return
        returned = self.handlers[mask](event, context)
        if inspect.isawaitable(returned):
            if inspect.iscoroutine(returned):
                returned.close()
            raise ConsumerError(f'A handler of "{self.name}" returned a coroutine, which {NEVER_AWAITED}')


def check_function(function: Any, parameters: str) -> None:
    name = getattr(function, "__name__", "The handler")
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise ConsumerError(f"{name} is an `async def`, and {NEVER_AWAITED}")
    if inspect.isgeneratorfunction(function):
        raise ConsumerError(f"{name} is a generator, so its body would never run. Remove the `yield`.")
    try:
        inspect.signature(function, follow_wrapped=False).bind(None, None)
    except TypeError:
        raise ConsumerError(f"{name} must take two arguments: ({parameters}).") from None


def _span(consumer: str, option: str, value: object, least: float, most: float) -> timedelta:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not least <= seconds <= most:
        raise ConsumerError(
            f'Consumer "{consumer}": {option} is {value!r}. Give a timedelta or a number of seconds, '
            f"from {least} to {most}."
        )
    return timedelta(seconds=seconds)


def _running_module() -> str:
    """The module whose import is running now, if any."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", "")) if frame else ""


def _in_folder(name: str) -> str | None:
    return name if name.partition(".")[0] == "consumers" else None
