"""Exporting 100,000 events and planning their replay, from a laptop that is 50 ms from AWS.

The time is the virtual wait plus the real computing, as if they never overlapped; the export's includes
botocore's parsing, timed on a sample. Memory is the growth of the resident size. A plan is kept in a
temporary file, without bodies or error messages, and starting it reads its tasks into memory. Each body in S3
adds one to the export.
"""

import base64
import json
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
from botocore.parsers import JSONParser

from benchmarks.figure import Figure
from benchmarks.filling import fill
from benchmarks.model import modelled
from benchmarks.operating import from_afar
from sursa_inbox.model.events.order import Position
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.storage import event_rows
from sursa_inbox.storage.table import decode
from sursa_inbox_tools.operations import look, replay
from sursa_inbox_tools.operations.selection import Selection
from sursa_inbox_tools.stack_lookup import Stack

EVENTS = 100_000
MOST_CALLS, LEAST_RATE, MOST_MEGABYTES = 6000, 1000, 20


class Growth:
    """How far the resident size rises from now on. It is sampled, since the peak so far is the filling's."""

    def __init__(self) -> None:
        self._start, self._notes, self.megabytes = self._resident(), 0, 0.0

    def note(self, _: object = None) -> None:
        self._notes += 1
        if self._notes % 1000 == 0:
            self.megabytes = max(self.megabytes, self._resident() - self._start)

    @staticmethod
    def _resident() -> float:
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure() -> Iterator[Figure]:
    # In this process, memory that other parts have freed would hide any growth.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield from pool.submit(_figures).result()


def _figures() -> list[Figure]:
    with modelled() as world:
        fill(world, EVENTS - 1, per_card=1)  # which delivers one more
        _add_positions(world)
        return [*_replay(world), *_export(world)]


def _add_positions(world: Any) -> None:
    """The lane that each handled event leaves behind."""
    with patch.object(world.clients["dynamodb"], "put_item", lambda Item, **_: world.table.PutItem(Item)):
        for key in list(world.table.main.items):
            if key[0].startswith("object#card:c"):
                event = event_rows.from_item(decode(world.table.main.items[key]))
                position = Position(event.created_at, {event.id: None}, event.id)
                world.inbox.lanes.change(
                    Lane(key[0], "app"), lambda lane, at=position: replace(lane, position=at)
                )


def _replay(world: Any) -> Iterator[Figure]:
    for number in range(9):
        world.consumer(f"other{number}")
    growth = Growth()
    run = from_afar(world, lambda stack: replay.plan(stack, "app", Selection(), 5, growth.note))
    assert (run.result.events, run.result.objects) == (EVENTS, EVENTS), run.result.summary
    name = "Planning a replay of 100,000 events, each on its own object, with ten consumers"
    yield Figure(name, str(run), run.calls, MOST_CALLS, "calls")
    yield Figure("Memory that this adds", "resident", growth.megabytes, MOST_MEGABYTES, "MB")


def _export(world: Any) -> Iterator[Figure]:
    growth = Growth()

    def export(stack: Stack) -> int:
        bodies = 0
        with Path(os.devnull).open("w") as output:
            for event in look.events(stack, Selection(), bodies=True):
                click.echo(json.dumps(event), output)
                bodies += bool(event["body"])
                growth.note()
        return bodies

    run = from_afar(world, export)
    assert run.result == EVENTS, run.result
    parsing = EVENTS * _parsing_seconds(world)
    rate = EVENTS / (run.waited + run.computed + parsing)
    measured = f"{run}, and {parsing:.1f} s for botocore to parse"
    yield Figure("Exporting 100,000 events of 1 KB", measured, rate, unit="a second", least=LEAST_RATE)
    yield Figure("Memory that this adds", "resident", growth.megabytes, MOST_MEGABYTES, "MB")


def _parsing_seconds(world: Any, sample: int = 2000) -> float:
    """What botocore, which the model skips, takes for one event's index entry and row."""
    entries = world.table.indexes["by-time"].items
    items = [each for key in list(entries)[:sample] for each in (entries[key], world.table.main.items[key])]
    body = json.dumps({"Items": items}, default=lambda raw: base64.b64encode(raw).decode()).encode()
    shape = world.clients["dynamodb"].meta.service_model.operation_model("Query").output_shape
    began = time.process_time()
    JSONParser().parse({"status_code": 200, "headers": {}, "body": body}, shape)
    return (time.process_time() - began) / sample
