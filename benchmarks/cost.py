"""What an event costs over its whole life, and what an idle stack costs."""

import io
import json
import logging
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from typing import Any

from benchmarks import prices
from benchmarks.figure import Figure
from benchmarks.model import HANDLER_SECONDS, SLOW_SECONDS, consumer, modelled, send
from benchmarks.prose import card_event
from sursa_inbox.model.recovery.findings import Outcome
from sursa_inbox.telemetry import logger

EVENTS, RATE, OBJECTS = 600, 1, 60
SIZES, MOST_DOLLARS = (4, 20, 60, 200), 18  # KB
FURTHER = 4  # consumers
SPIKE_SECONDS, SPIKE_EVERY = 0.6, 100
RECONCILE_SECONDS = 900
IDLE_POLLS_A_MINUTE = 15  # Lambda's five long polls of 20 s, on each queue
DAY_SECONDS, DAYS_A_MONTH = 86_400, 365 / 12


@dataclass(frozen=True)
class Usage:
    requests: Counter[str]
    calls: float  # to AWS, from the delivery until the handlers have ended
    processor_seconds: float
    duration_dollars: float  # for a million, like `dollars`

    def for_each_event(self, idle: "Usage") -> "Usage":
        requests: Any = {name: (self.requests[name] - idle.requests[name]) / EVENTS for name in prices.PRICES}
        seconds = self.processor_seconds - idle.processor_seconds
        duration = self.duration_dollars - idle.duration_dollars
        return Usage(requests, (self.calls - idle.calls) / EVENTS, seconds / EVENTS, duration / EVENTS)

    @property
    def dollars(self) -> float:
        return prices.dollars(self.requests)

    def __str__(self) -> str:
        counts = ", ".join(f"{name} {number:.2f}" for name, number in self.requests.items() if number)
        return f"for each: {self.calls:.1f} calls, {self.processor_seconds:.2f} s of the processor, {counts}"


def handlers() -> Iterator[Figure]:
    """How the cost of a 1 KB event depends on its one consumer."""
    cases: list[dict[str, Any]] = [{}, {"seconds": SLOW_SECONDS}, {"rate": "3/s"}, {"spikes": True}]
    with ProcessPoolExecutor() as pool:
        quiet, runs = pool.submit(_life, 0), [pool.submit(_life, 1, **case) for case in cases]
        quick, slow, paced, spiky = (run.result().for_each_event(quiet.result()) for run in runs)
    name = "A million 1 KB events"
    yield Figure(name, str(quick), round(quick.dollars, 2), 10.11, "USD")
    yield Figure(f"{name} with a handler of {SLOW_SECONDS} s", str(slow), slow.dollars, 13.50, "USD")
    both = f"{spiky.dollars:.2f} USD, {spiky}"
    spike = f"if one call in {SPIKE_EVERY} takes {SPIKE_SECONDS} s"
    yield Figure(f"{name}, {spike}, against the steady cost", both, spiky.dollars / quick.dollars, 1.1)
    for how, usage, most in ((f"a handler of {SLOW_SECONDS} s", slow, 14), ("a rate", paced, 18)):
        yield Figure(
            f"AWS calls for an event with {how}", f"{usage.dollars:.2f} USD", usage.calls, most, "calls"
        )
    for how, usage in (("a quick handler", quick), (f"one of {SLOW_SECONDS} s", slow), ("a rate", paced)):
        yield Figure(
            f"Lambda's duration for a million events with {how}", f"{usage.duration_dollars:.2f} USD"
        )


def measure() -> Iterator[Figure]:
    """How it depends on the event's size and the number of consumers."""
    cases = [(size, 1) for size in (1, *SIZES)] + [(size, 1 + FURTHER) for size in (1, 4, 60)]
    with ProcessPoolExecutor() as pool:
        quiet, month = pool.submit(_life, 0), pool.submit(_idle_month)
        runs = {case: pool.submit(_life, *case) for case in cases}
        used = {case: run.result().for_each_event(quiet.result()) for case, run in runs.items()}
    for (size, consumers), usage in used.items():
        one = used[size, 1]
        if consumers > 1:
            name, both = f"Each further consumer, {size} KB", f"with {consumers}, {usage}"
            yield Figure(name, both, (usage.dollars - one.dollars) / FURTHER, 2, "USD")
            calls = round((usage.calls - one.calls) / FURTHER, 2)
            yield Figure(name, f"{one.calls:.2f} and {usage.calls:.2f}", calls, 2, "calls")
        elif size in SIZES:
            yield Figure(f"A million {size} KB events", str(usage), usage.dollars, MOST_DOLLARS, "USD")
    for (size, consumers), usage in used.items():
        case = f"{size} KB, {consumers} x {HANDLER_SECONDS} s of handlers"
        yield Figure("Lambda's duration for a million events", f"{usage.duration_dollars:.2f} USD ({case})")
    yield month.result()


