"""The quick set of schedules, and the proof that the checker can fail."""

from dataclasses import replace

import pytest

from sursa_inbox import Batch
from sursa_inbox.mirroring.keeper import MirrorKeeper
from sursa_inbox.mirroring.unsent import MirrorWatch
from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.consumers.spec import DEFAULT_CONCURRENCY, Spec
from sursa_inbox.model.endpoint.connection import Connection
from sursa_inbox.model.events.order import Order
from sursa_inbox.model.events.stored_event import Outcome, State, StoredEvent
from sursa_inbox.model.lanes import debounce, lane, replay, timer_rules
from sursa_inbox.model.lanes.decision import Ending, decide
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.mirrors import absence
from sursa_inbox.model.mirrors.copy import Copy
from sursa_inbox.model.mirrors.reader_view import ReaderView
from sursa_inbox.model.recovery.coverage import Coverage
from sursa_inbox.model.recovery.missing import Fate
from sursa_inbox.model.recovery.window import LEFT_TO_DELIVERIES, Window
from sursa_inbox.processing import step, timing
from sursa_inbox.processing.object_pass import ObjectPass
from sursa_inbox.processing.step_log import StepLog
from sursa_inbox.recovery import witness
from sursa_inbox.recovery.collect import Collector
from sursa_inbox.recovery.daily import DailyPass
from sursa_inbox.recovery.deliveries import Deliveries
from sursa_inbox.scheduler import tuning
from sursa_inbox.storage import event_rows, lanes
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.mirrors import Mirrors
from sursa_inbox.storage.objects import Objects
from sursa_inbox.storage.table import ABSENT, Table
from sursa_inbox.sweeping.sweep import Sweeper
from sursa_inbox_tools.operations.audit import Summary
from tests.simulation.checker import Violation
from tests.simulation.journal import SECOND
from tests.simulation.plants import PACED, wrapped
from tests.simulation.schedule import play
from tests.simulation.story import EVENTS
from tests.simulation.sursa_story import NARROW, WIDE
from tests.support.time import current_process


@pytest.mark.parametrize("seed", range(12))
def test_the_promises_hold(seed):
    events, _ = play(seed)
    assert events >= EVENTS


def test_a_seed_plays_the_same_schedule_again():
    assert play(7, events=20) == play(7, events=20)


def test_the_promises_hold_with_every_trouble_of_threads_and_queues():
    _, struck = play(
        0, events=20, refusal_rate=0.2, preempts_every=10, queue_delay=2, fault_rate=0.1, cut_off_share=1
    )
    assert struck["thread refused"] and struck["thread preempted"] and struck["processor cut off"]


def unconditional(matches):
    put = Table.put
    return (
        Table,
        "put",
        lambda self, item, condition=None, /, **values: put(
            self, item, None if matches(item, condition) else condition, **values
        ),
    )


erase, work, offer_kept_events = Events.erase, Lane.work, ObjectPass._offer_kept_events


def decide_forgetfully(event, lane, *rest):
    others = lane.position and {
        name: each for name, each in lane.position.handled.items() if name != event.id
    }
    position = lane.position and replace(lane.position, handled=others)
    return decide(event, replace(lane, finished=(), position=position), *rest)


def erase_unless_commanded(*arguments, **options):
    return None if current_process().function == "Operator" else erase(*arguments, **options)


def offer_after_the_new(self, deployment=None):
    return any(self._inbox.events.open(self.partition, State.NEW)) or offer_kept_events(self, deployment)


def owed_unless_widened(self, spec, view, until, compare=MirrorKeeper._compare_if_owed):
    record = self.mirrors.record(spec.name).read()
    is_widest = record and view.changes and set(view.scope.collections) == set(WIDE)
    return record if is_widest else compare(self, spec, view, until)


def judge_after_the_newest_event(evidence, judge=absence.judge):
    newest = max(filter(None, (evidence.sent_at, evidence.hidden_at)), default=None)
    is_recent = newest and evidence.now - newest < 2 * LEFT_TO_DELIVERIES
    return absence.Belief.WAIT if is_recent else judge(evidence)


def all_superseded(events):
    return {each.id: Ending(Outcome.SUPERSEDED, events[-1].order_key) for each in events}


