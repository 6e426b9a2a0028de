"""A timer fires once, never early, and not if an event that cancels it is stored."""

from dataclasses import replace
from datetime import timedelta

import pytest

from sursa_inbox import Consumer, GiveUp
from sursa_inbox.consumers.calls import Failed
from sursa_inbox.model.keys import object_key
from sursa_inbox.model.lanes.timers import MOST_LISTED
from sursa_inbox.model.messages import WakeUp
from sursa_inbox_tools.dev.functions import queue_batch
from tests.integration.test_template import emitted, ringing
from tests.support.timing import Calls, desk, lines, send, shown, skip_to
from tests.support.world import ids

pytestmark = pytest.mark.in_memory
ASKED, ANSWERED, HOUR = "question.unanswered", "question.answered", 3600


@pytest.fixture
def calls(world):
    desk(world, calls := Calls(world))
    return calls


def see(world, status):
    seen = replace(world.inbox.setup.connection.read().seen, status=status)
    world.inbox.setup.connection.update(lambda found: replace(found, seen=seen))


def timer(world, event):
    [found] = shown(world, event)["timers"]
    return found


def test_it_fires_at_its_time_with_its_event_and_a_key_of_its_own(world, calls):
    asked = send(world, ASKED, "q1")
    world.post(asked)
    assert [(each["event"], each["due"], each["state"]) for each in lines(world, "timers")] == [
        (asked["id"], "2026-12-31T14:00:00Z", "set")
    ]
    skip_to(world, hours=4, then=400)
    world.run_for(600)
    assert calls == [("page", asked["id"], 4 * HOUR)]
    [context] = calls.contexts
    assert (context.order, context.idempotency_key) == ("next", f"desk:{asked['id']}@page")
    assert (timer(world, asked)["outcome"], lines(world, "timers"), world.unfinished()) == ("done", [], [])


@pytest.mark.parametrize("wait", [3, 40, 200, 800])
def test_a_short_one_is_on_time_too(world, wait):
    desk(world, calls := Calls(world), wait=wait)
    send(world, ASKED, "q1", then=wait + 70)
    assert [wait <= at <= wait + 1 for _, _, at in calls] == [True]


@pytest.mark.parametrize("answer_first", [False, True])
@pytest.mark.parametrize("paused", [False, True])
def test_an_answer_removes_it_in_any_order_and_during_a_pause(world, calls, answer_first, paused):
    send(world, ASKED, "q0", then=30)
    if paused:
        world.cli("pause", "desk", "--yes")
    asked, answer = world.event(ASKED, "q1"), world.event(ANSWERED, "q1")
    for event in (answer, asked) if answer_first else (asked, answer):
        world.post(event)
        world.run_for(1)
    assert [each["object"] for each in lines(world, "timers")] == ["question:q0"]
    assert [timer(world, asked)[name] for name in ("outcome", "by")] == ["cancelled", answer["id"]]


def test_an_older_answer_cancels_nothing(world, calls):
    send(world, ANSWERED, "q1")
    asked = send(world, ASKED, "q1")
    skip_to(world, hours=5)
    assert calls.ids == ids(asked)


def test_an_answer_from_the_feed_counts_while_it_is_still_held(world, calls):
    world.connect(admin=True)
    asked = send(world, ASKED, "q1")
    world.event(ANSWERED, "q1")
    world.time.advance(hours=3, minutes=58)
    world.before(
        lambda call: call.operation == "UpdateItem" and call.writes("event#"), lambda: world.run_for(300)
    )
    world.invoke("Reconciler", {})
    assert (calls, timer(world, asked)["outcome"], world.unused_faults) == ([], "cancelled", [])


def test_an_unless_that_is_deployed_later_finds_the_answers_of_before(world):
    desk(world, calls := Calls(world), unless=None)
    asked, _ = send(world, ASKED, "q1", then=60), send(world, ANSWERED, "q1", then=600)
    desk(world, calls)
    skip_to(world, hours=5)
    assert (calls, timer(world, asked)["outcome"]) == ([], "cancelled")


@pytest.mark.parametrize("gap", [0, 60])
@pytest.mark.parametrize("backwards", [False, True])
def test_its_own_type_in_unless_starts_the_clock_again(world, gap, backwards):
    desk(world, calls := Calls(world), unless=ASKED)
    events = [world.event(ASKED, "q1", gap=gap) for _ in range(3)]
    for event in events[::-1] if backwards else events:
        world.post(event)
        world.run_for(1)
    skip_to(world, hours=5)
    assert calls.ids == ids(events[-1])


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(("second", "fired"), [(ASKED, 1), (ANSWERED, 0)])
def test_in_a_tie_with_no_order_another_type_cancels_and_the_same_leaves_one(world, backwards, second, fired):
    desk(world, calls := Calls(world), unless=[ASKED, ANSWERED])
    tie = [world.event(kind, "q1", gap=0) | {"sequence": None, "data": {}} for kind in (ASKED, second)]
    for event in tie[::-1] if backwards else tie:
        world.deliver(event)
    skip_to(world, hours=5)
    assert len(calls) == fired


