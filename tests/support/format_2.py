"""The samples in cases/format-2. Commit b78a349's own code wrote them, and they are never written again.

- fields.json has every stored field, each with a value that is not its default, and every enum value.
- work.json has a stack with work in every state, and the handler calls with which that commit finished it.
"""

import json
from base64 import b64decode
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from tests.support.memory_world import MemoryWorld

CASES = Path(__file__).parents[1] / "cases/format-2"
LONG = "x" * 66_000  # the samples say LONG in its place


def at(second):
    return datetime(2026, 12, 1, 0, 0, second, tzinfo=UTC)


def sample(name):
    return json.loads((CASES / f"{name}.json").read_text())


def load_rows(world, rows):
    for row in rows:
        binary = {name: {"B": b64decode(value["B"])} for name, value in row.items() if "B" in value}
        world.clients["dynamodb"].put_item(TableName=world.resources.table, Item=row | binary)


def load(world, stored):
    load_rows(world, stored["rows"])
    world.aws.objects |= {key: body.replace("LONG", LONG).encode() for key, body in stored["bodies"].items()}


@contextmanager
def with_every_field():
    with MemoryWorld().running() as world:
        load(world, sample("fields"))
        yield world
