"""Loads under which the work for an event could jump, on the virtual clock."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

from benchmarks.figure import Figure
from benchmarks.model import HANDLER_SECONDS, SLOW_SECONDS, App, consumer, modelled, run_until, send
from benchmarks.prose import card_event

CONSUMERS, EVENTS = 50, 60
QUEUED, FAR_SECONDS, LONGEST_GAP = 200, 0.05, 2
FIRST_CALL = 0.6  # seconds, as in a process that is new
LONGEST_WAIT = 1800  # seconds


def measure() -> Iterator[Figure]:
    with ProcessPoolExecutor() as pool:
        gap = pool.submit(_longest_gap)
        slow, quick = pool.map(_calls_for_many, (SLOW_SECONDS, HANDLER_SECONDS))
    name = f"AWS calls for {CONSUMERS} consumers of {SLOW_SECONDS} s, against quick ones"
    yield Figure(name, f"{slow:.0f} and {quick:.0f} for an event", slow / quick, 1.2)
    longest, total = gap.result()
    name = f"The longest gap between calls, with {QUEUED} events queued on one card"
    yield Figure(name, f"all in {total:.0f} s", longest, LONGEST_GAP, "s")


def _calls_for_many(seconds: float) -> float:
    with modelled() as world:
        apps = [consumer(world, f"app-{number}", seconds) for number in range(CONSUMERS)]
        world.start_timing()

        def handle(cards: range) -> None:
            send(world, len(cards), 1, lambda number: card_event(world, cards[number], 1024))
            waited = run_until(world, lambda: all(len(app.done) == cards.stop for app in apps), LONGEST_WAIT)
            assert waited < LONGEST_WAIT
            world.run_for(30)  # for the last writes and polls

        handle(range(1))  # the first event after a deploy also records the consumers
        world.aws.meter.clear()
        handle(range(1, 1 + EVENTS))
        return float(world.aws.calls / EVENTS)


def _longest_gap() -> tuple[float, float]:
    """The wait for the first call counts as a gap. Also returns the seconds for all."""
    with modelled() as world:
        app: App = consumer(
            world, seconds=lambda _: world.with_tail(HANDLER_SECONDS) if app.done else FIRST_CALL
        )
        world.start_timing()
        world.call_seconds = FAR_SECONDS
        with world.at_once():
            for _ in range(QUEUED):
                world.time.advance(0.001)  # so that no two have one time
                assert world.post(card_event(world, 1, 1024)) == 204
        start = world.aws.now()
        assert run_until(world, lambda: len(app.done) == QUEUED, LONGEST_WAIT) < LONGEST_WAIT
        gaps = (begun - ended for ended, begun in zip([start, *app.ends], app.starts, strict=False))
        return max(gaps), app.ends[-1] - start