def test_it_holds_back_no_event_and_a_late_one_sets_one_too(world):
    desk(world, calls := Calls(world), late="skip").on("question.*")(calls.handler("note"))
    asked, viewed = world.event(ASKED, "q1"), world.event("question.viewed", "q1")
    world.deliver(viewed)
    world.deliver(asked)
    later = send(world, "question.viewed", "q1")
    assert (calls.ids, world.outcome(asked, "desk")) == (ids(viewed, later), "late")
    position = world.inbox.lanes.get("object#question:q1", "desk").position
    skip_to(world, hours=5)
    assert calls.ids[2:] == ids(asked)
    assert world.inbox.lanes.get("object#question:q1", "desk").position == position


def test_another_consumers_slow_call_does_not_delay_it(world):
    desk(world, calls := Calls(world), wait=5)
    world.consumer("slow", timeout=90).always = lambda: world.time.advance(60)
    send(world, ASKED, "q1", then=70)
    assert [at <= 7 for _, _, at in calls] == [True]


# A timer that is due


@pytest.mark.parametrize("way_out", ["retry", "retry --all", "answer", "answer in a pause", "skip", "erase"])
def test_a_parked_timer_holds_its_lane_until_something_ends_it(world, way_out):
    desk(world, calls := Calls(world), wait=10).on("question.viewed")(calls.handler("note"))
    calls.errors["page"] = GiveUp("the pager is down")
    asked, viewed = send(world, ASKED, "q1", then=20), send(world, "question.viewed", "q1")
    [lane] = lines(world, "lanes")
    assert (lane["state"], lane["event"], lane["timer"], len(calls)) == ("parked", asked["id"], "page", 1)
    assert "the pager is down" in world.cli("show", asked["id"])
    calls.errors.clear()
    if way_out == "answer in a pause":
        world.cli("pause", "desk", "--yes")
        send(world, ANSWERED, "q1")
        assert timer(world, asked)["outcome"] == "cancelled"
        world.cli("resume", "desk", "--yes")
    elif way_out == "answer":
        send(world, ANSWERED, "q1")
    elif way_out == "retry --all":
        world.cli("retry", "--all", "--consumer", "desk", "--yes", "--detach")
    else:
        world.cli(way_out, asked["id"], "--yes", *["--consumer", "desk"] * (way_out != "erase"))
    world.run_for(70)
    retried = way_out.startswith("retry")
    assert (calls.ids[1:], world.unfinished()) == (ids(*[asked] * retried, viewed), [])
    assert ("pager" in repr(world.items())) == (way_out != "erase")


def test_timers_keep_to_the_rate(world):
    desk(world, calls := Calls(world), wait=30, rate="10/min")
    for number in range(4):
        send(world, ASKED, f"q{number}", then=0)
    world.run_for(60)
    assert [at for _, _, at in calls] == [30, 36, 42, 48]


def test_it_neither_joins_a_batch_nor_waits_for_one(world):
    batches = []
    desk(world, calls := Calls(world), wait=30).batch("*", size=50, wait="1h")(
        lambda batch: batches.append(len(batch))
    )
    for number in range(3):
        send(world, ASKED, f"q{number}", then=0)
    world.run_for(40)
    assert ([at for _, _, at in calls], sum(batches)) == ([30] * 3, 3)


def test_it_passes_a_debounced_event_which_goes_on_waiting(world):
    desk(world, calls := Calls(world), wait=30, late="skip").on("question.*", debounce="2m")(
        calls.handler("note")
    )
    send(world, ASKED, "q1", then=130)
    assert [(name, at) for name, _, at in calls] == [("page", 30), ("note", 120)]


def test_an_object_may_have_more_timers_than_its_lane_lists(world):
    desk(world, calls := Calls(world), wait="10m")
    asked = [send(world, ASKED, "q1", then=2) for _ in range(2 * MOST_LISTED + 5)]
    for _ in range(MOST_LISTED + 5):
        send(world, ASKED, "q2", then=0)
    assert len(lines(world, "timers", "--object", "question:q1")) == len(asked)
    send(world, ANSWERED, "q2")
    assert lines(world, "timers", "--object", "question:q2") == []
    world.run_for(700)
    assert (calls.ids, world.unfinished()) == (ids(*asked), [])
    assert all(0 <= at - 600 - 2 * number <= 1 for number, (_, _, at) in enumerate(calls))


