"""No work is left to the sweeper in ordinary use, however the invocations overlap."""

import pytest

from sursa_inbox import RetryLater
from sursa_inbox.model.messages import WakeUp
from sursa_inbox.processing import loop
from sursa_inbox.scheduler.tuning import PAGE
from tests.integration.test_batches import objects
from tests.support.timed import Timed, longest_wait, send

pytestmark = pytest.mark.in_memory


def test_a_retry_does_not_wait_for_another_consumers_call_on_the_same_event(world):
    app = Timed(world)
    Timed(world, "slow", 50, timeout=80)
    app.error = lambda event: RetryLater(2) if len(app.spans) == 1 else None
    world.run_for(2)
    assert longest_wait(app, send(world, "c1", every=55)) == pytest.approx(2, abs=0.1)


def test_the_last_invocation_of_a_chain_takes_no_wake_up_that_it_could_not_pass_on(world):
    Timed(world, "paced", 0, "account.*", rate="1/s")
    app = Timed(world, "app", 0, "card.*")
    world.cli("pause", "paced", "--yes")
    world.deliver(*[world.event("account.updated", name, gap=0) for name in objects(70)])
    world.cli("resume", "paced", "--yes")
    world.take_notices()
    world.pollers.next_sweep = world.aws.now() + 120
    world.inbox.wake_queue.send(WakeUp("paced", hops=9))
    app.error = lambda event: RetryLater(10) if len(app.spans) <= 6 else None
    world.run_for(1)
    assert longest_wait(app, send(world, "c1", every=65)) < 62
    assert [call for call in world.calls if call.operation == "ReceiveMessage"] == []


def test_the_leases_holder_is_told_of_a_lane_that_was_filed_while_the_lease_was_being_refused(world):
    app = Timed(world, seconds=0.01, concurrency=4)
    app.error = lambda event: world.time.advance(2) if len(app.spans) == 1 else None
    world.aws.index_lag = lambda: 30
    world.run_for(1)
    world.call_seconds = 0.008
    world.aws.long_poll = lambda queue, receive, seconds: (
        world.time.advance(seconds) or []
    )  # Lambda gets them all
    send(world, "holder", every=1.3)
    sent = {}
    for name in "xy":
        world.post(event := world.event(object_id=name, gap=0))
        sent[event["id"]] = world.aws.now()
    world.before(
        lambda call: call.function == "Processor" and call.writes("lane#"), lambda: world.time.advance(0.004)
    )
    world.run_for(70)
    assert longest_wait(app, sent) < 3


def test_a_deploy_while_every_slot_has_a_long_call_holds_back_no_other_consumer(world):
    Timed(world, "slow", 80, "account.*", timeout=90)
    healthy = Timed(world, "healthy", 0, "card.*")
    send(world, *objects(30), kind="account.updated", every=0.3)
    assert world.pollers.busy[world.notices] == 5
    world.consumer("added", "nothing.*")
    world.cli("status")
    sent = send(world, *objects(25), every=1)
    world.run_for(80)
    assert longest_wait(healthy, sent) < 2


@pytest.mark.parametrize(
    ("options", "error"), [({"rate": "1/min"}, None), ({}, ValueError())], ids=["rate", "outage"]
)
def test_a_new_event_behind_a_backlog_that_cannot_run_does_not_list_it(world, options, error):
    Timed(world, **options).error = lambda event: error
    send(world, *objects(130), every=0.2)
    world.calls.clear()
    send(world, *map(str, range(60)), every=1)
    listings = [
        call
        for call in world.calls
        if call.function == "Processor" and call.params.get("IndexName") == "by-due-time"
    ]
    assert sum(len(call.reply["Items"]) for call in listings) / 60 < PAGE


def test_waits_of_no_time_are_no_busy_loop(world):
    app = Timed(world, seconds=0.01)
    app.error = lambda event: RetryLater(0)
    send(world, "c1", every=10)
    assert 10 <= len(app.spans) <= 12


def test_an_error_in_reading_an_object_keeps_no_invocation_waiting(world, monkeypatch):
    app = Timed(world)
    with monkeypatch.context() as patched:
        patched.setattr(loop, "read_objects", lambda *_: 1 / 0)
        send(world, "c1", every=3)
    assert world.pollers.busy[world.notices] == 0
    send(world, "c1", every=1)
    assert len(app.done) == 2


def test_a_replay_is_not_refused_for_an_event_that_another_consumer_runs_meanwhile(world):
    app, _ = world.consumer("app", "card.updated"), world.consumer("other")
    world.time.advance(10)
    world.deliver(event := world.event())
    world.cli("replay", event["id"], "--consumer", "app", "--yes", "--detach")
    world.after(
        lambda call: call.function == "Processor" and "#state" in call.params.get("FilterExpression", ""),
        lambda: world.deliver(world.event("card.viewed")),
    )
    world.process()
    assert (app.done, world.unused_faults) == ([event["id"]] * 2, [])
