"""The built reconciler on a feed of 10,000 events and of 100,000."""

import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from statistics import median

from benchmarks import stand_in
from benchmarks.artifacts import Artifacts
from benchmarks.figure import Figure
from sursa_inbox import clock
from sursa_inbox.model.keys import object_key
from sursa_inbox.model.recovery.receipt import Daily
from sursa_inbox_tools.simulator import serve
from tests.support.memory_world import MemoryWorld

SIZES = (10_000, 100_000, 10_000, 10_000)
MISSING_ONE_IN = 10


def measure(artifacts: Artifacts) -> Iterator[Figure]:
    runs = [(size, *_run(artifacts, size)) for size in SIZES]
    (small_time, small_peak), (large_time, large_peak) = (
        [median(run[column] for run in runs if run[0] == size) for column in (1, 2)] for size in SIZES[:2]
    )
    yield Figure(
        "Reconciler time, 10 times the feed",
        f"{small_time:.1f} s and {large_time:.1f} s",
        large_time / small_time,
        11,
    )
    yield Figure(
        "Reconciler peak memory, 10 times the feed",
        f"{small_peak:.0f} MB and {large_peak:.0f} MB",
        large_peak / small_peak,
        1.2,
    )


def _run(artifacts: Artifacts, size: int) -> tuple[float, float]:
    world, start = MemoryWorld(), clock.now() - timedelta(days=2)
    world.sursa.now = clock.now
    world.connect()
    world.inbox.setup.progress.update(lambda found: replace(found, began=start, checkpoint=start))
    world.inbox.receipts.daily.change(lambda _: Daily(through=clock.now()))  # no daily pass is due
    for number in range(size):
        name, moment = f"c{number % 5000}", start + timedelta(seconds=1 + number)
        event = world.sursa.emit("card.updated", name, created_at=moment, deliver=False, text="x" * 700)
        if number % MISSING_ONE_IN:
            row = {
                "pk": object_key("card", name),
                "sk": f"event#{event['id']}",
                "state": "closed",
                "version": "1",
            }
            world.table.PutItem({field: {"S": value} for field, value in row.items()})
    world.sursa.feed.page("*", 0, None, 1, newest_first=False, ties="true")  # builds its index
    assert len(world.endpoint.deliveries) == size  # the run reads and indexes every one

    with (
        serve(world.sursa) as api,
        stand_in.serving(lambda name, body: world.aws.call(name, json.loads(body))) as aws,
    ):
        variables = world.template.variables() | {"INBOX_SURSA_URL": api, "AWS_ENDPOINT_URL": aws}
        schedule = artifacts.payloads([{}])
        with artifacts.start("reconciler", variables) as instance:
            result = instance.invoke(schedule)
            report = result["reply"]
            assert (report["status"], report["window"]["counts"]["recovered"]) == (
                "done",
                size // MISSING_ONE_IN,
            )
            return result["seconds"][0], instance.peak_megabytes