def test_its_handler_may_learn_that_the_object_is_gone(world):
    world.connect()
    seen, consumer = [], Consumer("desk", late="deliver")
    consumer.after("card.created", wait="1m", name="check")(
        lambda event, context: seen.append(context.current())
    )
    world.consumers["desk"] = consumer
    send(world, "card.created", "c2")
    send(world, "card.created")
    send(world, "card.deleted", then=70)
    assert [card and card["id"] for card in seen] == ["c2", None]


# Outages


@pytest.mark.parametrize("then", ["the answer", "a later event", "the checkpoint", "nothing"])
def test_one_that_is_overdue_when_it_is_set_waits_for_what_was_queued_behind_it(world, calls, then):
    world.connect()
    asked, answer = world.event(ASKED, "q1"), world.event(ANSWERED, "q1") if then == "the answer" else None
    world.time.advance(hours=5)
    world.post(asked)
    world.run_for(200)
    assert (calls, timer(world, asked)["outcome"]) == ([], "held")
    if answer:
        world.post(answer)
    elif then == "a later event":
        send(world, "card.updated")
    elif then == "the checkpoint":
        world.invoke("Reconciler", {})
    world.run_for(65)
    assert len(calls) == (then in ("a later event", "the checkpoint"))
    world.run_for(26 * 60)
    assert len(calls) == (then != "the answer")


@pytest.mark.parametrize("unless", [ANSWERED, None])
def test_one_with_unless_waits_while_the_endpoint_is_seen_paused(world, unless):
    world.connect()
    world.reconcile()
    desk(world, calls := Calls(world), wait=60, unless=unless)
    send(world, ASKED, "q1")
    see(world, "paused")
    world.run_for(HOUR)
    assert (len(calls), lines(world, "lanes")) == (not unless, [])
    see(world, "active")
    world.run_for(300)
    assert len(calls) == 1


# Change


def test_a_changed_wait_holds_for_new_timers_and_a_rename_keeps_them(world, calls):
    old = send(world, ASKED, "q1", then=200)
    consumer = world.consumers["desk"] = Consumer("helpdesk", late="deliver", formerly="desk")
    consumer.after(ASKED, wait="1m", name="page")(calls.handler("renamed"))
    new = send(world, ASKED, "q2", then=70)
    assert [each["consumer"] for each in lines(world, "timers", "--consumer", "helpdesk")] == ["helpdesk"]
    skip_to(world, hours=4, then=600)
    assert calls == [("renamed", new["id"], 260), ("renamed", old["id"], 4 * HOUR)]


def test_one_whose_name_is_gone_is_listed_and_rings_and_holds_back_nothing(world, calls, capsys):
    asked = send(world, ASKED, "q1", then=200)
    desk(world, calls, name="other").on("question.viewed")(calls.handler("note"))
    world.run_for(1)
    assert [each["state"] for each in lines(world, "timers")] == ["not-deployed"]
    skip_to(world, hours=4)
    viewed = send(world, "question.viewed", "q1", then=20 * 60)
    assert (calls.ids, [each["state"] for each in lines(world, "lanes")]) == (ids(viewed), ["not-deployed"])
    assert "no longer deployed" in world.cli("status")
    assert "Unfinished" in ringing(world, emitted(capsys))
    desk(world, calls)
    world.run_for(300)
    assert calls.ids[1:] == ids(asked)


def test_retire_cancels_a_removed_consumers_timers(world, calls):
    asked = send(world, ASKED, "q1", then=200)
    del world.consumers["desk"]
    assert "retire desk" in world.cli("status")
    assert "cancel its timers" in world.cli("retire", "desk", "--yes")
    world.run_for(70)
    assert (timer(world, asked)["outcome"], world.unfinished()) == ("skipped", [])


@pytest.mark.parametrize("late", ["skip", "deliver"])
def test_a_replay_sets_only_timers_that_are_ahead_and_not_yet_set(world, late):
    past = send(world, ASKED, "past")
    world.time.advance(hours=5)
    ahead, answered = send(world, ASKED, "ahead"), send(world, ASKED, "answered")
    send(world, ANSWERED, "answered", then=60)
    desk(world, calls := Calls(world), late=late)
    for _ in range(2):
        world.cli("replay", "--consumer", "desk", "--yes", "--detach")
        world.run_for(70)
    assert "still ahead" in world.cli("replay", past["id"], "--consumer", "desk", "--yes", code=1)
    skip_to(world, hours=5)
    assert (calls.ids, timer(world, answered)["outcome"]) == (ids(ahead), "cancelled")


