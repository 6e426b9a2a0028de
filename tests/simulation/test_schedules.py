"""The quick set of schedules, and the proof that the checker can fail."""

from dataclasses import replace

import pytest

from sursa_inbox.model import lane, replay
from sursa_inbox.model.lane import Lane
from sursa_inbox.model.order import Order
from sursa_inbox.model.scope import Scope, Verdict
from sursa_inbox.model.stored_event import State
from sursa_inbox.model.window import Window
from sursa_inbox.processing.object_pass import ObjectPass
from sursa_inbox.recovery.intake import Intake
from sursa_inbox.storage import lanes
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.table import ABSENT, Table
from tests.simulation.checker import Violation
from tests.simulation.schedule import play


@pytest.mark.parametrize("seed", range(40))
def test_the_promises_hold(seed):
    events, _ = play(seed)
    assert events > 20


def test_a_seed_plays_the_same_schedule_again():
    assert play(7) == play(7)


def unconditional(matches):
    put = Table.put
    return (
        Table,
        "put",
        lambda self, item, condition=None, /, **values: put(
            self, item, None if matches(item, condition) else condition, **values
        ),
    )


def wrapped(owner, name, change):
    real = getattr(owner, name)
    return owner, name, lambda *arguments, **options: change(real(*arguments, **options), *arguments)


add = Events.add

# What is broken, the promises of which one must fail, and the seed at which to start looking.
FAULTS = {
    "no condition on the put": (unconditional(lambda item, condition: condition == ABSENT), "P[234]", 0),
    "no condition on a lane": (
        unconditional(lambda item, _: item["sk"].startswith(lanes.PREFIX)),
        "P[234]",
        53,
    ),
    "no sweeper": ((DueIndex, "postpone", lambda *_: False), "P2", 4),
    "release before the window is whole": (
        (
            Events,
            "add",
            lambda self, row, window=0: add(
                self, replace(row, state=State.NEW) if row.state is State.HELD else row, window
            ),
        ),
        "P4",
        0,
    ),
    "only the feed's first page is read": (
        wrapped(Intake, "take", lambda window, *_: replace(window, whole=True)),
        "P[46]",
        0,
    ),
    "half of each window is passed over": (
        (Window, "holds", lambda self, moment: self.end - (self.end - self.start) / 2 <= moment <= self.end),
        "P[46]",
        2,
    ),
    "the reader key proves nothing": (
        wrapped(Intake, "__init__", lambda _, intake, *__: setattr(intake, "reader", None)),
        "P6",
        0,
    ),
    "each object pass ends in an error": (wrapped(ObjectPass, "run", lambda *_: 1 / 0), "P2", 0),
    "no scope": ((Scope, "judge", lambda *_: Verdict.VISIBLE), "P7", 0),
    "a failing event holds nothing back": ((Lane, "holds_back", lambda *_: False), "P4", 2),
    "nothing is ever late": ((lane, "compare", lambda *_: Order.NEXT), "P[34]", 1),
    "ties are not corrected": ((Lane, "correction", lambda _: None), "P4", 39),
    "a result is not kept on the lane": ((Lane, "result_of", lambda *_: None), "P3", 70),
    "a replay stops before the newest": (
        wrapped(replay, "through_newest", lambda runs, *_: runs[:1] if isinstance(runs, list) else runs),
        "P4",
        3,
    ),
    "a stuck lane has no due time": (
        wrapped(Lane, "due", lambda due, self, _: due if self.block or self.commands else None),
        "P2",
        10,
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_checker_catches_a_deliberate_fault(monkeypatch, name):
    fault, promises, first = FAULTS[name]
    monkeypatch.setattr(*fault)
    with pytest.raises(Violation, match=rf"Seed \d+ .*: {promises}: "):
        for seed in range(first, first + 400):
            play(seed)
