"""Every field that 0.2.0 stored for events, lanes, consumers and jobs is read."""

import json
from dataclasses import replace
from datetime import timedelta
from unittest.mock import Mock

import pytest

from sursa_inbox.model.consumers.consumer_state import ConsumerState
from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.consumers.schedule import Schedule
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.endpoint.scope import Location, Scope
from sursa_inbox.model.events.object_facts import ObjectFacts
from sursa_inbox.model.events.order import OrderKey, Position
from sursa_inbox.model.events.stored_event import Failure, Outcome, Result, Source, State, StoredEvent
from sursa_inbox.model.lanes.attempts import Absence, Attempts, Block, BlockReason
from sursa_inbox.model.lanes.backlog import Backlog
from sursa_inbox.model.lanes.command import Action, Command
from sursa_inbox.model.lanes.job import Job, Task
from sursa_inbox.model.lanes.lane import Finished, Lane, WorkKind
from sursa_inbox.model.mirrors.copy import Copy, Sighting
from sursa_inbox.model.mirrors.reader_view import ReaderView
from sursa_inbox.storage.mirrors import has_worked
from sursa_inbox.storage.pauses import resumed_at
from sursa_inbox.storage.schedules import schedule_of
from sursa_inbox.sweeping.alerts import Alerts
from tests.support.format_2 import LONG, at, with_every_field

ACTIONS = ("retry", "accept", "skip", "replay", "retire", "erase", "sync")
OUTCOMES = ("done", "late", "skipped", "expired")
REASONS = ("retrying", "parked", "confirming", "not-loaded")
KINDS = ("command", "live", "retry", "bulk", "parked")
EVENTS = [f"new-{source}" for source in ("delivery", "feed", "sync")] + [
    f"{state}-feed" for state in ("held", "wait", "closed", "withheld", "unreadable", "test")
]


@pytest.fixture
def world():
    with with_every_field() as world:
        yield world


def result(outcome):
    return Result(Outcome(outcome), at(1), 2, "unsure", "a note", "replay-1", (Failure(at(2), "boom"),))


def lane(reason):
    attempts = Attempts(3, 2, at(5), (Failure(at(6), "down"),), True, Absence(at(7)), True, at(8))
    return Lane(
        partition="object#card:c1",
        consumer=reason,
        late="deliver" if reason == "parked" else "skip",
        position=Position(at(3), {"e1": 7, "e2": None}, "e1", True),
        finished=(Finished("e1 1.0 replay-1", at(4), result("done")),),
        attempts={"e3": attempts},
        backlog=Backlog(at(9), OrderKey("e4", at(15), 9), at(10), at(16), 5, True, 6),
        block=Block(BlockReason(reason), "e3", at(11)),
        catalog="abc",
        commands=tuple(Command(f"{action}-1/2", Action(action), ("e3",)) for action in ACTIONS),
        applied=("skip-0",),
        skipped=("e0",),
        copy=Copy(True, None, True, True, Sighting(at(12), at(13), Location("support", ("faq",))), at(14)),
        generation=4,
        lease_owner="holder",
        lease_ends=at(17),
    )


def event(name):
    state, source = name.split("-")
    erased = state == "closed"
    return StoredEvent(
        partition="object#card:c2",
        sort=f"event#{name}",
        id=name,
        type="card.updated",
        created_at=at(18),
        received_at=at(19),
        source=Source(source),
        state=State(state),
        body=None if erased else '{"data": {"card": {"title": "Café"}}}'.encode(),
        sequence=5,
        rank=6,
        delivered=True,
        reason="why",
        erased=erased,
        offered=True,
        waiting=frozenset({"app"}),
        results={each: replace(result(each), failures=()) if erased else result(each) for each in OUTCOMES},
        reruns={"app": "tie-1"},
    )


SPEC = Spec(
    "app", "skip", ("card.*",), 45.5, timedelta(hours=2), "card", "consumers.app", 0.5, 3, 20, 4.5, "new"
)
DEPLOYMENT = Deployment(
    "build-2",
    at(20),
    {"app": SPEC},
    {"app": at(21)},
    ("consumers.app",),
    ("consumers.b",),
    "build-1",
    {"app": "new"},
)
SCHEDULE = Schedule(
    True,
    ("object#card:c1",),
    at(22),
    at(23),
    3,
    ("object#card:c2",),
    at(24),
    lease_owner="holder",
    lease_ends=at(25),
)
VIEW = ReaderView(Scope(("card.*",), ("support",), ("faq",), True, "public", True), "k2", 0, 0, at(27), "k1")


def job(action):
    return Job(f"{action}-1", Action(action), "app", 2.5, 2, "fp", at(28), 1)


@pytest.mark.parametrize("reason", REASONS)
def test_every_field_of_a_lane_is_read(world, reason):
    assert world.inbox.lanes.get("object#card:c1", reason) == lane(reason)
    assert list(world.inbox.lanes.mirrored(reason)) == ["object#card:c1"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_lane_with_any_kind_of_work_is_listed(world, kind):
    [work] = world.inbox.work_index.list("listed", WorkKind(kind))
    assert (work.partition, work.since, work.events) == (f"object#card:{kind}", at(10), 5)


@pytest.mark.parametrize("name", EVENTS)
def test_every_field_of_an_event_is_read(world, name):
    assert replace(world.inbox.events.get(("object#card:c2", f"event#{name}")), version="") == event(name)


def test_a_body_in_the_bucket_is_read(world):
    large = world.inbox.events.get(("object#card:c3", "event#large"))
    assert (large.in_s3, world.inbox.events.body(large)) == (True, LONG.encode())


def test_every_fact_about_an_object_is_read(world):
    assert world.inbox.objects.facts("object#card:c1") == ObjectFacts(at(30), at(31), at(32), at(33))


def test_every_field_of_the_shared_row_is_read(world):
    flags = world.inbox.flags.read()
    assert world.inbox.consumer_states.of("app") == ConsumerState(True, 1, at(34))
    assert (has_worked(flags, "/v1/cards"), resumed_at(flags, "other")) == (True, at(36))
    assert world.inbox.deployments.read() == DEPLOYMENT


def test_every_field_of_a_consumers_schedule_is_read(world):
    assert schedule_of(world.inbox.table, "app").read() == SCHEDULE


def test_every_field_of_a_job_is_read(world):
    jobs = world.inbox.jobs.running()
    assert jobs == [job(action) for action in sorted(ACTIONS)]
    assert list(world.inbox.jobs.remaining(jobs[0])) == [(2, Task("object#card:c2", ("e1",), 3))]


def test_every_field_of_a_recheck_is_read(world):
    assert world.inbox.mirrors.view.read() == VIEW


def test_the_sweeper_finishes_the_erasures_and_expiries_that_were_begun(world):
    large = world.inbox.events.get(("object#card:c3", "event#large"))
    assert len(world.aws.objects) == 4
    world.time.advance(days=1)
    world.sweep()
    assert (len(world.aws.objects), world.inbox.events.body(large)) == (1, LONG.encode())
    assert [item["sk"] for item in world.items() if item["sk"].startswith("erased#")] == []


def test_an_alert_that_was_sent_is_not_sent_again(world):
    topic, backlog = Mock(), Mock(consumer="listed", label="listed", parked=1, age=timedelta(hours=1))
    Alerts(world.inbox.table, topic, "stack").send([backlog])
    assert [json.loads(call.args[1])["trouble"] for call in topic.publish.call_args_list] == ["unfinished"]
