"""A mirror whose copy a test can look at, and what such tests do to the stack."""

import json
from dataclasses import replace
from datetime import timedelta

from sursa_inbox import GiveUp, Mirror


class Copy(dict):
    """A mirror's downstream system: each card's version, or None once it was told that the card is gone."""

    def __init__(self, world, batch=False, **options):
        self.removals, self.refuses, self.calls = [], set(), []
        mirror = world.consumers["mirror"] = Mirror("mirror", "card", **options)
        if batch:
            mirror.sync_batch()(lambda cards: [self.sync(*each) for each in cards.items()])
        else:
            mirror.sync(self.sync)

    def sync(self, name, card):
        self.calls.append((name, card))
        if card and card["title"] in self.refuses:
            raise GiveUp("a bad title")
        self[name] = card and card.get("version", card["title"])
        self.removals += [] if card else [name]

    @property
    def held(self):
        return {name for name, version in self.items() if version}


def run_schedules(world, minutes=45):
    for _ in range(minutes // 15):
        world.reconcile(0)
        world.wait(timedelta(minutes=5), minutes=15)


def store_key(world, *collections, **limits):
    world.inbox.reader_key.write(world.sursa.issue_key(collections=collections, **limits))


def without_a_feed(world):
    world.inbox.admin_key.write(" ")
    world.inbox.setup.connection.update(lambda found: replace(found, admin_key_in_aws=False))


def reason(world, name="c1"):
    block = world.lane("mirror", name).block
    return block and block.reason


def shown(world):
    """The mirror as `status` has it."""
    [mirror] = json.loads(world.cli("status", "--json"))["mirrors"]
    return mirror
