"""The built reconciler comparing a mirror of 5,000 unchanged objects, and one of 50,000.

This is one scheduled run of the built reconciler, on Python 3.13, against the simulated Sursa and the
in-memory AWS on loopback. Each card has the lane that a successful call leaves, put straight into the table,
and the list shows whole cards. The AWS calls are all of that run's, and the memory is the process's peak
resident size.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from math import ceil

from benchmarks import stand_in
from benchmarks.artifacts import Artifacts
from benchmarks.figure import Figure
from sursa_inbox import clock
from sursa_inbox.model.keys import object_key
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.mirrors.copy import Copy, Reading, Sighting, fingerprint_of
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import PAGE_SIZE
from sursa_inbox_tools.simulator import serve
from tests.support.memory_world import MemoryWorld

SMALL, LARGE = 5_000, 50_000


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    aws_calls: int  # all of that scheduled run's
    requests: int  # for objects and their list
    reads: int  # that it asks of the mirror, each of which could be a call


def measure(artifacts: Artifacts) -> Iterator[Figure]:
    small, large = _run(artifacts, SMALL), _run(artifacts, LARGE)
    name, pages = f"Comparing {LARGE:,} unchanged objects", ceil(LARGE / PAGE_SIZE)
    yield Figure(f"{name}, reads and handler calls", f"in {large.seconds:.1f} s", large.reads, 0, "in all")
    yield Figure(
        f"{name}, requests to Sursa", f"{large.requests} in all", large.requests / pages, 1, "a page"
    )
    yield Figure(f"{name}, AWS calls", f"{large.aws_calls} in all", large.aws_calls / LARGE * 50, 1, "for 50")
    peaks = f"{small.megabytes:.0f} MB and {large.megabytes:.0f} MB"
    yield Figure(f"{name}, peak memory against {SMALL:,}", peaks, large.megabytes / small.megabytes, 1.2)


def _run(artifacts: Artifacts, size: int) -> Run:
    world, calls = MemoryWorld(), Counter[str]()
    with world.running():
        world.time.moment = datetime.now(UTC)
        world.connect(collections=("support",))
        world.mirror()
        world.cli("sync", "mirror", "--yes")
        for number in range(size):
            _hold(world, f"c{number}")

    def answer(name: str, body: bytes) -> object:
        calls[name] += 1
        return world.aws.call(name, json.loads(body))

    world.sursa.requests.clear()
    with serve(world.sursa) as api, stand_in.serving(answer) as aws:
        variables = world.template.variables() | {"INBOX_SURSA_URL": api, "AWS_ENDPOINT_URL": aws}
        with artifacts.start("reconciler", variables) as instance:
            seconds, peak = instance.invoke(artifacts.payloads([{}]))["seconds"][0], instance.peak_megabytes
    done = world.inbox.mirrors.record("mirror").read().last
    assert done.listed == size
    requests = sum(target.startswith("/v1/cards") for _, target in world.sursa.requests)
    return Run(seconds, peak, calls.total(), requests, done.reads)


def _hold(world: MemoryWorld, name: str) -> None:
    """A card of 1 KB, and the lane that a successful call leaves."""
    fields = {"collection": "support", "tags": [], "content": f"{name} " * 140}
    world.sursa.change_quietly("card.updated", "card", name, fields)
    card, now = world.sursa.objects["card", name], clock.now()
    reading = Reading(
        now, fingerprint_of(card), fingerprint_of(card), Sighting(now, None, replies.location(card))
    )
    copy = Copy().before_call(reading).given(reading, Copy())
    lane = Lane(object_key("card", name), "mirror")
    world.inbox.lanes.change(lane, lambda found: replace(found, copy=copy))