def test_history_from_before_connect_sets_only_timers_that_are_ahead(world):
    world.event(ASKED, "past")
    ahead = world.event(ASKED, "ahead", gap=5 * HOUR)
    world.time.advance(HOUR)
    world.connect(admin=True)
    desk(world, Calls(world), unless=None)
    world.time.advance(minutes=16)
    world.cli("reconcile", "--since", "1d", "--trust-scope")
    world.run_for(5)
    assert [each["id"] for each in lines(world, "events") if each["timers"]] == ids(ahead)


@pytest.mark.parametrize("command", ["skip", "erase"])
def test_skip_and_erase_cancel_an_events_timers(world, calls, command):
    asked = send(world, ASKED, "q1")
    world.cli(command, asked["id"], "--yes", *["--consumer", "desk"] * (command == "skip"))
    world.run_for(2)
    assert (timer(world, asked)["outcome"], lines(world, "timers"), world.unfinished()) == ("skipped", [], [])


@pytest.mark.parametrize("size", [10, 100_000])
def test_its_event_is_kept_until_it_has_ended_and_then_expires(world, size):
    desk(world, calls := Calls(world), wait="365d")
    asked = send(world, ASKED, "q1", text="x" * size)
    skip_to(world, days=300)
    [row] = (item for item in world.items() if item.get("id") == asked["id"])
    assert {"expires_at", "agenda"}.isdisjoint(row)
    skip_to(world, days=65, minutes=1)
    [row] = (item for item in world.items() if item.get("id") == asked["id"])
    assert (calls.ids, len(calls.contexts[0].body) > size) == (ids(asked), True)
    assert "expires_at" in row or row["agenda"] == "large"


def test_waiting_timers_cost_an_idle_hour_nothing_and_fail_no_audit(world, calls):
    def calls_in_an_hour():
        before = world.aws.calls
        world.run_for(HOUR)
        return world.aws.calls - before

    world.connect()
    send(world, "card.updated", then=timedelta(minutes=10).seconds)
    without = calls_in_an_hour()
    for number in range(30):
        send(world, ASKED, f"q{number}", then=2)
    assert calls_in_an_hour() <= without
    assert "30 objects wait on purpose" in world.cli("status")
    world.cli("audit")


@pytest.mark.parametrize("scope", [("question.*",), (ASKED,)])
def test_doctor_fails_if_the_endpoint_is_not_sent_an_unless(world, calls, scope):
    world.connect(events=scope)
    assert ("would not cancel" in world.cli("doctor", code=None)) == (scope == (ASKED,))


def test_an_event_from_before_a_timers_due_time_is_not_lost_if_it_comes_during_its_call(world):
    consumer = desk(world, calls := Calls(world), wait=60, unless=None, rate="1/s")
    consumer.on("question.*")(calls.handler("note"))
    world.cli("pause", "desk", "--yes")
    asked, viewed = send(world, ASKED, "q1"), world.event("question.viewed", "q1")
    world.run_for(100)
    world.after(
        lambda call: call.writes("lane#") and '"trials":{"' + asked["id"] + "@" in repr(call.params),
        lambda: world.deliver(viewed),
    )
    world.cli("resume", "desk", "--yes")
    world.run_for(100)
    assert (calls.ids, world.unused_faults, world.unfinished()) == (ids(asked, asked, viewed), [], [])


def test_sequences_that_come_later_do_not_cancel_the_one_that_a_tie_left(world):
    world.connect(admin=True)
    world.sursa.id_only_data = True
    desk(world, calls := Calls(world), unless=ASKED)
    tie = [world.event(ASKED, "q1", gap=0) for _ in range(6)]
    world.reconcile()
    world.time.advance(hours=4)
    for event in tie:
        world.post(event)
    world.run_for(70)
    assert len(calls) == 1


def test_status_forgets_many_cancelled_timers(world):
    desk(world, Calls(world), wait="90d")
    for _ in range(22):
        send(world, ASKED, "q1")
    send(world, ANSWERED, "q1", then=200)
    assert lines(world, "timers") == []
    assert "on purpose" not in world.cli("status")


def test_events_does_not_call_a_parked_timer_set(world):
    desk(world, calls := Calls(world), wait=5)
    calls.errors["page"] = GiveUp("x")
    send(world, ASKED, "q1", then=20)
    out = world.cli("events", "--state", "parked")
    assert "parked" in out and "page set" not in out, out


