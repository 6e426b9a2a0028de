"""The quick set of schedules, and the proof that the checker can fail."""

from dataclasses import replace

import pytest
from sursa_inbox.recovery.mirrors import MirrorWatch

from sursa_inbox import Batch, clock
from sursa_inbox.model import lane, replay
from sursa_inbox.model.connection import Connection
from sursa_inbox.model.decision import decide
from sursa_inbox.model.deployment import Deployment
from sursa_inbox.model.lane import Lane
from sursa_inbox.model.missing import Fate
from sursa_inbox.model.order import Order
from sursa_inbox.model.spec import DEFAULT_CONCURRENCY, Spec
from sursa_inbox.model.stored_event import State
from sursa_inbox.model.window import Window
from sursa_inbox.processing import limits, step
from sursa_inbox.processing.backlog import Backlog
from sursa_inbox.processing.limits import Permit
from sursa_inbox.processing.object_pass import ObjectPass
from sursa_inbox.recovery import triage
from sursa_inbox.recovery.collect import Collector
from sursa_inbox.recovery.daily import DailyPass
from sursa_inbox.recovery.deliveries import Deliveries
from sursa_inbox.scheduling.sweep import Sweeper
from sursa_inbox.storage import event_rows, lanes
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.leases import Lease
from sursa_inbox.storage.objects import Objects
from sursa_inbox.storage.table import ABSENT, Table
from tests.simulation.checker import Violation, check_limits
from tests.simulation.schedule import Schedule, play
from tests.simulation.story import EVENTS
from tests.simulation.sursa_story import NARROW
from tests.support.time import current_process


@pytest.mark.parametrize("seed", range(12))
def test_the_promises_hold(seed):
    events, _ = play(seed)
    assert events >= EVENTS


def test_a_seed_plays_the_same_schedule_again():
    assert play(7, events=20) == play(7, events=20)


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


add, erase, work, offer_kept_events = Events.add, Events.erase, Lane.work, ObjectPass._offer_kept_events


def decide_forgetfully(event, lane, *rest):
    others = lane.position and {
        name: each for name, each in lane.position.handled.items() if name != event.id
    }
    position = lane.position and replace(lane.position, handled=others)
    return decide(event, replace(lane, finished=(), position=position), *rest)


def erase_unless_commanded(*arguments, **options):
    return None if current_process().function == "Operator" else erase(*arguments, **options)


def offer_after_the_new(self, deployment=None):
    return any(self._inbox.events.open(self._partition, State.NEW)) or offer_kept_events(self, deployment)


def save_no_time_ahead(self, change, save=Lease.save):
    def changed(found):
        value = change(found)
        is_ahead = (getattr(value, "last_call_at", None) or clock.now()) > clock.now()
        return replace(value, last_call_at=found.last_call_at) if is_ahead else value

    return save(self, changed)


# What is broken, the promises of which one must fail, and the seed at which to start looking.
FAULTS = {
    "no condition on the put": (unconditional(lambda item, condition: condition == ABSENT), "P[234]", 0),
    "no condition on a lane": (
        unconditional(lambda item, _: item["sk"].startswith(lanes.PREFIX)),
        "P[234]",
        0,
    ),
    "no lease on a lane": (
        (
            (Lane, "is_leased", lambda *_: False),
            (Lane, "work", lambda self, now: work(replace(self, lease_ends=None), now)),
        ),
        "P[34]",
        0,
    ),
    "a new event passes those kept for a module": (
        (ObjectPass, "_offer_kept_events", offer_after_the_new),
        "P4",
        0,
    ),
    "a module that stops importing loses its consumers": (
        wrapped(Deployment, "merged", lambda merged, _, __, ___, specs: replace(merged, specs=dict(specs))),
        "P[246]",
        0,
    ),
    "the sweeper sends no reminders": ((DueIndex, "postpone", lambda *_: False), "P2", 0),
    "the sweeper wakes no consumer": ((Sweeper, "wake", lambda *_: 0), "P2", 0),
    "nothing expires": (
        wrapped(event_rows, "filing", lambda item, *_: item | {"expires_at": None}),
        "P10",
        0,
    ),
    "release before the window is whole": (
        (
            Events,
            "add",
            lambda self, row, window=0: add(
                self, replace(row, state=State.NEW) if row.state is State.HELD else row, window
            ),
        ),
        "P4",
        15,
    ),
    "only the feed's first page is read": (
        wrapped(Collector, "next_page", lambda window, *_: replace(window, whole=True)),
        "P[46]",
        0,
    ),
    "half of each window is passed over": (
        (Window, "holds", lambda self, moment: self.end - (self.end - self.start) / 2 <= moment <= self.end),
        "P[46]",
        0,
    ),
    "a delivery proves nothing": ((Deliveries, "of", lambda *_: None), "P6", 0),
    "no daily pass": ((DailyPass, "_step", lambda _, state, *__: replace(state, stage="done")), "P6", 0),
    "each object pass ends in an error": (wrapped(ObjectPass, "run", lambda *_: 1 / 0), "P2", 0),
    "what is not plainly outside is handed over": (
        wrapped(triage, "fate_of", lambda fate, *_: Fate.RECOVERED if fate is Fate.WITHHELD else fate),
        "P7",
        0,
    ),
    "a mirror is not told of unsent events": ((MirrorWatch, "note_unsent", lambda *_: None), "P9", 6),
    "a mirror knows only one of the endpoint's collections": (
        (Connection, "current_scope", property(lambda self: replace(self.scope, collections=NARROW))),
        "P9",
        0,
    ),
    "an erased object is forgotten": ((Objects, "note_erased", lambda *_: None), "P10", 0),
    "an erased event keeps its body": ((Events, "erase", erase_unless_commanded), "P10", 0),
    "a failing event holds nothing back": (
        (Lane, "is_idle", lambda self, now: not self.is_leased(now)),
        "P[24]",
        0,
    ),
    "nothing is ever late": ((lane, "compare", lambda *_: Order.NEXT), "P[34]", 0),
    "ties are not corrected": ((Lane, "correction", lambda _: None), "P4", 0),
    "a lane forgets what it has run": ((step, "decide", decide_forgetfully), "P3", 0),
    "a replay stops before the newest": (
        (
            wrapped(replay, "through_newest", lambda runs, *_: runs[:1] if isinstance(runs, list) else runs),
            (Backlog, "_pin_newest", lambda *_: False),
        ),
        "P4",
        0,
    ),
    "a stuck lane has no due time": (
        wrapped(Lane, "work", lambda work, self, _: work if self.block or self.commands else None),
        "P2",
        0,
    ),
    "paced calls come a little early": ((limits, "MARGIN", 0.99), "rate", 0),
    "a crash loses the time of the last call": ((Lease, "save", save_no_time_ahead), "rate", 0),
    "concurrency is not read": ((Spec, "most_calls", DEFAULT_CONCURRENCY), "concurrency", 0),
    "batch.fail does nothing": ((Batch, "fail", lambda *_: None), "P[246]", 0),
}

