"""The usual recipe's receiver and processor on the same in-memory AWS, beside the inbox."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from math import ceil
from typing import Any
from unittest.mock import patch

from aws_lambda_powertools.utilities import parameters

from benchmarks import prices
from benchmarks.baselines.usual.usual_processor import processor_for
from benchmarks.cost import EVENTS, OBJECTS, RATE
from benchmarks.figure import Figure
from benchmarks.model import HANDLER_SECONDS, modelled
from benchmarks.prose import card_event
from benchmarks.runner import Context
from sursa_inbox_tools.dev.functions import api_request
from sursa_inbox_tools.memory_aws import lambda_event
from tests.support.pollers import BATCH

SECRET_SECONDS = 30  # the recipe's cache, which goes by the real clock
SQS_REQUEST_BYTES = 64 * 1024


def measure() -> Iterator[Figure]:
    for kilobytes in (1, 60, 200):
        calls, dollars = _cost(kilobytes * 1024)
        yield Figure(
            f"A million {kilobytes} KB events, usual recipe", f"{dollars:.2f} USD, {calls:.1f} calls each"
        )


class Recipe:
    def __init__(self, world: Any, handler_seconds: float) -> None:
        self.world, self.handler_seconds, self.done = world, handler_seconds, 0
        self._receiver = import_module("benchmarks.baselines.usual.usual")

    def post(self, event: dict[str, Any]) -> None:
        body = json.dumps(event).encode()
        request = api_request(self.world.signed(body), body.decode())
        request["requestContext"]["stage"] = "$default"
        assert self._receiver.handle(request, Context())["statusCode"] == 204

    def poller(self) -> Any:
        """One instance of the processor. Each call runs it until the queue shows nothing."""
        handle, queue = processor_for(self._handle), self.world.notices

        def poll() -> None:
            while batch := queue.receive(BATCH):
                assert handle(lambda_event(queue, batch), Context()) == {"batchItemFailures": []}
                queue.delete(batch)
                self.world.pollers.invocations["Processor"] += 1

        return poll

    def _handle(self, _event: dict[str, Any]) -> None:
        self.world.time.advance(self.world.with_tail(self.handler_seconds))
        self.done += 1


@contextmanager
def _recipe(handler_seconds: float = HANDLER_SECONDS) -> Iterator[Recipe]:
    with modelled() as world:

        def answer(call: Any) -> Any:
            world.time.advance(world.call_seconds)
            return world.aws.call(call.operation, call.params)

        world.answer = answer
        world.aws.CreateTable("idempotency", KeySchema=[{"AttributeName": "id"}])
        world.aws.meter.clear()
        parameters.clear_caches()
        with patch.dict(os.environ, world.template.variables() | {"INBOX_TABLE": "idempotency"}):
            yield Recipe(world, handler_seconds)


def _cost(size: int) -> tuple[float, float]:
    with _recipe() as recipe:
        world, poll = recipe.world, recipe.poller()
        for number in range(EVENTS):
            if number % (SECRET_SECONDS * RATE) == 0:
                parameters.clear_caches()
            recipe.post(card_event(world, number % OBJECTS, size))
            poll()
        assert recipe.done == EVENTS
        requests = prices.requests(world, EVENTS)
        # Its messages hold the body, so a send and a receive are each charged by size.
        requests["SQS"] += 2 * EVENTS * (ceil(size / SQS_REQUEST_BYTES) - 1)
        return world.aws.calls / EVENTS, prices.dollars(requests) / EVENTS


def recipe_rate(events: int, handler_seconds: float) -> float:
    """All the events come at once, each on its own card."""
    with _recipe(handler_seconds) as recipe:
        world = recipe.world
        world.start_timing()
        with world.at_once():
            for number in range(events):
                recipe.post(card_event(world, number, 1024))
        # An instance has one thread, so its computing just adds to each call.
        world.call_seconds += world.charges.recipe_aws_call / 1000 / world.core_share
        start = world.aws.now()
        world.time.advance(world.queue_delay + 0.001)
        for _ in range(world.pollers.slots[world.notices]):
            world.spawn(recipe.poller())
        while recipe.done < events:
            world.time.advance(0.01)
        return float(events / (world.aws.now() - start))
