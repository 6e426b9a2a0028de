"""Looking at a large outage from a laptop that is 50 ms from AWS.

The rows are put straight into the in-memory table. A quarter of the lanes are parked, half retrying and a
quarter untried. A time is the virtual wait for the calls, which overlap, plus the operation's real processor
time. It leaves out the command's start, finding the stack, the processor's cold start, TLS, and botocore's
encoding and parsing. `status` counts the last day's events in the index, at a call for each megabyte of it,
so an hour with far more than 100,000 events takes longer.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from benchmarks.figure import Figure
from benchmarks.filling import ROUND_TRIP, fill, stack_of
from benchmarks.model import modelled
from sursa_inbox_tools.operations import failures, look, retry_all, status, why
from sursa_inbox_tools.stack_lookup import Stack

STUCK = 10_000
MOST_SECONDS, MOST_CALLS = 1.5, 400


@dataclass
class Run:
    result: Any = None
    calls: int = 1  # the processor is asked for its consumers
    waited: float = 0  # virtual seconds
    computed: float = 0  # real seconds, outside the in-memory AWS

    def __str__(self) -> str:
        return f"{self.calls:,} calls, {self.waited:.2f} s of waiting and {self.computed:.2f} s of computing"


def from_afar(world: Any, operation: Callable[[Stack], Any]) -> Run:
    run, answer = Run(), world.answer

    def delayed(call: Any) -> Any:
        if call.function:
            return answer(call)
        run.calls += 1
        world.time.advance(ROUND_TRIP)
        began = time.process_time()
        reply = answer(call)
        run.computed -= time.process_time() - began
        return reply

    started, began = world.aws.now(), time.process_time()
    with patch.object(world, "answer", delayed):
        run.result = operation(stack_of(world))
    run.waited = world.aws.now() - started
    run.computed += time.process_time() - began
    return run


def unreported(_: str) -> None:
    pass


def _status(world: Any, size: str) -> Figure:
    run = from_afar(world, lambda stack: status.read(stack, unreported))
    assert sum(each["parked"] for each in run.result["consumers"]) == STUCK // 4
    return Figure(f"status, {size}", str(run), run.waited + run.computed, MOST_SECONDS, "s")


def _lists(world: Any, size: str, retriable: int) -> Iterator[Figure]:
    operations: dict[str, tuple[Callable[[Any], int], int]] = {
        "lanes": (
            lambda stack: sum(each.lanes for each in failures.of_all_lanes(stack, None, 20, unreported)[0]),
            STUCK,
        ),
        "lanes --json": (lambda stack: sum(1 for _ in look.lanes(stack)), STUCK),
        "Planning retry --all": (_lanes_to_retry, retriable),
    }
    for name, (operation, expected) in operations.items():
        run = from_afar(world, operation)
        assert run.result == expected, (name, run.result)
        yield Figure(f"{name}, {size}", str(run), run.calls, MOST_CALLS, "calls")


def _lanes_to_retry(stack: Stack) -> int:
    plan = retry_all.plan(stack, "app", 5, unreported)
    return len(plan.tasks) if isinstance(plan, retry_all.Plan) else 0


def measure() -> Iterator[Figure]:
    with modelled() as world:
        fill(world, 1000, STUCK)
        yield _status(world, "1,000 events and 10,000 stuck lanes")
        world.inbox.consumer_states.note_failure("app", *map(str, range(10)))
        yield from _lists(world, "one event in each lane, and the breaker open", STUCK)
    with modelled() as world:
        world.connect()
        fill(world, 100_000, STUCK, behind=1)
        yield _status(world, "100,000 events and 10,000 stuck lanes")
        yield from _lists(world, "two events in each lane", STUCK * 3 // 4)
        world.inbox.consumer_states.note_failure("app", *map(str, range(10)))
        run = from_afar(world, lambda stack: list(look.lanes(stack)))
        name = "lanes --json, if 2,500 untried lanes with two events are behind the open breaker"
        yield Figure(name, str(run), run.calls, MOST_CALLS, "calls")
        run = from_afar(world, lambda stack: why.explain(stack, ("card", "s4")))
        assert "parked" in [line.state for line in run.result]
        yield Figure(
            "why, 100,000 events and 10,000 stuck lanes",
            str(run),
            run.waited + run.computed,
            MOST_SECONDS,
            "s",
        )
    with modelled() as world:
        fill(world, 1000, STUCK, consumers=[f"app{number}" for number in range(10)], behind=1)
        yield _status(world, "those lanes dealt among ten consumers")
