"""Each consumer on its own schedule. The functions run side by side here, as on AWS, in virtual time."""

import json
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import pairwise

import pytest

from sursa_inbox import GiveUp, RetryLater
from sursa_inbox.consumers.calls import Failed
from sursa_inbox.model.events.envelope import read_body
from sursa_inbox.model.events.stored_event import Source, stored_event_of
from sursa_inbox.model.keys import object_key
from sursa_inbox.model.messages import Notice
from sursa_inbox_tools.dev.functions import queue_batch
from tests.support.processes import InProcess
from tests.support.time import Process
from tests.support.timed import Timed, longest_wait, refusing, send
from tests.support.world import Hang, Killed, aws_error, ids

pytestmark = pytest.mark.in_memory


@pytest.mark.parametrize("imported_before", [False, True])
def test_events_that_waited_for_a_module_run_before_a_new_one(world, imported_before):
    if imported_before:
        world.consumer()
        world.deliver(world.event(object_id="other"))
        del world.consumers["app"]
    world.broken = {"consumers.app": Failed("SyntaxError", "")}
    world.deliver(*(events := [world.event() for _ in range(40)]))
    app, world.broken = Timed(world, seconds=1), {}
    world.post(last := world.event())
    world.run_for(120)
    assert (app.done, world.unfinished()) == (ids(*events, last), [])


def test_events_that_no_known_consumer_of_a_broken_module_takes_are_kept_for_it_too(world):
    world.consumer("app", "question.*")
    world.deliver(world.event())
    del world.consumers["app"]
    world.broken = {"consumers.app": Failed("SyntaxError", "")}
    world.deliver(card := world.event(), question := world.event("question.unanswered"))
    assert (world.row(card).waiting, world.row(question).waiting) == ({"*"}, {"*", "app"})


def test_a_module_that_is_slow_to_import_holds_back_no_other_and_misses_nothing(world):
    slow, healthy = world.consumer("slow"), Timed(world, "healthy")
    world.loading = ("consumers.slow",)
    sent = send(world, "a", "a", every=20)
    world.loading = ()
    world.run_for(400)
    assert (longest_wait(healthy, sent) < 1, slow.done, world.unfinished()) == (True, list(sent), [])


@pytest.mark.parametrize("second_starts_after", [0, 0.02, 3, 12])
def test_two_invocations_with_the_same_object_run_each_event_once_and_in_turn(world, second_starts_after):
    world.call_seconds = 0.008
    app, events = Timed(world, seconds=10), [world.event(), world.event("card.archived")]
    for event in events:
        world.post(event)
    world.take_notices()
    for delay in (second_starts_after, 0):
        world.spawn(lambda: world.invoke("Processor", queue_batch([Notice(object_key("card", "c1")).body])))
        world.run_for(delay)
    world.run_for(40)
    assert (app.recorder.tried, world.unfinished()) == (ids(*events), [])
    assert all(first[1] <= second[0] for first, second in pairwise(app.spans))


def test_in_an_import_with_a_quarter_of_bad_cards_no_good_one_waits_10_s(world):
    app = Timed(world, seconds=0.05)
    app.error = lambda event: KeyError() if int(event.object.id) % 4 == 0 else None
    sent = send(world, *map(str, range(2000)), every=0.05)
    world.run_for(10)
    assert len(app.done) == 1500
    assert longest_wait(app, {name: sent[name] for name in app.done}) < 10


def test_20_good_cards_behind_500_bad_ones_run_within_2_minutes(world):
    app = Timed(world, seconds=0.05)
    app.error = lambda event: KeyError() if event.object.id.startswith("bad") else None
    send(world, *(f"bad{number}" for number in range(500)), every=0.1)
    good = send(world, *(f"good{number}" for number in range(20)), every=0.1)
    world.run_for(120)
    assert longest_wait(app, good) < 120