def _life(
    kilobytes: int, consumers: int = 1, seconds: float = HANDLER_SECONDS, spikes: bool = False, **limits: Any
) -> Usage:
    """Events come, are handled, reconciled and checked by the daily pass, and expire. None come if the size is 0."""
    events = EVENTS if kilobytes else 0
    with modelled() as world:
        world.time.wait(world.time.now().replace(hour=23) - world.time.now())
        world.connect()
        numbers = count()

        def call_seconds(_: str) -> float:
            spike = spikes and next(numbers) % SPIKE_EVERY == SPIKE_EVERY // 2
            return SPIKE_SECONDS if spike else float(world.with_tail(seconds))

        apps = [consumer(world, f"app-{number}", call_seconds, **limits) for number in range(consumers)]
        world.deliver(world.event())  # the first event after a deploy also records the consumers
        world.start_timing()
        world.aws.meter.clear()
        start = world.time.now()

        def until(**span: float) -> None:
            world.run_for((start + timedelta(**span) - world.time.now()).total_seconds())

        send(world, events, RATE, lambda number: card_event(world, number % OBJECTS, kilobytes * 1024))
        until(seconds=EVENTS / RATE + 90)
        assert [len(app.done) for app in apps] == [1 + events] * consumers
        calls = world.aws.calls

        for run in range(1, 8):
            until(seconds=run * RECONCILE_SECONDS)
            _reconcile(world)
        [receipt] = world.inbox.receipts.of([start.date()]).values()
        assert receipt.total(Outcome.FINISHED) == 1 + events

        world.time.wait(start + world.inbox.retention - world.time.now())
        world.run_for(EVENTS / RATE + 150)
        assert not world.aws.objects
        assert all("expires_at" in item for item in world.items() if "state" in item)
        return Usage(
            prices.requests(world, events), calls, world.pollers.seconds["Processor"], prices.duration(world)
        )


def _reconcile(world: Any) -> None:
    began = world.aws.now()
    world.invoke("Reconciler", {})
    world.pollers.seconds["Reconciler"] += world.aws.now() - began
    world.pollers.invocations["Reconciler"] += 1


def _idle_month() -> Figure:
    with modelled() as world, redirect_stdout(io.StringIO()) as output:
        world.connect()
        consumer(world)
        world.deliver(world.event())
        world.start_timing()
        world.aws.meter.clear()
        logger.registered_handler.setLevel(logging.INFO)  # for the metrics' lines
        for _ in range(DAY_SECONDS // RECONCILE_SECONDS):
            world.run_for(RECONCILE_SECONDS)
            _reconcile(world)
    day = prices.requests(world, 0)
    day["SQS"] += IDLE_POLLS_A_MINUTE * len(world.pollers.slots) * DAY_SECONDS // 60
    requests = prices.dollars(day) * DAYS_A_MONTH / 1e6
    secrets = len(world.template.resources("SecretsManager::Secret"))
    alarms = sum(
        max(sum("MetricStat" in each for each in alarm.get("Metrics", ())), 1)
        for alarm in world.template.resources("CloudWatch::Alarm").values()
    )
    metrics = len(
        {metric for line in output.getvalue().splitlines() for metric in _metrics(json.loads(line))}
    )
    total = requests + secrets * prices.SECRET + alarms * prices.ALARM + metrics * prices.METRIC
    parts = f"{secrets} secrets, {alarms} metrics in alarms, {metrics} metrics, {requests:.2f} for requests"
    duration = prices.duration(world) * DAYS_A_MONTH / 1e6
    return Figure("Idle cost", f"{total:.2f} USD a month ({parts}), and {duration:.2f} for Lambda's duration")


def _metrics(line: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    """CloudWatch charges for each name with each set of dimensions."""
    for group in line["_aws"]["CloudWatchMetrics"]:
        for dimensions in group["Dimensions"]:
            yield from ((metric["Name"], *(line[name] for name in dimensions)) for metric in group["Metrics"])
