"""Counted requests and capacity units, at list prices."""

import json
from collections import Counter
from collections.abc import Iterator

from benchmarks.figure import Figure
from tests.support.memory_world import MemoryWorld

# US dollars for a million, in us-east-1.
PRICES = {
    "HTTP API": 1.00,
    "Lambda": 0.20,
    "SQS": 0.50,
    "write units": 0.625,
    "read units": 0.125,
    "secret reads": 5.00,
}
# US dollars a month.
MONTHLY = {"SecretsManager::Secret": 0.40, "CloudWatch::Alarm": 0.10}
METRIC_MONTH, IDLE_METRICS = 0.30, 7
IDLE_POLLS_A_MINUTE = 15  # Lambda's five long polls of 20 s
MINUTES_A_MONTH = 43_800

EVENTS, RATE, OBJECTS = 3000, 1, 300


def measure() -> Iterator[Figure]:
    with MemoryWorld().running() as world:
        world.connect()
        app = world.consumer()
        world.aws.meter.clear()
        minutes = EVENTS // RATE // 60 + 45  # until the reconciler has left the last event behind
        for second in range(minutes * 60):
            if second < EVENTS:
                event = world.event(object_id=f"{second % OBJECTS:036}", gap=0, text="")
                event["data"]["card"]["text"] = "x" * (1024 - len(json.dumps(event)))
                world.deliver(event)
            _tick(world, second)
        assert len(app.done) == EVENTS
        busy = _requests(world, minutes)
        busy.update(
            {"HTTP API": EVENTS, "Lambda": 2 * EVENTS, "SQS": 2 * EVENTS}
        )  # each notice is received and deleted alone
        for second in range(minutes * 60):
            _tick(world, second)
        idle = _requests(world, minutes)

    per_event = {name: (busy[name] - idle[name]) / EVENTS for name in PRICES}
    counts = ", ".join(f"{name} {number:.2f}" for name, number in per_event.items())
    yield Figure("Cost of a million 1 KB events", f"for each: {counts}", _dollars(per_event), 12, "USD")
    idle["SQS"] += IDLE_POLLS_A_MINUTE * minutes
    requests = _dollars({name: number / minutes * MINUTES_A_MONTH / 1e6 for name, number in idle.items()})
    standing = (
        sum(len(world.template.resources(kind)) * price for kind, price in MONTHLY.items())
        + IDLE_METRICS * METRIC_MONTH
    )
    yield Figure("Idle cost", f"{requests + standing:.2f} USD a month, of which {requests:.2f} for requests")


def _tick(world: MemoryWorld, second: int) -> None:
    world.time.advance(1)
    world.calls.clear()
    if second % 60 == 0:
        world.sweep()
    if second % 900 == 0:
        world.reconcile(0)


def _requests(world: MemoryWorld, minutes: int) -> Counter[str]:
    """Since the last call."""
    meter = world.aws.meter
    counted = Counter({name: meter[name] for name in ("write units", "read units")})
    counted.update(
        {"SQS": meter["SendMessage"] + meter["SendMessageBatch"], "secret reads": meter["GetSecretValue"]}
    )
    counted["Lambda"] = minutes + minutes // 15
    meter.clear()
    return counted


def _dollars(millions: dict[str, float]) -> float:
    return sum(PRICES[name] * number for name, number in millions.items())
