"""How long events wait for their handlers, on the virtual clock."""

import random
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from statistics import mean, quantiles
from zlib import crc32

from benchmarks.figure import Figure
from benchmarks.model import HANDLER_SECONDS, consumer, modelled, run_until, send
from benchmarks.prose import card_event
from tests.support.world import Hang

RATE, OBJECTS = 5, 2000
LANES, BACKLOG_RATE = 20_000, 20
LONGEST_WAIT = 1800  # seconds. What has not happened by then counts as never.
USUAL_DELAY, WORST_DELAY = 0.3, 2

# The other consumer's mean seconds, on one event in how many it hangs, and the minutes of the run.
# Twenty minutes outlast an invocation.
NEIGHBOURS = {
    "hangs": (HANDLER_SECONDS, 1, 20),
    "takes 10 s": (10, 0, 20),
    "takes 2 s": (2, 0, 3),
    "takes 0.5 s": (0.5, 0, 3),
    "hangs on one event in 50": (HANDLER_SECONDS, 50, 5),
    "is healthy too": (HANDLER_SECONDS, 0, 1),
}


def measure() -> Iterator[Figure]:
    with ProcessPoolExecutor() as pool:
        delays = {trouble: pool.submit(_delays, *how) for trouble, how in NEIGHBOURS.items()}
        one, five = pool.map(_until_the_last_ends, (1, 5))
        for trouble, run in delays.items():
            name = f"A healthy consumer's delay, while another {trouble}"
            usual, worst = run.result()
            yield Figure(name, "95th percentile", usual, USUAL_DELAY, "s")
            yield Figure(name, "at worst", worst, WORST_DELAY, "s")
        yield Figure("Five consumers of 200 ms against one", f"{five:.3f} s and {one:.3f} s", five / one, 1.5)


def draining() -> Iterator[Figure]:
    with ProcessPoolExecutor() as pool:
        drains = {cause: pool.submit(_drain, cause) for cause in ("an outage", "resume")}
        for cause, drain in drains.items():
            most, every = (seconds / 60 for seconds in drain.result())
            yield Figure(f"Draining {LANES:,} lanes after {cause}", f"99% in {most:.1f} min", every, 7, "min")


def _delays(mean_seconds: float, hangs_on: int, minutes: int) -> tuple[float, float]:
    """From the sending of an event to the start of its handler: the 95th percentile, and the longest."""
    with modelled() as world:

        def seconds(event_id: str) -> float:
            if hangs_on and crc32(event_id.encode()) % hangs_on == 0:
                raise Hang
            return float(world.with_tail(mean_seconds))

        consumer(world, "first", seconds)
        healthy, events = consumer(world, "healthy"), minutes * 60 * RATE
        world.start_timing()
        sent = send(world, events, RATE, lambda _: card_event(world, random.randrange(OBJECTS), 1024))
        run_until(world, lambda: len(healthy.done) >= events, LONGEST_WAIT)
    started = dict(zip(healthy.done, healthy.starts, strict=True))
    delays = [started.get(name, moment + LONGEST_WAIT) - moment for name, moment in sent.items()]
    return quantiles(delays, n=20)[-1], max(delays)


def _until_the_last_ends(consumers: int) -> float:
    """These handlers have no tail, since the longest of five would then be longer under any scheduler."""
    with modelled() as world:
        apps = [consumer(world, f"app-{number}", lambda _: 0.2) for number in range(consumers)]
        world.start_timing()
        sent = send(world, 100, 1, lambda number: card_event(world, number, 1024))
        waited = run_until(world, lambda: all(len(app.done) == len(sent) for app in apps), LONGEST_WAIT)
        assert waited < LONGEST_WAIT
    ended = [dict(zip(app.done, app.ends, strict=True)) for app in apps]
    return mean(max(each[name] for each in ended) - moment for name, moment in sent.items())


def _drain(cause: str) -> tuple[float, float]:
    """Seconds from the end of the trouble until 99% of the lanes are done, and until all are."""
    with modelled() as world:
        app = consumer(world)
        world.deliver(world.event(object_id="first"))
        app.done.clear()
        world.start_timing()

        def fail() -> None:
            raise ConnectionError

        if cause == "resume":
            world.cli("pause", "app", "--yes")
        else:
            app.before_return = fail
        send(world, LANES, BACKLOG_RATE, lambda number: world.event(object_id=f"c{number}", gap=0))
        assert run_until(world, lambda: not world.notices.messages, LONGEST_WAIT) < LONGEST_WAIT
        assert not app.done
        app.before_return = lambda: None
        if cause == "resume":
            world.spawn(lambda: world.cli("resume", "app", "--yes"))
        most = run_until(world, lambda: len(app.done) >= LANES * 0.99, LONGEST_WAIT)
        every = most + run_until(world, lambda: len(app.done) >= LANES, LONGEST_WAIT)
        assert len(app.done) == len(set(app.done))
        return most, every
