"""A healthy consumer's delay, with and without another that hangs on every event. In virtual time."""

import random
from collections.abc import Iterator
from statistics import quantiles
from typing import Any

from benchmarks.figure import Figure
from benchmarks.timeline import Timeline
from sursa_inbox_tools.dev.functions import queue_batch
from tests.support.memory_world import VISIBILITY, MemoryWorld
from tests.support.world import Hang

RATE, OBJECTS = 5, 2000
CALL_SECONDS, HANDLER_SECONDS = 0.008, 0.05


def measure() -> Iterator[Figure]:
    (calm, _), (troubled, worst) = _delays(minutes=1, hangs=False), _delays(minutes=20, hangs=True)
    measured = f"{worst:.0f} s at worst; {calm:.2f} s if nothing hangs"
    yield Figure("A healthy consumer's 95th-percentile delay", measured, troubled, 60, "s")


class _World(MemoryWorld):
    """Calls take time, so that the functions run side by side."""

    def answer(self, call: Any) -> Any:
        if call.function:
            self.calls.clear()
            self.time.advance(CALL_SECONDS)
        return super().answer(call)


def _delays(minutes: int, hangs: bool) -> tuple[float, float]:
    random.seed(1)
    timeline = Timeline(MemoryWorld.START)
    with _World(time=timeline).running() as world:
        world.consumer("first").always = Hang() if hangs else None  # by its name, it runs first
        healthy, sent, delays = world.consumer("healthy"), {}, []

        def handle() -> None:
            delays.append((timeline.now() - sent[healthy.calls[-1][0].id]).total_seconds())
            timeline.advance(HANDLER_SECONDS)

        def poll() -> None:
            while True:
                if batch := world.aws.receive(10, VISIBILITY):
                    world.invoke("Processor", queue_batch([message.body for message in batch]))
                    world.aws.delete(batch)
                else:
                    timeline.advance(0.1)

        def sweep() -> None:
            while True:
                timeline.spawn(world.sweep)
                timeline.advance(60)

        healthy.always = handle
        for work in [sweep, *[poll] * int(world.template.refs["ProcessorConcurrency"])]:
            timeline.spawn(work)
        for _ in range(minutes * 60 * RATE):
            event = world.event(object_id=f"c{random.randrange(OBJECTS)}", gap=0)
            sent[event["id"]] = timeline.now()
            assert world.post(event) == 204
            timeline.advance(1 / RATE - (timeline.now() - sent[event["id"]]).total_seconds())
        for _ in range(600):
            if len(delays) < len(sent):
                timeline.advance(1)
        delays += [600.0] * (len(sent) - len(delays))
        return quantiles(delays, n=20)[-1], max(delays)