# What is broken, the promises of which one must fail, and the seed at which to start looking.
FAULTS = {
    "a timer that is due early": (
        wrapped(
            timer_rules,
            "set_by",
            lambda states, *_: {n: replace(s, due=s.due - 30 * SECOND) for n, s in states.items()},
        ),
        "P11",
        14,
    ),
    "a timer whose success is not kept": (
        (StoredEvent, "with_timer_result", lambda self, *_, **__: self),
        "P(2|11)",
        0,
    ),
    "a timer that the lane does not list": (
        (timer_rules, "with_timers", lambda lane, *_, **__: lane),
        "P(2|11)",
        0,
    ),
    "nothing cancels a timer": ((timer_rules, "canceller", lambda *_: None), "P11", 0),
    "a debounce that does not wait": (
        wrapped(debounce, "_wait", lambda block, event, *_: replace(block, until=event.received_at)),
        "P11",
        3,
    ),
    "a burst that ends on nothing": (
        wrapped(
            timing,
            "debounced",
            lambda plan, events, *_: replace(plan, wait=None, endings=all_superseded(events)),
        ),
        "P11",
        0,
    ),
    "steps are not looked up": ((StepLog, "_find", lambda *_: None), "P3", 18),
    "steps are not removed": ((StepLog, "remove", lambda _: None), "P10", 0),
    "no condition on the put": (unconditional(lambda item, condition: condition == ABSENT), "P[234]", 2),
    "no condition on a lane": (
        unconditional(lambda item, _: item["sk"].startswith(lanes.PREFIX)),
        "P[234]",
        4,
    ),
    "no lease on a lane": (
        (
            (Lane, "is_leased", lambda *_: False),
            (Lane, "work", lambda self, now: work(replace(self, lease_ends=None), now)),
        ),
        "P[34]",
        3,
    ),
    "a new event passes those kept for a module": (
        (ObjectPass, "_offer_kept_events", offer_after_the_new),
        "P4",
        2,
    ),
    "a module that stops importing loses its consumers": (
        wrapped(Deployment, "merged", lambda merged, *given: replace(merged, specs=given[3], unknown=())),
        "P[246]",
        1,
    ),
    "the sweeper sends no reminders": ((DueIndex, "postpone", lambda *_: False), "P2", 3),
    "the sweeper wakes no consumer": ((Sweeper, "wake", lambda *_: 0), "P2", 3),
    "nothing expires": (
        wrapped(event_rows, "filing", lambda item, *_: item | {"expires_at": None}),
        "P10",
        2,
    ),
    "only the feed's first page is read": (
        wrapped(Collector, "next_page", lambda window, *_: replace(window, whole=True)),
        "P[46]",
        1,
    ),
    "half of each window is passed over": (
        (Window, "holds", lambda self, moment: self.end - (self.end - self.start) / 2 <= moment <= self.end),
        "P[46]",
        0,
    ),
    "a delivery proves nothing": ((Deliveries, "of", lambda *_: None), "P6", 0),
    "no daily pass": ((DailyPass, "_step", lambda _, state, *__: replace(state, stage="done")), "P6", 4),
    "each object pass ends in an error": (wrapped(ObjectPass, "_file", lambda *_: 1 / 0), "P2", 0),
    "what is not plainly outside is handed over": (
        wrapped(witness, "fate_of", lambda fate, *_: Fate.RECOVERED if fate is Fate.WITHHELD else fate),
        "P7",
        0,
    ),
    "a mirror is not told of unsent events": ((MirrorWatch, "note_unsent", lambda *_: None), "P9", 28),
    "a mirror knows only one of the endpoint's collections": (
        (Connection, "current_scope", property(lambda self: replace(self.scope, collections=NARROW))),
        "P9",
        1,
    ),
    "a change of scope is not counted": (
        wrapped(ReaderView, "after_seeing", lambda view, *_: replace(view, changes=0)),
        "P9",
        12,
    ),
    "a card does not return": (
        wrapped(Copy, "given", lambda copy, *_: replace(copy, left_by_scope=False)),
        "P9",
        44,
    ),
    "no comparison follows a widening": ((MirrorKeeper, "_compare_if_owed", owed_unless_widened), "P9", 2),
    "later events put off a wait": ((absence, "judge", judge_after_the_newest_event), "P9", 1),
    "a comparison adds without consent": ((Mirrors, "has_consent", lambda *_: True), "P7", 2),
    "a disabling between two looks is not noticed": ((Coverage, "changed_at", lambda self, _: self), "P6", 1),
    "the audit always passes": ((Summary, "fails", False), "P6", 1),
    "the audit always fails": ((Summary, "fails", True), "P6", 0),
    "events are closed for a broken module": (
        wrapped(Deployment, "merged", lambda merged, *_: replace(merged, unknown=())),
        "P[246]",
        2,
    ),
    "an erased object is forgotten": ((Objects, "note_erased", lambda *_: None), "P10", 4),
    "an erased event keeps its body": ((Events, "erase", erase_unless_commanded), "P10", 4),
    "a failing event holds nothing back": (
        (Lane, "is_idle", lambda self, now: not self.is_leased(now)),
        "P[24]",
        2,
    ),
    "nothing is ever late": ((lane, "compare", lambda *_: Order.NEXT), "P[34]", 0),
    "ties are not corrected": ((Lane, "correction", lambda _: None), "P4", 75),
    "a lane forgets what it has run": ((step, "decide", decide_forgetfully), "P3", 0),
    "a replay stops before the newest": (
        wrapped(replay, "through_newest", lambda runs, *_: runs[:1] if isinstance(runs, list) else runs),
        "P4",
        10,
    ),
    "a stuck lane has no due time": (
        wrapped(Lane, "work", lambda work, self, _: work if self.block or self.commands else None),
        "P2",
        0,
    ),
    "paced calls come a little early": ((tuning, "RATE_MARGIN", 0.99), "rate", 0),
    "concurrency is not read": ((Spec, "most_calls", DEFAULT_CONCURRENCY), "concurrency", 3),
    "batch.fail does nothing": ((Batch, "fail", lambda *_: None), "P[246]", 10),
    "a claim does not notice that its lane has changed": (
        (Lane, "has_only_grown_since", lambda *_: True),
        "P[234]",
        0,
    ),
}