def test_long_calls_of_three_consumers_do_not_delay_a_fourths_retry(world):
    world.pollers.slots[world.wakes] = 1  # so that the fourth's wake-up finds no free slot
    long = [Timed(world, name, 599, f"{name}.*") for name in "abc"]
    for each in long:
        each.recorder.consumer.timeout = 600
    fourth = Timed(world, "d", 0, "d.*")
    for name in "abc":
        send(world, name, kind=f"{name}.changed", every=20)
    world.run_for(400)
    fourth.error = lambda event: RetryLater(2) if len(fourth.spans) == 1 else None
    send(world, "d", kind="d.changed")
    world.run_for(5)
    assert 2 <= fourth.spans[1][0] - fourth.spans[0][1] < 5
    world.run_for(200)
    assert [len(each.spans) == len(each.done) == 1 for each in long] == [True] * 3


def test_an_hours_outage_gets_few_calls_and_its_backlog_starts_within_30_s(world):
    app = Timed(world)
    app.error = lambda event: ConnectionError()
    send(world, *map(str, range(2000)))
    world.run_for(3607)
    assert len(app.spans) < 300
    assert max(second[0] - first[0] for first, second in pairwise(app.spans)) < 20
    app.error, app.seconds = lambda event: None, 1
    world.run_for(30)
    assert len(app.done) > 20


def test_a_chain_of_wake_ups_stays_under_lambdas_limit(world):
    world.consumer().always = RetryLater(10)
    send(world, "c1")
    world.calls.clear()
    world.run_for(600)
    sent = [call.params["MessageBody"] for call in world.calls if call.operation == "SendMessage"]
    assert max(int(body.rpartition(" ")[2][:-1]) for body in sent) == 9


def test_one_consumers_stuck_lanes_do_not_delay_anothers_retry(world):
    stuck, other = Timed(world, "a", 1), Timed(world, "b", 0, "question.*")
    world.cli("pause", "a", "--yes")
    send(world, *map(str, range(200)))
    world.run_for(1)
    world.cli("resume", "a", "--yes")
    other.error = lambda event: ValueError() if len(other.spans) == 1 else None
    send(world, "q", kind="question.unanswered")
    world.run_for(8)
    assert (4 <= other.spans[1][0] - other.spans[0][1] <= 7, len(stuck.done) < 100) == (True, True)


@pytest.mark.parametrize("trouble", [Hang(), None], ids=["hangs", "slow"])
def test_a_consumer_that_hangs_or_is_slow_holds_back_only_itself(world, trouble):
    world.call_seconds = 0.008
    troubled, healthy = Timed(world, "a", 0 if trouble else 10), Timed(world, "b", 0.05)
    troubled.error = lambda event: trouble
    burst = send(world, *map(str, range(30)), "0", "0")
    world.run_for(5)
    later = send(world, *map(str, range(50)), every=0.2)
    world.run_for(1)
    assert (longest_wait(healthy, burst) < 4, longest_wait(healthy, later) < 1) == (True, True)


def test_consumers_run_side_by_side(world):
    consumers = [Timed(world, name, 0.2) for name in "abcde"]
    sent = send(world, "c1", every=1)
    assert [longest_wait(each, sent) for each in consumers] == pytest.approx([0.2] * 5, abs=0.01)


def test_an_invocation_makes_five_calls_of_a_consumer_at_once_and_no_more(world):
    world.call_seconds, world.pollers.slots[world.wakes] = 0.008, 1
    app = Timed(world, seconds=2)
    world.cli("pause", "app", "--yes")
    send(world, *map(str, range(30)))
    world.run_for(2)
    world.cli("resume", "app", "--yes")
    world.inbox.wake_queue.wake("app")
    world.run_for(15)
    at_once = max(sum(began <= moment < ended for began, ended in app.spans) for moment, _ in app.spans)
    assert (len(app.done), at_once) == (30, 5)


def test_the_time_of_a_pause_does_not_count_as_unfinished_after_it(world, capsys):
    world.consumer()
    world.cli("pause", "app", "--yes")
    world.deliver(world.event())
    world.time.advance(hours=1)
    world.cli("resume", "app", "--yes")
    world.time.advance(30)
    world.sweep()
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["UnfinishedAge"] == [30]