# Settings under which a fault shows sooner, which keeps the search short when a change moves the seeds.
QUICK = {"events": 20, "pace": (0, 0.05), "expires": False, "limited": ()}
PACED = {"limited": ("paced",), "long_share": 0, "missed_share": 0}
SETTINGS = {
    "no lease on a lane": {"duplicate_share": 0.5, "pace": (10,), "missed_share": 0},
    "a new event passes those kept for a module": {
        "starts_unloaded": True,
        "deploy_weight": 2,
        "missed_share": 0,
    },
    "a module that stops importing loses its consumers": {"deploy_weight": 3},
    "nothing expires": {"expires": True},
    "ties are not corrected": {
        "missed_share": 0.7,
        "late_share": 0,
        "tie_order": "reversed",
        "redelivers": True,
        "erases": False,
    },
    "release before the window is whole": {"page_size": 1, "feed_order": "newest", "missed_share": 1},
    "no daily pass": {"late_share": 0.3, "missed_share": 1},
    "a mirror is not told of unsent events": {"restless_share": 0.5, "missed_share": 0, "unlimited": False},
    "an erased object is forgotten": {"erases": True},
    "an erased event keeps its body": {"erases": True},
    "no condition on a lane": {"missed_share": 0, "late_share": 0},
    "a replay stops before the newest": {"missed_share": 0, "failure_rate": 0, "events": 40},
    "paced calls come a little early": PACED | {"rates": ("1/s",)},
    "a crash loses the time of the last call": PACED | {"rates": ("3/h",), "failure_rate": 0.9},
    "concurrency is not read": PACED | {"rates": (None,), "concurrencies": (1,), "pace": (10,)},
    "batch.fail does nothing": {"limited": ("batched",), "failure_rate": 0.2, "rates": (None,)},
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_checker_catches_a_deliberate_fault(monkeypatch, name):
    fault, promises, first = FAULTS[name]
    for change in fault if isinstance(fault[0], tuple) else [fault]:
        monkeypatch.setattr(*change)
    with pytest.raises(Violation, match=rf"Seed \d+ .*: {promises}: "):
        for seed in range(first, first + 400):
            play(seed, **QUICK | SETTINGS.get(name, {}))


def deploy_during_a_call():
    """Random schedules come to this too seldom for the quick set."""
    story = Schedule(0)
    vars(story).update(PACED, rates=(None,), concurrencies=(1,), pace=(15,), failure_rate=0, events=0)
    with story.world.running():
        story.declare_limited()
        story.connect()
        for second in range(40):
            if second == 15:
                story.break_import("count")
            story.emit()
            story.sursa.deliver()
            story.start(story.process)
            story.world.time.advance(1)
    assert len(story.journal.limited_calls) > 1
    check_limits(story.journal)


def test_the_checker_catches_a_deploy_that_does_not_count_the_calls_of_the_old_code(monkeypatch):
    deploy_during_a_call()
    monkeypatch.setattr(*wrapped(Permit, "hand_over", lambda *_: []))
    with pytest.raises(Violation, match="concurrency"):
        deploy_during_a_call()
