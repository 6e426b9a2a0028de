"""Events a second against the usual recipe's five processors, on the virtual clock."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.figure import Figure
from benchmarks.limits import drain
from benchmarks.model import HANDLER_SECONDS, consumer, modelled, run_until
from benchmarks.prose import card_event
from benchmarks.recipe import recipe_rate

NEW, BACKLOG = 1000, 2000
HANDLERS = (HANDLER_SECONDS, 0.5, 2)
BACKLOGS: dict[str, tuple[dict[str, Any], float]] = {
    "default settings": ({}, 1),
    "concurrency=16": ({"concurrency": 16}, 0.8),
    "batches of 100": ({"size": 100}, 0.8),
}


def new_events() -> Iterator[Figure]:
    with ProcessPoolExecutor() as pool:
        runs = {each: (pool.submit(_rate, each), pool.submit(recipe_rate, NEW, each)) for each in HANDLERS}
        for seconds, (ours, usual) in runs.items():
            yield _against(f"New events with a handler of {seconds:g} s", ours.result(), usual.result(), 2)


def backlogs() -> Iterator[Figure]:
    with ProcessPoolExecutor() as pool:
        usual = pool.submit(recipe_rate, NEW, HANDLER_SECONDS)
        runs = {way: pool.submit(drain, BACKLOG, **options) for way, (options, _) in BACKLOGS.items()}
        for way, (_, least) in BACKLOGS.items():
            ours = BACKLOG / runs[way].result()[0]
            yield _against(f"A backlog of {BACKLOG:,} with {way}", ours, usual.result(), least)


def _against(name: str, ours: float, usual: float, least: float) -> Figure:
    rates = f"{ours:.1f} and {usual:.1f} events a second"
    return Figure(f"{name}, against the usual recipe", rates, ours / usual, least=least)


def _rate(seconds: float) -> float:
    """All the events come at once, each on its own card."""
    with modelled() as world:
        app = consumer(world, seconds=seconds)
        world.deliver(world.event(object_id="first"))  # the first event after a deploy records the consumers
        world.start_timing()
        with world.at_once():
            for number in range(NEW):
                assert world.post(card_event(world, number, 1024)) == 204
        start = world.aws.now()
        run_until(world, lambda: len(app.done) > NEW, NEW * 10)
        assert len(app.done) == len(set(app.done)) == 1 + NEW
        return float(NEW / (app.ends[-1] - start))