def test_live_events_go_ahead_of_a_replay(world):
    app = Timed(world, late="deliver")
    send(world, *map(str, range(200)), every=0.01)
    app.seconds = 2
    world.cli("replay", "--consumer", "app", "--rate", "50", "--yes", "--detach")
    world.run_for(20)
    live = send(world, "live")
    world.run_for(8)
    assert (longest_wait(app, live) < 8, len(app.spans) < 300) == (True, True)


def test_objects_move_within_3_minutes_of_a_processor_being_killed_with_their_notices(world):
    app, events = world.consumer(), [world.event(object_id=name, gap=0) for name in "abc"]
    app.on(events[0], Killed())
    for event in events:
        world.post(event)
    world.run_for(30)
    world.post(later := world.event(object_id="a"))
    world.run_for(149)
    assert (sorted(app.done), world.unfinished()) == (sorted(ids(*events, later)), [])


def test_a_call_whose_lease_cannot_be_renewed_is_stopped_before_another_starts(world):
    app = Timed(world, seconds=80, timeout=90)
    send(world, "c1", every=1)
    with refusing(world, lambda call: call.writes("lane#")):
        world.run_for(55)
    world.run_for(300)
    [(began, stopped), (again, _)] = app.spans
    assert (stopped - began < 60, again >= stopped, len(app.done)) == (True, True, 1)


def test_a_long_call_keeps_its_lane(world):
    app = Timed(world, seconds=85, timeout=90)
    sent = send(world, "c1", "c1", every=30)
    world.run_for(200)
    assert (app.recorder.tried, app.spans[0][1] <= app.spans[1][0]) == (list(sent), True)


@pytest.mark.parametrize("waited", [False, True])
def test_open_events_run_by_sequence_though_the_second_is_dated_earlier(world, waited):
    app = world.consumer()
    first = world.event()
    second = world.event("card.archived", created_at=world.time.now() - timedelta(seconds=1))
    app.on(first, *[ValueError()] * waited)
    world.deliver(first, second)
    world.run_for(10)
    assert (app.done, app.orders[-1]) == (ids(first, second), "next")
    world.cli("replay", first["id"], "--consumer", "app", "--yes")
    world.run_for(10)
    assert (app.done, world.unfinished()) == (ids(first, second) * 2, [])


def test_an_update_from_before_an_archive_that_a_new_consumer_missed_is_late(world):
    update, archive = world.event(), world.event("card.archived")
    world.deliver(archive)
    world.time.advance(hours=1)
    app, every = world.consumer(), world.consumer("every", late="deliver")
    world.deliver(update)
    assert (app.calls, world.outcome(update), every.done) == ([], "late", ids(update))


def test_an_invocation_of_the_old_code_keeps_events_for_a_new_consumer(world):
    old = Timed(world, "old", 0.1)
    events = [world.event(gap=0) for _ in range(100)]
    for event in events:
        world.post(event)
    world.take_notices()
    world.inbox.queue.notify(object_key("card", "c1"))
    world.run_for(1)
    added = world.consumer("added")
    world.cli("status")
    since = world.inbox.deployments.read().since["added"]
    handled_before = len(old.spans)
    world.run_for((since - world.time.now()).total_seconds())
    world.post(later := world.event())
    world.run_for(30)
    assert (old.done, added.done) == (ids(*events, later), ids(*events[handled_before:], later))


def test_a_replay_ends_on_the_newest_though_late_changes_to_skip_meanwhile(world):
    world.consumer(late="deliver")
    world.deliver(update := world.event(), archive := world.event("card.archived"))
    world.cli("pause", "app", "--yes")
    world.cli("replay", update["id"], "--consumer", "app", "--yes")
    world.process()
    app = world.consumer(late="skip")
    world.cli("resume", "app", "--yes")
    world.run_for(10)
    assert (app.done, world.unfinished()) == (ids(update, archive), [])