def test_held_timers_of_one_object_fire_oldest_first(world):
    world.connect()
    desk(world, calls := Calls(world))
    first, second = world.event(ASKED, "q1"), world.event(ASKED, "q1", gap=60)
    world.time.advance(hours=5)
    world.post(first)
    world.run_for(20)
    world.post(second)
    world.run_for(1)
    send(world, "card.updated", then=200)
    assert calls.ids == ids(first, second)


def test_timers_fire_oldest_first_after_an_endpoint_pause(world):
    world.connect()
    world.reconcile()
    desk(world, calls := Calls(world), wait=200)
    first, second = send(world, ASKED, "q1", then=120), send(world, ASKED, "q1")
    see(world, "paused")
    world.run_for(100)
    see(world, "active")
    world.run_for(600)
    assert calls.ids == ids(first, second)


def test_a_timer_does_not_wait_for_a_batch_that_was_deployed_later(world):
    desk(world, calls := Calls(world), wait="10m")
    send(world, ASKED, "q1", then=200)
    desk(world, calls, wait="10m").batch("card.*", size=50, wait="1h")(lambda batch: None)
    world.run_for(4500)
    assert [at <= 665 for _, _, at in calls] == [True], calls


def test_status_counts_due_timers(world):
    desk(world, Calls(world), wait=30, rate="1/h")
    for n in range(10):
        send(world, ASKED, f"q{n}", then=0)
    world.run_for(600)
    [status] = lines(world, "status")
    [row] = status["consumers"]
    assert (row["waiting"], row["planned"]["objects"]) == (9, 0)


def test_a_processor_that_read_a_timer_before_another_ran_it_does_not_run_it_again(world):
    desk(world, calls := Calls(world), wait=60, unless=None)
    world.cli("pause", "desk", "--yes")
    asked = send(world, ASKED, "q1")
    world.run_for(100)
    wake_up = queue_batch([WakeUp("desk", (object_key("question", "q1"),)).body])
    world.before(lambda call: call.writes("lane#"), lambda: world.invoke("Processor", wake_up))
    world.cli("resume", "desk", "--yes")
    world.run_for(100)
    assert (calls.ids, world.unused_faults, world.unfinished()) == (ids(asked), [], [])


def test_events_that_are_filed_between_two_overdue_timers_are_not_passed_over(world):
    consumer = desk(world, calls := Calls(world), wait=60, unless=None, rate="100/s")
    consumer.after(ASKED, wait=70)(calls.handler("remind"))
    consumer.on("question.viewed")(calls.handler("note"))
    world.cli("pause", "desk", "--yes")
    asked, views = send(world, ASKED, "q1"), [world.event("question.viewed", "q1") for _ in range(2)]
    world.run_for(100)
    world.after(
        lambda call: call.writes("lane#") and '"trials":{"' + asked["id"] + "@" in repr(call.params),
        lambda: [world.deliver(each) for each in views],
    )
    world.cli("resume", "desk", "--yes")
    world.run_for(100)
    assert (calls.ids, world.unused_faults, world.unfinished()) == (ids(asked, *views, asked), [], [])


def test_a_tie_keeps_its_timer_when_a_broken_module_has_its_events_filed_again(world):
    world.connect(admin=True)
    world.sursa.id_only_data = True
    desk(world, calls := Calls(world), unless=ASKED)
    world.broken = {"consumers.other": Failed("SyntaxError", "")}
    world.deliver(world.event(ASKED, "q0"))
    world.time.advance(minutes=10)
    tie = [world.event(ASKED, "q1", gap=0)]
    while tie[-1]["id"] >= tie[0]["id"]:  # the newest is to lose by its id
        tie.append(world.event(ASKED, "q1", gap=0))
    world.deliver(*tie[:-1])
    world.reconcile()
    world.deliver(tie[-1])
    skip_to(world, hours=5)
    assert len(set(calls.ids) & set(ids(*tie))) == 1


def test_an_event_from_the_feed_cancels_though_an_older_one_of_its_type_has_a_greater_id(world):
    world.connect(admin=True)
    world.sursa.id_only_data = True
    desk(world, calls := Calls(world))
    early = [world.event(ANSWERED, "q1", gap=0) for _ in range(8)]
    asked, late = world.event(ASKED, "q1", gap=0), world.event(ANSWERED, "q1", gap=0)
    assert late["id"] < max(ids(*early))
    world.deliver(*early, asked)
    world.time.advance(minutes=10)
    world.reconcile()
    skip_to(world, hours=5)
    assert calls.ids == []
