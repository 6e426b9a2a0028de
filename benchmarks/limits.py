"""Paced and batch consumers at work on a backlog, on the virtual clock."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from typing import Any

from benchmarks.figure import Figure
from benchmarks.model import HANDLER_SECONDS, consumer, modelled, run_until
from benchmarks.prose import card_event

RATE, CARDS = 3, (120, 12_000)
BACKLOG, SIZE = 20_000, 100
CLOCK_STEP = 1e-6


def measure() -> Iterator[Figure]:
    with ProcessPoolExecutor() as pool:
        paced = {cards: pool.submit(drain, cards, rate=f"{RATE}/s") for cards in reversed(CARDS)}
        batched = pool.submit(drain, BACKLOG, size=SIZE)
        for cards in CARDS:
            seconds, starts = paced[cards].result()
            gaps = [later - earlier for earlier, later in pairwise(starts)]
            early = sum(gap < 1 / RATE - CLOCK_STEP for gap in gaps)
            least, name = (cards - 1) / RATE + HANDLER_SECONDS, f"{cards:,} cards at {RATE}/s"
            yield Figure(
                f"{name}, calls above the rate", f"shortest gap {min(gaps):.3f} s", early, 0, "calls"
            )
            times = f"{seconds:.1f} s and {least:.1f} s"
            yield Figure(f"{name}, against the least possible time", times, seconds / least, 1.15)
        name, calls = f"A backlog of {BACKLOG:,}", len(batched.result()[1])
        yield Figure(f"{name} with size={SIZE}", f"{BACKLOG / calls:.1f} events each", calls, 220, "calls")


def drain(cards: int, **options: Any) -> tuple[float, list[float]]:
    """Seconds from `resume` until the last event is handled, and when each call started."""
    with modelled() as world:
        app = consumer(world, **options)
        with world.at_once():
            world.cli("pause", "app", "--yes")
            for first in range(0, cards, 40):
                world.deliver(*(card_event(world, number, 1024) for number in range(first, first + 40)))
        world.time.advance(1)
        world.start_timing()
        start = world.aws.now()
        world.spawn(lambda: world.cli("resume", "app", "--yes"))
        run_until(world, lambda: len(app.done) >= cards, cards)
        assert len(app.done) == len(set(app.done)) == cards
        return app.ends[-1] - start, sorted(app.starts)
