"""What debounces, timers and steps cost, on the virtual clock."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import timedelta
from statistics import mean
from typing import Any

from benchmarks.figure import Figure
from benchmarks.model import HANDLER_SECONDS, App, consumer, modelled, run_until, send
from sursa_inbox import Consumer, clock
from sursa_inbox.model.events.order import OrderKey
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.timers import Timer, Timers

WAITING, TOGETHER, EVENTS, SAVES = 100_000, 10_000, 600, 20
LONGEST_WAIT = 3600  # seconds
ASKED, ANSWERED = "question.unanswered", "question.answered"


def measure() -> Iterator[Figure]:
    with ProcessPoolExecutor() as pool:
        drains = [pool.submit(_drain, as_timers) for as_timers in (True, False)]
        (idle, delay), (bare_idle, bare_delay) = pool.map(_beside_waiting_timers, (WAITING, 0))
        plain, near, distant, steps = pool.map(
            _calls, *zip((None, 0), (30, 0), (900, 0), (None, 3), strict=True)
        )
        yield Figure(
            f"AWS calls that {WAITING:,} timers add to an idle hour",
            f"of {idle}",
            idle - bare_idle,
            0,
            "calls",
        )
        yield Figure(
            "A live event's delay beside them",
            f"{delay:.3f} s and {bare_delay:.3f} s",
            delay / bare_delay,
            1.01,
        )
        for wait, calls in (("30 s", near), ("15 min", distant)):
            yield Figure(
                f"AWS calls that a timer of {wait} adds", f"to {plain:.1f}", calls - plain, 10, "calls"
            )
        yield Figure(
            "AWS calls that a step adds", f"{steps:.1f} with three", round((steps - plain) / 3, 2), 2, "calls"
        )
        handled, calls = _burst()
        yield Figure(
            f"Handler calls for a burst of {SAVES} saves",
            f"{calls:.1f} AWS calls a save",
            handled,
            1,
            "calls",
        )
        timers, backlog = (each.result() for each in drains)
        name = f"Draining {TOGETHER:,} timers of one second, against a backlog"
        yield Figure(name, f"{timers:.0f} s and {backlog:.0f} s", timers / backlog, 1.1)


def _with_timer(world: Any, declared: Consumer, wait: float) -> App:
    app = App()

    def page(event: Any, _: object) -> None:
        world.spend_in_handler(world.with_tail(HANDLER_SECONDS))
        app.done.append(event.id)

    declared.after(ASKED, wait=wait, unless=ANSWERED)(page)
    return app


def _question(world: Any) -> Callable[[int], Any]:
    return lambda number: world.event(ASKED, f"q{number}", gap=0)


def _deploy(world: Any) -> None:
    """A consumer's first seconds take a call more."""
    world.deliver(world.event(object_id="first"))
    world.run_for(30)


def _beside_waiting_timers(timers: int) -> tuple[int, float]:
    """The AWS calls of an idle hour, and a live event's mean delay."""
    with modelled() as world:
        app = consumer(world)
        _with_timer(world, world.consumers["app"], 86400)
        _deploy(world)
        world.run_for(3600)  # a new stack first looks for rows to migrate
        with world.at_once():
            for number in range(timers):
                due = clock.now() + timedelta(days=1, seconds=number)
                listed = Timers((Timer("page", ASKED, OrderKey(f"evt_{number}", clock.now()), due),))
                lane = Lane(f"object#card:c{number}", "app")
                world.inbox.lanes.change(lane, lambda found, listed=listed: replace(found, timers=listed))
        world.aws.meter.clear()
        world.run_for(3600)
        idle = world.aws.calls
        world.start_timing()
        sent = send(world, 200, 5, lambda number: world.event(object_id=f"c{number}", gap=0))
        run_until(world, lambda: len(app.done) > len(sent), LONGEST_WAIT)
    return idle, mean(at - sent[name] for name, at in zip(app.done, app.starts, strict=True) if name in sent)


def _calls(wait: float | None, steps: int) -> float:
    """For an event at one a second. Every run lasts as long, so that the sweeps drop out."""
    with modelled() as world:
        declared, done = Consumer("app", late="deliver"), []
        declared.on("*")(lambda _, context: done.append([context.step(str(n), int) for n in range(steps)]))
        world.consumers["app"] = declared
        fired = _with_timer(world, declared, wait) if wait else None
        _deploy(world)
        world.start_timing()
        world.aws.meter.clear()
        send(world, EVENTS, 1, _question(world))
        world.run_for(1000)
        assert len(done) == EVENTS + 1 and (fired is None or len(fired.done) == EVENTS)
        return float(world.aws.calls / EVENTS)


def _burst() -> tuple[int, float]:
    with modelled() as world:
        declared, done = Consumer("app", late="skip"), []
        declared.on("*", debounce="30s")(lambda event, _: done.append(event.id))
        world.consumers["app"] = declared
        _deploy(world)
        world.run_for(10)
        world.start_timing()
        world.aws.meter.clear()
        send(world, SAVES, 1, lambda _: world.event(gap=0))
        world.run_for(60)
        return len(done) - 1, world.aws.calls / SAVES


def _drain(as_timers: bool) -> float:
    """Seconds from when all may run until all have."""
    with modelled() as world:
        app = consumer(world)
        if as_timers:
            world.consumers["app"] = Consumer("app", late="skip")
            app = _with_timer(world, world.consumers["app"], 1800)
        _deploy(world)
        if not as_timers:
            world.cli("pause", "app", "--yes")
        due = world.time.now().replace(microsecond=0) + timedelta(seconds=1800)
        with world.at_once():
            world.deliver(*map(_question(world), range(TOGETHER)))
        app.done.clear()
        world.start_timing()
        world.run_for((due - world.time.now()).total_seconds() - 0.001)
        assert not app.done
        if not as_timers:
            world.spawn(lambda: world.cli("resume", "app", "--yes"))
        return run_until(world, lambda: len(app.done) >= TOGETHER, LONGEST_WAIT)