@pytest.mark.parametrize("fate", ["expires", "is erased"])
def test_a_replay_is_refused_if_the_newest_event_goes_as_it_starts(world, fate):
    app = world.consumer()
    world.deliver(update := world.event(), archive := world.event("card.archived"))
    world.cli("replay", update["id"], "--consumer", "app", "--yes")
    row = world.row(archive)
    lose = (
        (lambda: world.inbox.table.delete(row.key))
        if fate == "expires"
        else lambda: world.inbox.events.erase(row)
    )
    world.before(lambda call: call.function == "Processor" and call.writes("event#"), lose)
    world.run_for(10)
    assert (app.done, world.unfinished()) == (ids(update, archive), [])


def test_each_rerun_of_a_skip_consumer_has_its_own_idempotency_key(world):
    app, every = world.consumer(), world.consumer("every", late="deliver")
    world.deliver(update := world.event(), archive := world.event("card.archived"))
    app.on(archive, ValueError())
    for name in ("app", "every", "app"):
        world.cli("replay", update["id"], "--consumer", name, "--yes")
        world.run_for(10)
    keys = [context.idempotency_key for _, context in app.calls]
    assert (keys[:2], len(keys), len(set(keys))) == ([f"app:{each}" for each in ids(update, archive)], 7, 6)
    assert {context.idempotency_key for _, context in every.calls} == {
        f"every:{each}" for each in ids(update, archive)
    }


@pytest.mark.parametrize("command", ["pause", "erase"])
def test_no_handler_starts_two_seconds_after_a_pause_or_an_erasure(world, command):
    app, event = world.consumer(), world.event()

    def while_the_claim_is_slow():
        world.cli(command, "app" if command == "pause" else event["id"], "--yes")
        world.time.advance(2)

    world.before(lambda call: call.function == "Processor" and call.writes("lane#"), while_the_claim_is_slow)
    world.deliver(event)
    world.run_for(120)
    assert app.calls == []


def test_a_pause_during_the_claim_costs_no_attempt(world):
    app, event = world.consumer(), world.event()
    world.after(
        lambda call: call.function == "Processor" and call.writes("lane#"),
        lambda: (world.cli("pause", "app", "--yes"), world.time.advance(2)),
    )
    world.deliver(event)
    world.cli("resume", "app", "--yes")
    world.run_for(1)
    assert [context.attempt for _, context in app.calls] == [1]


def test_an_older_event_that_comes_during_a_failing_call_does_not_wait_for_its_retry(world):
    app, older, newer = world.consumer(late="deliver"), world.event(), world.event()

    def give_up_as_the_older_comes():
        world.as_function(None, lambda: world.deliver(older))
        raise GiveUp("no")

    app.on(newer, give_up_as_the_older_comes)
    world.deliver(newer)
    world.run_for(70)
    assert (app.done, world.lane().block.event) == (ids(older), newer["id"])


def in_a_long_call(world, name, timeout=600, **options):
    """Its call on the object `slow` takes nearly all its timeout, and any other no time."""
    consumer = Timed(world, name, 0, f"{name}.*", timeout=timeout, **options)
    consumer.error = lambda event: world.time.advance(timeout - 10) if event.object.id == "slow" else None
    send(world, "slow", kind=f"{name}.changed", every=0.3)
    return consumer


@pytest.mark.parametrize("operation", ["GetItem", "ReceiveMessage", "DeleteMessageBatch"])
def test_a_passing_error_does_not_stop_an_invocation_that_has_a_long_call(world, operation):
    world.pollers.slots[world.wakes] = 1
    app = in_a_long_call(world, "a", 300, concurrency=5)
    world.run_for(5)
    world.before(lambda call: (call.function, call.operation) == ("Processor", operation), aws_error())
    assert longest_wait(app, send(world, "good", kind="a.changed", every=10)) < 5


