"""Faults that random schedules show too seldom for the quick set. Each story passes, and fails with its fault."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

import pytest

from sursa_inbox import clock
from sursa_inbox.model.consumers import limits
from sursa_inbox.model.events.stored_event import CORRECTION, State
from sursa_inbox.model.lanes.decision import decide
from sursa_inbox.model.messages import WakeUp
from sursa_inbox.processing import commands, step
from sursa_inbox.processing.cancellers import StoredCancellers
from sursa_inbox.processing.consumer_lease import StoredLease
from sursa_inbox.processing.drain import Drain
from sursa_inbox.processing.open_lane import ByteBudget
from sursa_inbox.processing.share import Share
from sursa_inbox.scheduler import tuning
from sursa_inbox.scheduler.lease import ConsumerLease
from sursa_inbox.storage.events import Events
from sursa_inbox_tools.simulator import Response
from tests.simulation import timing_checker
from tests.simulation.checker import Violation, check_limits, check_pauses
from tests.simulation.plants import PACED, wrapped
from tests.simulation.schedule import Schedule
from tests.support.time import Killed
from tests.support.world import aws_error

ALMOST_NEVER = 1e-9  # as a rate of faults. At 0, threads have no trouble either, and no processor is cut off.


def give_cards(story, count):
    story.cards = [f"c{number}" for number in range(count)]
    story.collections |= dict.fromkeys(story.cards, "sales")
    story.unlimited, story.missed_share, story.world.queue_delay = True, 0, 0


def deploy_during_a_call():
    story = Schedule(1)
    vars(story).update(PACED, rates=(None,), concurrencies=(1,), pace=(15,), failure_rate=0, events=0)
    give_cards(story, 4)
    with story.world.running():
        story.declare_consumers()
        story.connect()
        for second in range(40):
            if second == 15:
                story.break_import("consumers.count")
            story.emit()
            story.sursa.deliver()
            story.start(story.process)
            story.world.time.advance(1)
    assert len(story.journal.limited_calls) > 1
    check_limits(story.journal)


def test_the_checker_catches_a_deploy_that_does_not_count_the_calls_of_the_old_code(monkeypatch):
    deploy_during_a_call()
    monkeypatch.setattr(*wrapped(ConsumerLease, "release", lambda left, *_: replace(left, running=())))
    with pytest.raises(Violation, match="concurrency"):
        deploy_during_a_call()


def crash_during_a_paced_call():
    story = Schedule(0)
    vars(story).update(PACED, rates=("3/h",), pace=(15,), failure_rate=0, events=0)
    world, crashed = story.world, False
    with world.running():
        story.declare_consumers()
        story.connect()
        for _ in range(2):
            story.publish("card.updated", "c0")
        story.sursa.deliver()
        for _ in range(100):
            story.start(story.sweep)
            story.start(story.process)
            world.time.advance(10 if crashed else 1)
            if story.calling["paced"] and not crashed:
                crashed = True
                for invocation in list(world.invocations):
                    invocation.kill()
    assert crashed
    check_limits(story.journal)


def without_the_time_of_a_dead_holder(held, lease, *_):
    return replace(held, last_call_at=None) if lease._found.lease_owner else held


def test_the_checker_catches_a_crash_that_loses_the_time_of_the_last_call(monkeypatch):
    crash_during_a_paced_call()
    monkeypatch.setattr(*wrapped(StoredLease, "_held", without_the_time_of_a_dead_holder))
    with pytest.raises(Violation, match="rate"):
        crash_during_a_paced_call()


def fill_batches_side_by_side(seed, preempts_every):
    story = Schedule(seed)
    vars(story).update(limited=("batched",), rates=(None,), pace=(0,), failure_rate=0, events=0)
    story.batch_bytes, world = 700, story.world
    give_cards(story, 24)
    vars(world.threads).update(preempts_every=preempts_every, refusal_rate=0)
    with world.running(), patch.object(limits, "LARGEST_BATCH_BYTES", story.batch_bytes):
        story.declare_consumers()
        story.connect()
        world.consumers = {"batched": world.consumers["batched"]}
        for card in story.cards:
            story.publish("card.updated", card)
        story.sursa.deliver()
        world.fault_rate = ALMOST_NEVER
        for _ in range(3):
            story.sweep()
            world.process()
            world.time.advance(100)
    check_limits(story.journal)


def test_only_preemption_shows_a_missing_lock(monkeypatch):
    with monkeypatch.context() as planted:
        planted.setattr(*wrapped(ByteBudget, "__init__", lambda _, new: setattr(new, "_lock", nullcontext())))
        with pytest.raises(Violation, match="too many bytes"):
            for seed in range(30):
                fill_batches_side_by_side(seed, preempts_every=3)
        fill_batches_side_by_side(seed, preempts_every=0)
    fill_batches_side_by_side(seed, preempts_every=3)


def fail_between_two_pages_of_the_feed():
    story = Schedule(0)
    vars(story).update(limited=(), pace=(0,), troubled=False)
    world, sursa = story.world, story.sursa
    sursa.page_size, sursa.feed_order = 1, "newest"
    with world.running():
        story.declare_consumers()
        story.connect()
        for _ in range(2):
            world.time.advance(5)
            story.publish("card.updated", "c0", deliver=False)
        world.time.advance(minutes=20)
        sursa.fail("/v1/webhook-events", Response(500), after=1, times=4)
        story.reconcile()
        world.time.advance(minutes=20)
        story.sweep()
        world.process()
        story.calm_down()
        story.check("steady")


def test_the_checker_catches_a_release_before_the_window_is_whole(monkeypatch):
    def add_as_new(self, row, window=0, add=Events.add):
        return add(self, replace(row, state=State.NEW) if row.state is State.HELD else row, window)

    fail_between_two_pages_of_the_feed()
    monkeypatch.setattr(Events, "add", add_as_new)
    with pytest.raises(Violation, match="P4"):
        fail_between_two_pages_of_the_feed()


@contextmanager
def story_of(name, **settings):
    """With one consumer, and no trouble but that which the test makes."""
    story = Schedule(0)
    vars(story).update({"limited": (), "pace": (0,), "troubled": False, "unlimited": True} | settings)
    story.world.queue_delay = 0
    with story.world.running():
        story.declare_consumers()
        story.connect()
        story.world.consumers = {name: story.world.consumers[name]}
        yield story, story.world
        story.settle_after(minutes=20)
        assert not story.world.unused_faults
        story.check(name)
        check_pauses(story.journal)


def deliver(story, events=1):
    for _ in range(events):
        story.world.time.advance(2)
        story.publish("card.updated", "c0")
    story.sursa.deliver()
    story.world.process()


def run_another_processor(world, name):
    world.inbox.wake_queue.send(WakeUp(name))
    world.process()


def pause_during_a_claim():
    with story_of("copy") as (story, world):
        world.before(
            lambda call: call.writes("lane#copy"), lambda: (story.pause("copy"), world.time.advance(2.1))
        )
        deliver(story)
        story.note_resuming("copy")
        world.cli("resume", "copy", "--yes")


def cut_off_during_a_long_call():
    with story_of("count", pace=(80,)) as (story, world):
        story.declare("count", "deliver", timeout=90)
        story.start(lambda: deliver(story))
        world.time.advance(5)
        [invocation] = world.invocations
        world.fault_rate, invocation.cut_off_until = ALMOST_NEVER, world.aws.now() + 200
        world.time.advance(60)
        story.sweep()
        world.process()
        world.join()


def crash_between_a_replay_and_its_result():
    with story_of("count") as (story, world):
        deliver(story)
        runs = story.journal.runs
        world.before(lambda call: runs[-1].replay and call.writes("event#"), Killed())
        story.command("replay", runs[0].event.id, "--consumer", "count")


def refuse_the_write_of_a_success():
    with story_of("count") as (story, world):
        world.before(lambda call: story.journal.runs and call.writes("lane#count"), aws_error())
        deliver(story)


def drain_one_lane_twice_at_once():
    with story_of("count") as (story, world):
        world.cli("pause", "count", "--yes")
        deliver(story, events=2)
        world.after(
            lambda call: call.function == "Processor" and "event#" in str(call.params.get("RequestItems")),
            lambda: run_another_processor(world, "count"),
        )
        world.cli("resume", "count", "--yes")


def drain_while_a_tie_is_corrected():
    with story_of("copy") as (story, world):
        vars(story.sursa).update(feed_order="oldest", tie_order="reversed", id_only_data=True)
        world.time.advance(5)
        for _ in range(4):
            story.publish("card.updated", "c0", deliver=False)
        world.before(reopens_for_a_tie, lambda: run_another_processor(world, "copy"))
        world.after(reopens_for_a_tie, Killed())


def reopens_for_a_tie(call):
    return call.writes("event#") and CORRECTION in str(call.params)


def decide_without_results(event, lane, *rest):
    return decide(event, replace(lane, finished=()), *rest)


def gather_on_a_newer_lane(self, *arguments, gather=Drain.gather, **options):
    self.lane = self._inbox.lanes.get(self.partition, self.lane.consumer)
    return gather(self, *arguments, **options)


def run_again_without_a_lease(inbox, read, event, rerun):
    lane = inbox.lanes.change(read, lambda found: found.with_backlog(event.created_at, clock.now()))
    inbox.events.change(event, lambda found: found.reopened(read.consumer, rerun))
    return lane


# The story, what is broken, and the promises of which one must fail.
FAULTS = {
    "the write of a success is tried only once": (
        refuse_the_write_of_a_success,
        (Share, "_change_while_leased", Share._change),
        "P3",
    ),
    "a call starts on an old reading of the pauses": (
        pause_during_a_claim,
        (tuning, "FRESH_FOR", timedelta(seconds=2.5)),
        "pause",
    ),
    "a call is not stopped before its lease ends": (
        cut_off_during_a_long_call,
        (tuning, "STOP_BEFORE_LEASE_ENDS", timedelta(seconds=-15)),
        "P4",
    ),
    "a result is not kept on the lane": (
        crash_between_a_replay_and_its_result,
        (step, "decide", decide_without_results),
        "P3",
    ),
    "a drain decides on a row read before its lane": (
        drain_one_lane_twice_at_once,
        (Drain, "gather", gather_on_a_newer_lane),
        "P3",
    ),
    "an event is made to run again without a lease": (
        drain_while_a_tie_is_corrected,
        (commands, "run_again", run_again_without_a_lease),
        "P2",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_checker_catches_a_fault_in_a_rare_race(monkeypatch, name):
    story, fault, promises = FAULTS[name]
    story()
    monkeypatch.setattr(*fault)
    with pytest.raises(Violation, match=f"^{promises}: "):
        story()


def let_a_timer_fall_due_before_its_canceller_is_filed():
    story = Schedule(0)
    vars(story).update(timed=("timed",), limited=(), timer_seconds=(40,), failure_rate=0, troubled=False)
    give_cards(story, 1)
    world = story.world
    with world.running():
        story.declare_consumers()
        story.connect()
        world.cli("status")  # which records the consumers
        world.time.advance(60)
        story.publish("card.updated", "c0")
        story.sursa.deliver()
        world.process()
        story.publish("card.deleted", "c0")
        story.sursa.deliver()
        world.time.advance(45)
        assert world.process_batch(world.wakes)
        world.process()
        timing_checker.check(story.journal, story.stored())


def test_the_checker_catches_a_timer_that_only_filed_events_cancel(monkeypatch):
    let_a_timer_fall_due_before_its_canceller_is_filed()
    monkeypatch.setattr(StoredCancellers, "_list_unfiled", lambda _: None)
    with pytest.raises(Violation, match=r"P11: .* was stored"):
        let_a_timer_fall_due_before_its_canceller_is_filed()
