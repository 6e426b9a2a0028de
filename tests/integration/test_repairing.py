"""`retry`, `skip`, `replay`, `pause`, `resume`, `retire`, `erase` and `cancel`."""

import re
from dataclasses import replace
from datetime import timedelta
from itertools import takewhile

import pytest

from sursa_inbox import GiveUp
from sursa_inbox.consumers.calls import Failed
from sursa_inbox.model.keys import object_key
from tests.support.crashes import at_every_call, ran_before_a_crash
from tests.support.memory_world import MemoryWorld
from tests.support.world import Killed, ids

SECOND, MINUTE = timedelta(seconds=1), timedelta(minutes=1)


@pytest.fixture
def memory_world(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with MemoryWorld().running() as world:
        yield world


def order(world, action, event=None, *flags, consumer="app", **options):
    return world.cli(action, *ids(*filter(None, [event])), "--consumer", consumer, "--yes", *flags, **options)


def parked(world, *, late="skip"):
    app, events = world.consumer(late=late), [world.event(), world.event()]
    app.on(events[0], GiveUp("no"))
    world.deliver(*events)
    return app, *events


def handled(world, count=2, late="skip"):
    app, events = world.consumer(late=late), [world.event() for _ in range(count)]
    world.deliver(*events)
    app.calls.clear()
    app.done.clear()
    return app, *events


def test_a_second_retry_within_5_minutes_runs(world):
    app, e1, e2 = parked(world)
    app.on(e1, GiveUp("still no"))
    assert "waits behind" in order(world, "retry", e2, code=1)
    for _ in range(2):
        assert "with 1 behind it" in order(world, "retry", e1)
        world.process()
    assert (app.tried, world.unfinished()) == (ids(e1, e1, e1, e2), [])
    assert "nothing to retry" in order(world, "retry", e1)


def test_a_retry_gives_all_the_attempts_again_and_needs_no_notice(world):
    app, event = world.consumer(retry_for=5), world.event()
    app.always = ValueError()
    world.deliver(event)
    world.wait(MINUTE, minutes=2)
    order(world, "retry", event)
    world.take_notices()
    world.wait(MINUTE, minutes=3)
    assert ([context.attempt for _, context in app.calls], world.lane().block.reason) == (
        [1, 2, 3, 4],
        "parked",
    )


def test_a_skip_that_is_applied_twice_does_not_skip_the_next_event(world):
    app, e1, e2 = parked(world)
    app.on(e2, GiveUp("no"))
    world.before(
        lambda call: call.function == "Operator" and call.writes("lane#"),
        lambda: (order(world, "skip", e1), world.process()),
    )
    order(world, "skip", e1)
    world.process()
    assert (world.outcome(e1), world.outcome(e2), world.lane().block.event) == ("skipped", None, e2["id"])
    assert "nothing to skip" in order(world, "skip", e1)


def test_a_skipped_event_stays_skipped_when_its_row_is_gone_and_a_replay_undoes_a_skip(world):
    app, event = world.consumer(), world.event()
    app.on(event, GiveUp("no"))
    world.deliver(event)
    order(world, "skip", event)
    world.process()
    world.inbox.table.delete(world.row(event).key)
    world.deliver(event)
    assert app.done == []
    order(world, "replay", event)
    world.process()
    assert app.done == ids(event)


def test_a_skip_consumer_is_replayed_through_the_newest_and_a_deliver_one_is_not(world):
    audit = world.consumer("audit", late="deliver")
    app, e1, e2 = handled(world)
    assert "1 chosen, and 1 newer" in order(world, "replay", e1)
    name = re.search(r"replay-\w+", order(world, "replay", e1, consumer="audit"))[0]
    world.process()
    assert (app.done, app.orders, audit.done) == (ids(e1, e2), ["next", "next"], ids(e1, e2, e1))
    first, again = audit.calls[0][1], audit.calls[-1][1]
    assert (again.replay, again.order, again.idempotency_key) == (name, "late", first.idempotency_key)
    assert (world.lane().position.last, world.unfinished()) == (e2["id"], [])


@pytest.mark.parametrize("late", ["skip", "deliver"])
def test_a_repeated_notice_or_write_is_one_replay(world, late):
    app, event = handled(world, 1, late)

    def first_try_succeeds_and_runs():
        world.clients["dynamodb"].put_item(**world.calls[-1].params)
        world.wait(seconds=1)

    world.before(
        lambda call: call.function == "Operator" and call.writes("lane#"), first_try_succeeds_and_runs
    )
    order(world, "replay", event)
    world.inbox.queue.notify(world.row(event).partition)
    world.wait(minutes=10)
    assert app.done == ids(event)


def test_a_replay_and_a_pending_skip_are_both_carried_out(world):
    app, e0 = handled(world, 1)
    app.on(e1 := world.event(), GiveUp("no"))
    world.deliver(e1, e2 := world.event())
    order(world, "skip", e1)
    order(world, "replay", e0)
    world.process()
    assert (app.done, world.outcome(e1), world.unfinished()) == (ids(e0, e2), "skipped", [])


@at_every_call("Processor", only=lambda call: call.writes("lane#"))
def test_a_replay_asked_for_during_any_write_of_the_lane_is_not_lost(world, crash):
    app, e0 = handled(world, 1)
    app.on(e1 := world.event(), GiveUp("no"))
    world.deliver(e1, e2 := world.event())
    order(world, "retry", e1)
    crash.arm(instead=lambda: order(world, "replay", e0))
    world.process()
    world.process()
    expected = ids(e0, e1, e2) if crash.call else ids(e1, e2)
    assert (app.done[-3:], world.unfinished()) == (expected, [])


@at_every_call("Processor", only=lambda call: call.writes(""), when=("after",))
def test_a_replay_ends_on_the_newest_wherever_the_processor_dies(world, crash):
    app, e1, e2 = handled(world)
    order(world, "replay", e1)
    crash.arm()
    world.process()
    world.deliver(e3 := world.event())
    world.wait(MINUTE, minutes=2)
    assert (app.done, world.unfinished()) == (ids(e1, e2, e3), [])


@pytest.mark.parametrize("fate", ["expired", "erased"])
def test_a_replay_that_would_end_on_an_old_state_is_refused(world, fate):
    app, e1, e2 = handled(world)
    order(world, "replay", e1)
    # `erase` refuses this, unless it made its plan before the replay was asked for.
    world.inbox.table.delete(world.row(e2).key) if fate == "expired" else world.inbox.events.erase(
        world.row(e2)
    )
    assert re.search(f"last event that ran, {e2['id']}, .*{fate}", order(world, "replay", e1, code=1))
    world.process()
    assert (app.done, len(world.logged("replay_refused")), world.unfinished()) == ([], 1, [])


def test_a_bad_deploy_is_replayed_by_the_time_of_handling(world):
    app, events = world.consumer(late="deliver"), [world.event(object_id=name) for name in "abc"]
    for event in reversed(events):
        world.deliver(event)
        world.time.advance(hours=1)
    before = world.items()
    flags = ("--handled-since", "150m", "--handled-until", "90m")
    assert "Replay 1 event on 1 object" in order(world, "replay", None, *flags, "--dry-run")
    assert world.items() == before
    order(world, "replay", None, *flags)
    world.process()
    assert app.done[3:] == ids(events[1])


def test_the_replay_of_a_bad_deploy_runs_the_events_that_its_mask_missed(world):
    events = [world.event(object_id=name) for name in "abc"]
    for event in events:
        world.deliver(event)
        world.time.advance(hours=1)
    app = world.consumer()
    order(world, "replay", None, "--handled-since", "150m", "--handled-until", "90m")
    world.process()
    assert app.done == ids(events[1])


@pytest.mark.parametrize("late", ["skip", "deliver"])
def test_a_replay_gives_a_new_consumer_its_history(world, late):
    events = [world.event(kind) for kind in ("card.published", "card.verified", "card.updated")]
    world.deliver(*events)
    added = world.consumer("added", "card.published", "card.updated", late=late)
    order(world, "replay", consumer="added")
    world.process()
    assert (added.done, added.orders) == (ids(events[0], events[2]), ["next", "next"])


def test_a_bulk_retry_goes_on_alone_at_its_rate_lets_live_events_pass_and_can_be_cancelled(world):
    app = world.consumer()
    app.always = GiveUp("down")
    world.deliver(*(world.event(object_id=f"c{n:02}") for n in range(12)))
    app.always = None
    job = re.search(r"retry-\w+", order(world, "retry", None, "--all", "--rate", "0.5", "--detach"))[0]
    world.wait(SECOND, seconds=9)
    world.deliver(live := world.event(object_id="live", gap=0))
    assert (len(app.done), app.done[-1]) == (6, live["id"])
    assert "5 objects ran, and 7 events on 7 objects will not" in world.cli("cancel", job, "--yes")
    world.wait(MINUTE, minutes=2)
    assert (len(app.done), "not running" in world.cli("cancel", job)) == (6, True)
    order(world, "retry", None, "--all")
    world.process()
    assert (len(app.done), world.unfinished()) == (13, [])


@pytest.mark.in_memory
def test_a_long_replay_does_not_keep_other_consumers_from_the_objects_new_events(world):
    other = world.consumer("other")
    app, *events = handled(world, 6)
    app.always = lambda: world.time.advance(16)
    order(world, "replay", events[0])
    world.run_for(20)
    world.post(new := world.event())
    world.run_for(1)
    assert (app.done, other.done[-1]) == (ids(events[0]), new["id"])
    world.run_for(120)
    assert app.done == ids(*events, new)


def test_a_paused_consumers_events_wait_without_attempts_or_notices(world):
    app, other = world.consumer(retry_for=0), world.consumer("app-2")
    for name in ("APP", "app-2"):
        world.cli("pause", name, "-y")
    events = [world.event(object_id=name) for name in "aab"]
    world.deliver(*events)
    world.time.advance(days=5)
    assert (world.sweep(), world.take_notices(), app.calls) == ({"notices": 0}, [], [])
    assert "with 3 events waiting" in world.cli("resume", "app", "-y")
    world.process()
    assert (other.calls, "not paused" in world.cli("resume", "app")) == ([], True)
    assert sorted(app.done) == sorted(ids(*events))
    assert [name for name in app.done if name != events[2]["id"]] == ids(*events[:2])


def test_a_lane_that_is_paused_just_as_its_consumer_is_resumed_is_woken_by_the_sweeper(world):
    app, _ = world.consumer(), world.consumer("another")
    for name in ("another", "app"):
        world.cli("pause", name, "-y")
    world.before(lambda call: call.writes("lane#app"), lambda: world.cli("resume", "app", "-y"))
    world.deliver(event := world.event())
    world.wait(minutes=1)
    assert app.done == ids(event)


@pytest.mark.parametrize("by_id", [True, False])
def test_the_commands_know_a_result_that_is_only_on_the_lane(memory_world, by_id):
    app, event = ran_before_a_crash(world := memory_world)
    world.cli("pause", "app", "--yes")
    for action in ("skip", "retry"):
        assert "is done in app" in order(world, action, event, code=None)
    order(
        world, "replay", *[event] if by_id else [None, "--object", "card:c1", "--state", "done", "--detach"]
    )
    world.cli("resume", "app", "--yes")
    world.wait(MINUTE, minutes=5)
    assert (app.done.count(event["id"]), world.unfinished()) == (2, [])
    assert len(world.row(event).results["app"].runs) == 2


@pytest.mark.parametrize("why", ["was erased", "is no longer taken"])
def test_if_the_last_event_that_ran_cannot_run_again_only_newer_ones_are_replayed(memory_world, why):
    world = memory_world
    world.consumer("app", "card.created", "card.updated")
    first, last, missed = map(world.event, ("card.created", "card.updated", "card.published"))
    world.deliver(first, last, missed)
    if why == "was erased":
        world.cli("erase", last["id"], "--yes")
    app = world.consumer("app", *["*"] if why == "was erased" else ["card.created", "card.published"])
    world.wait(MINUTE, minutes=3)
    assert why in order(world, "replay", first, code=None)
    output = order(world, "replay", None, "--object", "card:c1", "--detach", code=1)
    assert "Replay 1 event" in output and "Only newer events run" in output
    world.wait(MINUTE, minutes=3)
    assert (app.done, world.outcome(first)) == (ids(missed), "done")


def test_retire_keeps_a_result_that_is_only_on_the_lane(memory_world):
    _, event = ran_before_a_crash(world := memory_world)
    del world.consumers["app"]
    world.consumer("other")
    world.wait(MINUTE, minutes=5)
    world.cli("retire", "app", "--yes")
    world.wait(MINUTE, minutes=5)
    assert (world.outcome(event), world.unfinished()) == ("done", [])


def test_retire_closes_what_waits_for_a_removed_consumer_only(world):
    other = world.consumer("other")
    _, e1, e2 = parked(world)
    other.on(e3 := world.event(), GiveUp("no"))
    world.deliver(e3)
    assert "still deployed" in world.cli("retire", "app", "-y", code=1)
    del world.consumers["app"]
    world.broken = {"consumers.app": Failed("SyntaxError", "")}
    assert "does not import" in world.cli("retire", "app", "-y", code=1)
    world.broken = {}
    assert "sursa-inbox retire app" in world.cli("status")
    assert "Close 3 events on 1 object" in world.cli("retire", "App", "-y")
    world.process()
    assert [(world.outcome(e), world.row(e).state) for e in (e1, e2, e3)] == [
        ("skipped", s) for s in ("closed", "closed", "wait")
    ]
    assert "Nothing waits" in world.cli("retire", "app")


def test_erase_removes_bodies_and_messages_and_nothing_brings_them_back(world):
    world.connect()
    app = world.consumer()
    done, stuck = (world.event(title="Merger plans" + "x" * size) for size in (100_000, 0))
    app.on(done, ValueError("Merger plans"))
    app.on(stuck, GiveUp("Merger plans"))
    world.deliver(done, stuck, kept := world.event(object_id="kept"))
    world.wait(seconds=7)
    assert "Erase 2 events" in world.cli("erase", "--object", "Card:c1", "--yes")
    assert "Merger" not in repr(world.items())
    world.process()
    world.reconcile()
    world.deliver(done, stuck)
    assert ("Merger" in repr(world.items()), world.outcome(stuck), world.unfinished()) == (
        False,
        "skipped",
        [],
    )
    assert world.clients["s3"].list_objects_v2(Bucket=world.resources.bucket)["KeyCount"] == 0
    assert (world.row(kept).body is not None, "was erased" in order(world, "replay", done, code=1)) == (
        True,
        True,
    )


def test_a_replay_is_refused_while_an_erased_newest_event_has_yet_to_be_skipped(world):
    world.consumer(late="skip")
    world.deliver(done := world.event())
    world.post(newest := world.event())
    world.cli("erase", newest["id"], "--yes")
    assert "was erased" in order(world, "replay", done, code=1)


def test_the_message_of_an_attempt_that_is_under_way_is_erased_too(world):
    app, event = world.consumer(), world.event()

    def erased_meanwhile():
        world.cli("erase", event["id"], "-y")
        raise GiveUp("Merger plans")

    app.on(event, erased_meanwhile)
    world.deliver(event)
    world.process()
    assert ("Merger" in repr(world.items()), world.unfinished()) == (False, [])


@pytest.mark.parametrize(
    "command",
    [
        "retry ID --consumer app",
        "retry --all --consumer app",
        "skip ID --consumer app",
        "replay --consumer audit",
        "pause app",
        "erase ID",
    ],
)
def test_nothing_changes_on_a_dry_run_or_without_a_yes(world, command):
    world.consumer("audit")
    _, event, _ = parked(world)
    arguments, before = command.replace("ID", event["id"]).split(), world.items()
    assert re.search(r"\d events?", world.cli(*arguments, "--dry-run"))
    assert "Nothing was changed" in world.cli(*arguments, input="n\n", code=1)
    assert (world.items(), world.take_notices()) == (before, [])


def test_a_bulk_replay_that_is_asked_for_again_while_it_runs_is_refused(world):
    app, event = handled(world, 1, "deliver")
    order(world, "replay", None, "--detach")
    assert "sursa-inbox cancel replay-" in order(world, "replay", None, "--since", "1h", code=1)
    world.wait(seconds=1)
    assert app.done == ids(event)


def test_a_task_that_is_started_again_after_a_crash_is_carried_out_once(world):
    app, event = handled(world, 1, "deliver")
    order(world, "replay", None, "--detach")
    world.before(
        lambda call: call.operation == "PutItem" and call.sort_key.startswith("replay-"), Killed(), skip=1
    )
    world.wait(seconds=1)
    order(world, "replay", event)
    world.process()
    world.wait(MINUTE, minutes=2)
    assert (app.done, world.inbox.jobs.running(), world.unused_faults) == (ids(event, event), [], [])


@pytest.mark.parametrize("first_fails", [False, True])
def test_an_event_that_is_erased_while_one_consumer_runs_does_not_reach_the_next(world, first_fails):
    # With such a timeout, b does not run beside a, but in its own pass.
    first, second, event = world.consumer("a"), world.consumer("b", timeout=600), world.event()

    def erased_meanwhile():
        world.cli("erase", event["id"], "-y")
        assert not first_fails

    first.on(event, erased_meanwhile)
    world.deliver(event)
    world.process()
    assert (second.calls, world.outcome(event, "b"), world.unfinished()) == ([], "skipped", [])


def test_the_end_of_a_replay_is_not_skipped_or_erased_unawares(world):
    app, e1, e2 = handled(world)
    app.on(e2, GiveUp("no"))
    order(world, "replay", e1)
    world.process()
    assert "older state" in world.cli("erase", e2["id"], "-y", code=1)
    assert "older state" in order(world, "skip", e2, "--dry-run")


def test_a_new_consumer_gets_no_history_that_has_lost_its_end(world):
    _, _, newest = handled(world)
    world.inbox.table.delete(world.row(newest).key)
    world.consumer("added")
    assert "has expired" in order(world, "replay", consumer="added", code=1)


def test_a_replay_through_the_newest_leaves_out_what_was_skipped(world):
    app, e0 = handled(world, 1)
    app.on(poison := world.event(), GiveUp("no"))
    world.deliver(poison, e2 := world.event())
    for action, event in (("skip", poison), ("replay", e0)):
        order(world, action, event)
        world.process()
    assert app.tried == ids(poison, e2, e0, e2)


def test_a_retirement_waits_if_a_module_has_stopped_importing_meanwhile(world):
    _, e1, _ = parked(world)
    del world.consumers["app"]
    world.cli("retire", "app", "-y")
    world.broken = {"consumers.app": Failed("SyntaxError", "")}
    world.process()
    assert world.row(e1).waiting == {"app"}


@pytest.mark.in_memory
def test_a_consumer_that_was_paused_removed_and_resumed_costs_one_wake_up_a_sweep_however_much_waits(world):
    world.consumer()
    world.cli("pause", "app", "-y")
    world.deliver(*(world.event(object_id=f"c{n}") for n in range(12)))
    del world.consumers["app"]
    world.cli("resume", "app", "-y")
    world.process()
    world.calls.clear()
    world.wait(MINUTE, minutes=10)
    assert [call.operation for call in world.calls if "SendMessage" in call.operation] == ["SendMessage"] * 10
    assert not any(call.writes("lane#") for call in world.calls)


@pytest.mark.parametrize(
    "command",
    [
        "retry ID --consumer app",
        "retry --all --consumer app",
        "skip ID --consumer app",
        "replay --consumer audit",
        "pause app",
        "resume audit",
        "erase ID",
        "disconnect",
    ],
)
def test_a_confirmation_names_the_stack_and_region(memory_world, command):
    world = memory_world
    world.connect()
    world.consumer("audit")
    _, event, _ = parked(world)
    world.cli("pause", "audit", "-y")
    output = world.cli(*command.replace("ID", event["id"]).split(), input="n\n", code=1)
    assert f"Stack: {world.resources.stack} in us-east-1" in output.partition("Go on?")[0]


@pytest.mark.parametrize("action", ["skip", "retry"])
def test_an_event_that_the_consumer_does_not_take_has_nothing_to_skip_or_retry(memory_world, action):
    world = memory_world
    world.consumer("app", "card.published")
    world.post(event := world.event("card.updated"))
    world.cli("status")  # the first look at the processor stores which consumers it has
    before = world.items()
    assert f"nothing to {action}: app does not take card.updated.\n" in order(world, action, event)
    assert world.items() == before


def test_an_event_that_waits_can_be_skipped_after_the_consumer_stops_taking_its_type(memory_world):
    world = memory_world
    _, event, _ = parked(world)
    world.consumer("app", "card.published")
    assert "Skip 1 event" in order(world, "skip", event)


def test_pause_with_yes_pauses_first_even_with_10_000_stuck_lanes(memory_world):
    world = memory_world
    parked(world)
    lane = world.lane()
    for number in range(9_999):
        copy = replace(lane, partition=object_key("card", f"copy{number}"), version="")
        world.inbox.lanes.change(copy, lambda same: same, force=True)
    world.calls.clear()
    output = world.cli("pause", "app", "--yes")
    before_the_pause = takewhile(lambda call: not call.writes(""), world.calls)
    assert sum(call.operation == "Query" for call in before_the_pause) == 0
    assert "at least 2 events waiting" in output
    assert "paused already" in world.cli("pause", "app")
    assert len(world.calls) < 200


def test_a_bulk_replay_is_refused_if_another_started_while_it_waited_for_a_yes(memory_world, monkeypatch):
    world = memory_world
    app, first = handled(world, 1, "deliver")
    world.deliver(second := world.event(object_id="c2"))
    monkeypatch.setattr("click.confirm", lambda *_, **__: order(world, "replay", None, "--detach"))
    assert "is still replaying" in world.cli("replay", "--consumer", "app", "--object", "card:c1", code=1)
    world.wait(SECOND, seconds=3)
    assert app.done == ids(second, first, second)
