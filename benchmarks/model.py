"""The model behind every figure that is counted, or timed on the virtual clock."""

import gc
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import exp
from typing import Any
from unittest.mock import patch

from botocore.client import BaseClient
from botocore.exceptions import ClientError

from benchmarks.charges import Charges, rows_in
from benchmarks.prices import megabytes
from sursa_inbox import Consumer
from sursa_inbox_tools.memory_aws import Refusal
from tests.support.memory_world import MemoryWorld
from tests.support.time import current_process

CALL_SECONDS, QUEUE_SECONDS = 0.008, 0.03
HANDLER_SECONDS, SLOW_SECONDS = 0.05, 2
TAIL = 0.5  # the sigma of a log-normal time: one call in a hundred takes 2.8 times the mean
MEGABYTES_FOR_A_CORE = 1769


class Model(MemoryWorld):
    """A world in which each AWS call takes time. After `start_timing`, so do the queues and the computing."""

    charges: Charges | None = None

    def __init__(self) -> None:
        super().__init__()
        self.call_seconds: float = CALL_SECONDS
        self.computed_ms = 0.0
        # One Python process does most of the work, so a second core would add little.
        self.core_share = min(megabytes(self.template, "Processor") / MEGABYTES_FOR_A_CORE, 1)
        self._tail = random.Random(1)

    def start_timing(self) -> None:
        self.charges, self.queue_delay = Charges.load(), QUEUE_SECONDS

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """AWS calls take no time meanwhile."""
        with patch.object(self, "call_seconds", 0):
            yield

    def with_tail(self, mean: float) -> float:
        return mean * exp(self._tail.gauss(-(TAIL**2) / 2, TAIL))

    def answer(self, call: Any) -> Any:
        if not (self.charges and call.function == "Processor"):
            return super().answer(call)
        self.time.advance(self._book_cpu(self.charges.aws_call) + self.call_seconds)
        reply = self.aws.call(call.operation, call.params)
        if rows := rows_in(reply):
            self.time.advance(self._book_cpu(rows * self.charges.row_read))
        return reply

    def spend_in_handler(self, seconds: float) -> None:
        self.time.advance(seconds + (self._book_cpu(self.charges.handler_call) if self.charges else 0))

    def _book_cpu(self, ms: float) -> float:
        """Seconds until that is computed. An instance has one CPU, for which its threads and processes queue."""
        invocation, now = current_process().invocation, self.aws.now()
        self.computed_ms += ms
        invocation.busy_until = max(getattr(invocation, "busy_until", 0), now) + ms / 1000 / self.core_share
        return float(invocation.busy_until - now)


@contextmanager
def modelled() -> Iterator[Any]:
    """Calls skip botocore's serializer, to save real time."""
    random.seed(1)
    gc.set_threshold(100_000)  # or the collector keeps walking the whole table
    world: Any = Model()
    world.calls = deque(maxlen=0)

    def call(client: Any, operation: str, params: dict[str, Any]) -> Any:
        try:
            return world.answer(world.before_call(client.meta.service_model.service_name, operation, params))
        except Refusal as refusal:
            response: Any = {"Error": {"Code": refusal.code}, **refusal.fields}
            raise ClientError(response, operation) from None

    with patch.object(BaseClient, "_make_api_call", call), world.running():
        yield world


@dataclass
class App:
    """What a consumer's handler has done. The times are those of its successful calls."""

    before_return: Callable[[], None] = lambda: None
    done: list[str] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)
    ends: list[float] = field(default_factory=list)


def consumer(
    world: Any,
    name: str = "app",
    seconds: float | Callable[[str], float] = HANDLER_SECONDS,
    size: int | None = None,
    **limits: Any,
) -> App:
    """`seconds` is the mean of a call, or a function that gives the exact time for an event's id."""
    app = App()

    def call(*ids: str) -> None:
        start = world.aws.now()
        world.spend_in_handler(seconds(ids[0]) if callable(seconds) else world.with_tail(seconds))
        app.before_return()
        app.done += ids
        app.starts.append(start)
        app.ends.append(world.aws.now())

    declared = world.consumers[name] = Consumer(name, late="skip", **limits)
    if size:
        declared.batch("*", size=size)(lambda batch: call(*(event.id for event, _ in batch)))
    else:
        declared.on("*")(lambda event, _: call(event.id))
    return app


def send(world: Any, events: int, rate: float, make: Callable[[int], dict[str, Any]]) -> dict[str, float]:
    """Deliver at a steady rate while the stack runs. Returns when each event was sent, by its id."""
    sent: dict[str, float] = {}

    def deliver(number: int) -> None:
        event = make(number)
        sent[event["id"]] = world.aws.now()
        assert world.post(event) == 204
        world.pollers.seconds["Receiver"] += world.aws.now() - sent[event["id"]]

    with world.pollers.running():
        for number in range(events):
            world.spawn(lambda number=number: deliver(number))
            world.time.advance(1 / rate)
    return sent


def run_until(world: Any, done: Callable[[], bool], most_seconds: float) -> float:
    """The seconds that it took, to a tenth. Infinite if it took longer than that."""
    start = world.aws.now()
    with world.pollers.running():
        while not done():
            if world.aws.now() - start > most_seconds:
                return float("inf")
            world.time.advance(0.1)
    return float(world.aws.now() - start)
