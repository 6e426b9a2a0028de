"""Paced and batch consumers at work on a backlog, on the virtual clock."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from typing import Any

from benchmarks.figure import Figure
from benchmarks.model import HANDLER_SECONDS, modelled, run_until
from benchmarks.recipe import recipe_rate
from sursa_inbox import Batch, Consumer

RATE, CARDS = 3, (120, 12_000)
BACKLOG, SIZE, CONCURRENCY = 20_000, 100, 16
CLOCK_STEP = 1e-6


def measure() -> Iterator[Figure]:
    with ProcessPoolExecutor() as pool:
        paced = {cards: pool.submit(_drain, cards, rate=f"{RATE}/s") for cards in reversed(CARDS)}
        wide = pool.submit(_drain, BACKLOG, concurrency=CONCURRENCY)
        batched = pool.submit(_drain, BACKLOG, size=SIZE)
        usual = pool.submit(recipe_rate).result()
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
        for way, run in (("batches", batched), (f"concurrency={CONCURRENCY}", wide)):
            ours = BACKLOG / run.result()[0]
            rates = f"{ours:.0f} and {usual:.0f} events a second"
            yield Figure(f"{name} with {way}, against the usual recipe", rates, ours / usual, least=2)


def _drain(cards: int, size: int | None = None, **limits: Any) -> tuple[float, list[float]]:
    """Seconds from `resume` until the last event is handled, and when each call started."""
    starts: list[float] = []
    ends: list[float] = []
    done: list[str] = []
    with modelled() as world:

        def call(*ids: str) -> None:
            starts.append(world.aws.now())
            world.time.advance(HANDLER_SECONDS)
            ends.append(world.aws.now())
            done.extend(ids)

        def call_with_batch(batch: Batch) -> None:
            call(*(event.id for event, _ in batch))

        app = world.consumers["app"] = Consumer("app", late="skip", **limits)
        if size:
            app.batch("*", size=size)(call_with_batch)
        else:
            app.on("*")(lambda event, _: call(event.id))
        _pile_up(world, cards)
        start = world.aws.now()
        world.spawn(lambda: world.cli("resume", "app", "--yes"))
        run_until(world, lambda: len(done) >= cards, cards)
        assert len(done) == len(set(done)) == cards
        return ends[-1] - start, starts


def _pile_up(world: Any, cards: int) -> None:
    """This is not timed, so its AWS calls take no time, which saves real time too."""
    call_seconds, world.call_seconds = world.call_seconds, 0
    world.cli("pause", "app", "--yes")
    for first in range(0, cards, 40):
        world.deliver(*(world.event(object_id=f"c{number}", gap=0) for number in range(first, first + 40)))
    world.time.advance(1)
    world.call_seconds = call_seconds
