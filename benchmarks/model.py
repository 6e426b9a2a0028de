"""The model behind every figure that is counted, or timed on the virtual clock."""

import gc
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from botocore.client import BaseClient
from botocore.exceptions import ClientError

from tests.support.memory_aws import Refusal
from tests.support.memory_world import MemoryWorld

CALL_SECONDS, HANDLER_SECONDS = 0.008, 0.05


@contextmanager
def modelled() -> Iterator[Any]:
    """A world in which each AWS call takes time. Calls skip botocore's serializer, to save real time."""
    random.seed(1)
    gc.set_threshold(100_000)  # or the collector keeps walking the whole table
    world: Any = MemoryWorld()
    world.call_seconds, world.calls = CALL_SECONDS, deque(maxlen=0)

    def call(client: Any, operation: str, params: dict[str, Any]) -> Any:
        try:
            return world.answer(world.before_call(client.meta.service_model.service_name, operation, params))
        except Refusal as refusal:
            response: Any = {"Error": {"Code": refusal.code}, **refusal.fields}
            raise ClientError(response, operation) from None

    with patch.object(BaseClient, "_make_api_call", call), world.running():
        yield world


def consumer(world: Any, name: str = "app", seconds: float = HANDLER_SECONDS) -> Any:
    recorder = world.consumer(name)
    recorder.always = lambda: world.time.advance(seconds)
    return recorder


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