def test_a_long_call_at_an_invocations_end_holds_back_only_its_lane_and_still_counts(world):
    app = in_a_long_call(world, "a", concurrency=5)
    world.run_for(290)
    app.seconds = 3
    sent = send(world, *"vwxyz", kind="a.changed")
    world.run_for(15)
    assert sorted(round(app.done_at[name] - at) // 3 for name, at in sent.items()) == [1, 1, 1, 1, 2]
    world.run_for(400)
    assert (len(app.spans), world.unfinished()) == (6, [])


@pytest.mark.parametrize("why", ["a deploy", "no time"])
def test_a_consumer_goes_on_while_both_slots_only_finish_long_calls(world, why):
    world.pollers.slots[world.wakes] = 1
    other = Timed(world, "b", 0, "b.*", timeout=600)
    in_a_long_call(world, "a")
    world.run_for(290 if why == "no time" else 5)
    if why == "a deploy":
        world.consumer("added", "c.*")
    assert longest_wait(other, send(world, "x", kind="b.changed", every=10)) < 5


def test_an_instance_of_the_old_code_that_starts_just_after_a_deploy_drops_no_consumer(world, monkeypatch):
    world.consumer()
    world.deliver(world.event())
    old, added = world.build, world.consumer("added")
    world.deliver(first := world.event(gap=600))
    with monkeypatch.context() as patched:
        patched.setattr(
            world,
            "new_invocation",
            partial(invocation_of, world, replace(old, loaded_at=world.time.now() + timedelta(seconds=9))),
        )
        world.post(second := world.event(gap=10))
        world.invoke("Processor", queue_batch(world.take_notices()))
    world.run_for(10)
    assert added.done == ids(first, second)


def invocation_of(world, build, name):
    invocation = Process(world.time, name)
    invocation.consumers = InProcess(world, build)
    return invocation


def test_an_invocation_stays_until_a_slow_import_has_ended(world, monkeypatch):
    catalog = InProcess.catalog

    def importing_only_while_awaited(self, *, complete=False):
        if complete and world.loading:
            world.time.advance(40)
            world.loading = ()
        return catalog(self)

    monkeypatch.setattr(InProcess, "catalog", importing_only_while_awaited)
    app, world.loading = Timed(world), ("consumers.app",)
    assert longest_wait(app, send(world, "c1", every=60)) == pytest.approx(40, abs=1)


def test_an_invocation_that_stalls_in_a_replay_reopens_no_event_that_its_successor_has_run(world):
    app = Timed(world, late="deliver")
    world.deliver(event := world.event())

    def stall_across_a_deploy():
        world.consumer("added")
        world.post(world.event(object_id="other", gap=0))
        world.time.advance(100)

    world.cli("replay", event["id"], "--consumer", "app", "--yes")
    world.before(lambda call: call.writes("event#"), stall_across_a_deploy)
    world.run_for(400)
    assert (app.recorder.tried.count(event["id"]), world.unfinished()) == (2, [])


def test_the_newest_event_cannot_be_erased_from_under_a_replay_that_has_yet_to_begin(world):
    app = world.consumer()
    world.deliver(old := world.event(), newest := world.event())
    world.cli("replay", old["id"], "--consumer", "app", "--yes")
    assert "has yet to reach" in world.cli("erase", newest["id"], "--yes", code=1)
    world.process()
    assert app.done == ids(old, newest, old, newest)


@pytest.mark.parametrize("queries_before", range(3))
def test_a_held_event_does_not_overtake_an_older_one_that_recovery_stores_during_the_listing(
    world, queries_before
):
    app, events = world.consumer(late="deliver"), [world.event() for _ in range(3)]

    def hold(event):
        body, now = json.dumps(event).encode(), world.time.now()
        world.inbox.events.add(record := stored_event_of(read_body(body, now), body, Source.FEED, now))
        return record

    def end_the_window():
        hold(events[0])
        world.inbox.events.release(newest.key)

    newest, _ = hold(events[2]), hold(events[1])
    world.after(
        lambda call: call.function == "Processor" and call.operation == "Query",
        end_the_window,
        queries_before,
    )
    world.invoke("Processor", queue_batch([Notice(newest.partition).body]))
    world.wait(minutes=2)
    assert app.done == ids(*events)
