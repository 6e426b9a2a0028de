"""Declaring a consumer."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

from sursa_inbox.consumers.batch import Batch
from sursa_inbox.consumers.context import Context
from sursa_inbox.consumers.event_loop import finish
from sursa_inbox.consumers.failures import ungrouped
from sursa_inbox.consumers.options import LONGEST_TIMER, Options, check_function, read_name
from sursa_inbox.consumers.typed_data import DataModel, data_model_of
from sursa_inbox.errors import ConsumerError
from sursa_inbox.model.consumers.spec import HIGHEST_CONCURRENCY, LARGEST_BATCH, Late, Spec
from sursa_inbox.model.consumers.timing import MOST_TIMERS, Debounce, TimerRule
from sursa_inbox.model.events.event import Event
from sursa_inbox.model.events.masks import best_mask
from sursa_inbox.spans import Span

Masks = str | Iterable[str]
Handler = Callable[[Event[Any], Context], object]
BatchHandler = Callable[[Batch], object]
FailureHook = Callable[[BaseException, Event, Context], object]
H = TypeVar("H", bound=Handler)
B = TypeVar("B", bound=BatchHandler)
F = TypeVar("F", bound=Callable[[Any, Event, Context], object])

LONGEST_TIMEOUT = 600  # the processor has 900 s, and a call may start late in an invocation
LONGEST_BATCH_WAIT = 86400

declared: list["Consumer"] = []  # for the loader, so that one made in a loop or a function is not missed


class Consumer:
    """A named reader of events, with its own position, retries and outcomes on every object.

    `late` says what happens to an event older than one already handled: "skip" it, or "deliver" it flagged.
    `timeout` stops a handler. `retry_for` is the sum of the pauses before a failing event is parked.
    `rate`, such as "3/s", and `concurrency` limit its calls over all processors.
    `formerly` is the name that it was first deployed with, under which its progress stays stored.
    """

    def __init__(
        self,
        name: str,
        *,
        late: Late | None = None,
        timeout: Span = 20,
        retry_for: Span = "3d",
        rate: str | None = None,
        concurrency: int | None = None,
        formerly: str | None = None,
    ) -> None:
        self.name = name = read_name(name)
        if late not in ("skip", "deliver"):
            raise ConsumerError(
                f'Consumer "{name}" must say what to do with an event older than one it has handled: '
                'late="skip" if it copies state, or late="deliver" if every event counts.'
            )
        self._options = read = Options(f'{type(self).__name__} "{name}"')
        self.late: Late = late
        self.timeout = read.span("timeout", timeout, 0.001, LONGEST_TIMEOUT)
        self.retry_for = timedelta(seconds=read.span("retry_for", retry_for, 0, 365 * 86400))
        self.interval = None if rate is None else read.interval(rate)
        self.concurrency = (
            None if concurrency is None else read.count("concurrency", concurrency, HIGHEST_CONCURRENCY)
        )
        self.stored_name = name if formerly is None else read.former_name(formerly, name)
        self.home = _running_module()
        self.module = _in_folder(self.home)
        self.handlers: dict[str, Handler] = {}
        self.batch_handler: BatchHandler | None = None
        self.failure_hook: FailureHook | None = None
        self._batch_masks: list[str] = []
        self._batch_size: int | None = None
        self._batch_wait = 0.0
        self._debounces: list[Debounce] = []
        self._timers: dict[str, tuple[TimerRule, Handler]] = {}
        self._models: dict[int, DataModel | None] = {}  # by the handler's id
        declared.append(self)

    def on(
        self,
        *masks: str,
        debounce: Span | None = None,
        max_wait: Span | None = None,
        unless: Masks | None = None,
    ) -> Callable[[H], H]:
        """Register a handler for these event types. Where masks overlap, the most specific one wins.

        With `debounce`, only the newest event of a burst runs: once its object has been quiet for that long, or
        the burst has lasted `max_wait`. A newer event of a type in `unless` cancels it.
        """
        clean = self._options.masks("on", masks)
        rule = self._read_debounce(clean, debounce, max_wait, unless)

        def register(handler: H) -> H:
            self._check(handler, "event", "context")
            if self.batch_handler:
                raise self._both_kinds()
            if taken := [mask for mask in clean if mask in self.handlers]:
                raise ConsumerError(
                    f'Consumer "{self.name}" has two handlers for "{taken[0]}". Call both from one handler, '
                    "or give one a consumer of its own."
                )
            self.handlers |= dict.fromkeys(clean, handler)
            if rule:
                self._add_debounce(rule, handler)
            return handler

        return register

    def after(
        self, *masks: str, wait: Span | None = None, unless: Masks | None = None, name: str | None = None
    ) -> Callable[[H], H]:
        """Register a timer, which calls the handler with each such event `wait` after it happened.

        A newer event of a type in `unless` cancels it. It is stored under `name`, by default the function's.
        """
        clean, cancelling = self._options.masks("after", masks), self._options.unless(unless)
        seconds = self._options.span("wait", wait, 0, LONGEST_TIMER)

        def register(handler: H) -> H:
            self._check(handler, "event", "context")
            if (timer := self._options.timer_name(name, handler)) in self._timers:
                raise ConsumerError(
                    f'{self._options.owner} has two timers named "{timer}". Give one name="…".'
                )
            if len(self._timers) == MOST_TIMERS:
                raise ConsumerError(
                    f"{self._options.owner} has over {MOST_TIMERS} timers. Give some a consumer of their own."
                )
            rule = TimerRule(timer, tuple(sorted(clean)), timedelta(seconds=seconds), cancelling)
            self._timers[timer] = rule, handler
            return handler

        return register

    def batch(
        self,
        *masks: str,
        size: int = 100,
        wait: Span = 0,
        debounce: Span | None = None,
        max_wait: Span | None = None,
        unless: Masks | None = None,
    ) -> Callable[[B], B]:
        """Register the one handler, which runs at `size` events or when the oldest has waited for `wait`."""
        clean = self._options.masks("batch", masks)
        size = self._options.count("size", size, LARGEST_BATCH)
        seconds = self._options.span("wait", wait, 0, LONGEST_BATCH_WAIT)
        rule = self._read_debounce(clean, debounce, max_wait, unless)

        def register(handler: B) -> B:
            self._check(handler, "batch")
            if self.handlers:
                raise self._both_kinds()
            if self.batch_handler:
                raise ConsumerError(
                    f'Consumer "{self.name}" has two batch handlers. Give one of them all the masks, '
                    "or give the other a consumer of its own."
                )
            self.batch_handler, self._batch_masks = handler, clean
            self._batch_size, self._batch_wait = size, seconds
            self._debounces += [rule] if rule else []
            return handler

        return register

    def on_failure(self, function: F | None = None) -> F:
        """Register a function that is told of each failure, in the handler's process. It changes no outcome."""
        if function is None or not callable(function):
            raise ConsumerError("`on_failure` takes no arguments. Write @consumer.on_failure, without ().")
        self._check(function, "error", "event", "context")
        if self.failure_hook:
            raise ConsumerError(f"{self._options.owner} has two `on_failure` functions. Call both from one.")
        self.failure_hook = function
        return function

    @property
    def spec(self) -> Spec:
        if not ((masks := self._batch_masks or list(self.handlers)) or self._timers):
            raise ConsumerError(f"{self._options.owner} has no handler. Give it one, or remove it.")
        for handler in (*self.handlers.values(), *(handler for _, handler in self._timers.values())):
            self._model_of(handler)
        return Spec(
            self.stored_name,
            self.late,
            tuple(sorted(masks)),
            self.timeout,
            self.retry_for,
            interval=self.interval,
            concurrency=self.concurrency,
            batch_size=self._batch_size,
            batch_wait=self._batch_wait,
            renamed_to=None if self.name == self.stored_name else self.name,
            debounces=tuple(self._debounces),
            timers=tuple(rule for _, (rule, _) in sorted(self._timers.items())),
        )

    def handle(self, event: Event, context: Context, *, timer: str | None = None) -> None:
        """Call that timer's handler, or else the one for the event's type, if there is one."""
        handler = (
            self._timers[timer][1] if timer else self.handlers.get(best_mask(self.handlers, event.type) or "")
        )
        if handler is not None:
            model = self._model_of(handler)
            ungrouped(lambda: finish(handler(model.parsed(event) if model else event, context)))
            if isinstance(context, Context) and context._steps:
                context._steps.check_awaited()

    def handle_batch(self, batch: Batch) -> None:
        handler = self.batch_handler
        assert handler is not None
        batch.refuse_returned_failures(ungrouped(lambda: finish(handler(batch))))

    def _model_of(self, handler: Handler) -> DataModel | None:
        if id(handler) not in self._models:
            self._models[id(handler)] = data_model_of(handler)
        return self._models[id(handler)]

    def _read_debounce(
        self, masks: list[str], debounce: object, max_wait: object, unless: object
    ) -> Debounce | None:
        if debounce is not None and self.late != "skip":
            raise ConsumerError(
                f'{self._options.owner} has late="deliver", so every event counts, but a debounce runs only the '
                'newest. Write late="skip", or give this handler a consumer of its own.'
            )
        return self._options.debounce(masks, debounce, max_wait, unless)

    def _add_debounce(self, rule: Debounce, handler: Handler) -> None:
        """One function under several decorators that agree is one handler, with one burst."""
        for place, other in enumerate(self._debounces):
            if self.handlers[other.masks[0]] == handler and replace(other, masks=rule.masks) == rule:
                self._debounces[place] = replace(rule, masks=tuple(sorted((*other.masks, *rule.masks))))
                return
        self._debounces.append(rule)

    def _check(self, function: object, *parameters: str) -> None:
        check_function(function, *parameters)
        # If that other module failed to import, this consumer would move past its events unaware.
        if _in_folder(_running_module()) not in (self.module, None):
            raise ConsumerError(
                f"{self._options.owner} is declared in {self.home}. Register its handlers there too; "
                "they can call code anywhere."
            )

    def _both_kinds(self) -> ConsumerError:
        return ConsumerError(
            f'Consumer "{self.name}" has both a batch handler and `on` handlers. Give the batch handler '
            "all the masks, or a consumer of its own."
        )


def _running_module() -> str:
    """The module whose import is running now, if any."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", "")) if frame else ""


def _in_folder(name: str) -> str | None:
    return name if name.partition(".")[0] == "consumers" else None