# Settings under which a fault shows sooner, which keeps the search short when a change moves the seeds.
QUICK = {"events": 20, "pace": (0, 0.05), "expires": False, "limited": (), "timed": (), "endings": ()}
CALM = {"events": 6, "fault_rate": 0, "unlimited": False, "erases": False, "endings": (), "missed_share": 0}
SHIFTING = CALM | {"endings": ("shift_the_scope",), "changeable": ("collections",), "replaces_keys": False}
DISABLING = CALM | {"administrator_weight": 6, "actions": ("blink",)}
BUSY = {"fault_rate": 0.1, "duplicate_share": 0.5, "missed_share": 0, "erases": False}
TIES = {"missed_share": 0.7, "late_share": 0, "tie_order": "reversed", "redelivers": True, "erases": False}
TIMED = {"timed": ("timed",), "erases": False, "viewed_share": 0.3, "timer_seconds": (3, 40)}
DEBOUNCED = {"timed": ("debounced",), "erases": False, "quiet_seconds": 60}
SETTINGS = {
    **{name: TIMED for name in FAULTS if "timer" in name or "cancel" in name},
    **{name: DEBOUNCED for name in FAULTS if "debounce" in name or "burst" in name},
    **{name: TIMED | {"failure_rate": 0.3} for name in FAULTS if name.startswith("steps")},
    "a change of scope is not counted": SHIFTING | {"syncs": True},
    "a card does not return": SHIFTING | {"syncs": False},
    "no comparison follows a widening": SHIFTING | {"syncs": True},
    "later events put off a wait": CALM | {"endings": ("keep_a_card_busy",), "administrator_weight": 0},
    "a comparison adds without consent": CALM | {"syncs": False},
    "a disabling between two looks is not noticed": DISABLING,
    "the audit always passes": DISABLING,
    "the audit always fails": CALM | {"administrator_weight": 0},
    "events are closed for a broken module": {"starts_unloaded": True, "addition": "handler"},
    "no lease on a lane": {"duplicate_share": 0.5, "pace": (10,), "missed_share": 0},
    "a new event passes those kept for a module": {
        "starts_unloaded": True,
        "deploy_weight": 2,
        "missed_share": 0,
    },
    "a module that stops importing loses its consumers": {"deploy_weight": 3},
    "nothing expires": {"expires": True},
    "ties are not corrected": TIES,
    "no daily pass": {"late_share": 0.3, "missed_share": 1},
    "a mirror is not told of unsent events": {"restless_share": 0.5, "missed_share": 0, "unlimited": False},
    "an erased object is forgotten": CALM | {"erases": True, "events": 40, "missed_share": 0.7},
    "an erased event keeps its body": {"erases": True, "events": 40, "missed_share": 0, "fault_rate": 0},
    "no condition on a lane": {"missed_share": 0, "late_share": 0},
    "a replay stops before the newest": CALM | {"events": 20, "failure_rate": 0, "commands": ("replay",)},
    "paced calls come a little early": PACED | {"rates": ("1/s",)},
    "concurrency is not read": PACED | {"rates": (None,), "concurrencies": (1,), "pace": (10,)},
    "batch.fail does nothing": {"limited": ("batched",), "failure_rate": 0.2, "rates": (None,)},
    "a claim does not notice that its lane has changed": BUSY,
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_checker_catches_a_deliberate_fault(monkeypatch, name):
    fault, promises, first = FAULTS[name]
    for change in fault if isinstance(fault[0], tuple) else [fault]:
        monkeypatch.setattr(*change)
    with pytest.raises(Violation, match=rf"Seed \d+ .*: {promises}: "):
        for seed in range(first, first + 400):
            play(seed, **QUICK | SETTINGS.get(name, {}))
