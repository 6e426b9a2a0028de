"""How long events wait for their handlers, on the virtual clock."""

import random
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from statistics import mean, quantiles
from typing import Any
from zlib import crc32

from benchmarks.figure import Figure
from benchmarks.model import HANDLER_SECONDS, consumer, modelled, run_until, send
from sursa_inbox import Consumer
from tests.support.world import Hang

RATE, OBJECTS, MINUTES = 5, 2000, 20
LANES, BACKLOG_RATE = 20_000, 20
LONGEST_WAIT = 1800  # seconds. What has not happened by then counts as never.

HANGS, SLOW, RARELY, FINE = "hangs", "takes 10 s", "hangs on one event in 50", "is healthy too"


def measure() -> Iterator[Figure]:
    with ProcessPoolExecutor() as pool:
        drains = {cause: pool.submit(_drain, cause) for cause in ("an outage", "resume")}
        delays = {trouble: pool.submit(_delays, trouble) for trouble in (HANGS, SLOW, RARELY, FINE)}
        one, five = pool.map(_until_the_last_ends, (1, 5))
        for trouble, run in delays.items():
            name = f"A healthy consumer's 95th-percentile delay, while another {trouble}"
            usual, worst = run.result()
            if trouble in (HANGS, SLOW):
                yield Figure(name, f"{worst:.2f} s at worst", usual, 1, "s")
            else:
                yield Figure(name, f"{usual:.2f} s ({worst:.2f} s at worst)")
        yield Figure("Five consumers of 200 ms against one", f"{five:.3f} s and {one:.3f} s", five / one, 1.5)
        for cause, drain in drains.items():
            most, every = (seconds / 60 for seconds in drain.result())
            yield Figure(f"Draining {LANES:,} lanes after {cause}", f"99% in {most:.1f} min", every, 7, "min")


def _declare(world: Any, name: str, handler: Any) -> None:
    world.consumers[name] = Consumer(name, late="skip")
    world.consumers[name].on("*")(handler)


def _delays(trouble: str) -> tuple[float, float]:
    """From the sending of an event to the start of its handler: the 95th percentile, and the longest."""
    started: dict[str, float] = {}
    with modelled() as world:

        def first(event: Any, _context: object) -> None:
            if trouble == HANGS or (trouble == RARELY and crc32(event.id.encode()) % 50 == 0):
                raise Hang
            world.time.advance(10 if trouble == SLOW else HANDLER_SECONDS)

        def healthy(event: Any, _context: object) -> None:
            started.setdefault(event.id, world.aws.now())
            world.time.advance(HANDLER_SECONDS)

        _declare(world, "first", first)
        _declare(world, "healthy", healthy)
        events = (1 if trouble == FINE else MINUTES) * 60 * RATE
        sent = send(
            world, events, RATE, lambda _: world.event(object_id=f"c{random.randrange(OBJECTS)}", gap=0)
        )
        run_until(world, lambda: len(started) == events, LONGEST_WAIT)
    delays = [started.get(name, moment + LONGEST_WAIT) - moment for name, moment in sent.items()]
    return quantiles(delays, n=20)[-1], max(delays)


def _until_the_last_ends(consumers: int) -> float:
    ended: dict[tuple[str, str], float] = {}
    with modelled() as world:

        def handle(event: Any, context: Any) -> None:
            world.time.advance(0.2)
            ended[event.id, context.idempotency_key] = world.aws.now()

        for number in range(consumers):
            _declare(world, f"app-{number}", handle)
        sent = send(world, 100, 1, lambda number: world.event(object_id=f"c{number}", gap=0))
        assert run_until(world, lambda: len(ended) == consumers * len(sent), LONGEST_WAIT) < LONGEST_WAIT
    last = {name: moment for (name, _), moment in ended.items()}  # they were noted in order of time
    return mean(last[name] - moment for name, moment in sent.items())


def _drain(cause: str) -> tuple[float, float]:
    """Seconds from the end of the trouble until 99% of the lanes are done, and until all are."""
    with modelled() as world:
        app = consumer(world)
        working = app.always
        world.deliver(world.event(object_id="first"))
        app.done.clear()

        def fail() -> None:
            working()
            raise ConnectionError

        if cause == "resume":
            world.cli("pause", "app", "--yes")
        else:
            app.always = fail
        send(world, LANES, BACKLOG_RATE, lambda number: world.event(object_id=f"c{number}", gap=0))
        assert run_until(world, lambda: not world.notices.messages, LONGEST_WAIT) < LONGEST_WAIT
        assert not app.done
        app.always = working
        if cause == "resume":
            world.spawn(lambda: world.cli("resume", "app", "--yes"))
        most = run_until(world, lambda: len(app.done) >= LANES * 0.99, LONGEST_WAIT)
        every = most + run_until(world, lambda: len(app.done) >= LANES, LONGEST_WAIT)
        assert len(app.done) == len(set(app.done))
        return most, every
