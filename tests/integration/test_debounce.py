"""A burst of events makes one call, on its newest, and order holds around it."""

from datetime import timedelta

import pytest

from sursa_inbox import Consumer, GiveUp, Mirror
from tests.integration.test_template import emitted, ringing
from tests.support.timing import Calls, lines, rag, send, shown
from tests.support.world import ids

pytestmark = pytest.mark.in_memory


@pytest.fixture
def calls(world):
    rag(world, calls := Calls(world))
    return calls


def outcomes(world, *events):
    return [world.outcome(event, "rag") for event in events]


def test_a_burst_makes_one_call_once_its_object_is_quiet(world, calls):
    saves = [send(world, "card.updated", then=10) for _ in range(20)]
    other = send(world, "card.updated", "c2", then=200)
    assert calls == [("embed", saves[-1]["id"], 190 + 120), ("embed", other["id"], 200 + 120)]
    assert outcomes(world, *saves) == ["superseded"] * 19 + ["done"]
    assert shown(world, saves[0])["consumers"]["rag"]["by"] == saves[1]["id"]
    assert world.unfinished() == []


def test_a_burst_that_never_ends_runs_each_max_wait(world, calls):
    saves = [send(world, "card.updated", then=70) for _ in range(19)]
    assert calls == [("embed", saves[8]["id"], 600), ("embed", saves[17]["id"], 630 + 600)]


def test_an_event_for_another_handler_ends_the_wait_and_keeps_its_place(world, calls):
    first, second = send(world, "card.updated"), send(world, "card.updated")
    verified, third = send(world, "card.verified"), send(world, "card.updated", then=130)
    assert calls == [("embed", second["id"], 2), ("other", verified["id"], 2), ("embed", third["id"], 123)]
    assert outcomes(world, first) == ["superseded"]


@pytest.mark.parametrize("removes", [True, False])
def test_an_unless_cancels_at_once_with_or_without_a_handler(world, removes):
    rag(world, calls := Calls(world), removes=removes)
    save, archived = send(world, "card.updated"), send(world, "card.archived")
    assert (calls, world.unfinished()) == ([("other", archived["id"], 1)] * removes, [])
    assert f"cancelled by {archived['id']}" in world.cli("show", save["id"])
    again = send(world, "card.published", then=130)
    assert calls.ids[-1:] == ids(again)


@pytest.mark.parametrize("deployed_later", [False, True])
def test_an_unless_that_came_first_cancels_too_and_so_does_it_in_a_replay(world, deployed_later):
    rag(world, calls := Calls(world), removes=False, unless=None if deployed_later else "card.archived")
    send(world, "card.updated", "c0", then=200)
    save = world.event()
    send(world, "card.archived", then=200)
    rag(world, calls, removes=False)
    world.post(save)
    world.run_for(130)
    world.cli("replay", save["id"], "--consumer", "rag", "--yes")
    world.run_for(130)
    assert (len(calls), outcomes(world, save)) == (1, ["cancelled"])


@pytest.mark.parametrize("error", [ValueError(), GiveUp("no")])
@pytest.mark.parametrize(
    ("kind", "outcome"), [("card.updated", "superseded"), ("card.archived", "cancelled")]
)
def test_a_newer_event_ends_one_that_is_retrying_or_parked(world, calls, error, kind, outcome):
    calls.errors["embed"] = error
    save = send(world, "card.updated", then=150)
    between = send(world, "card.verified")
    calls.errors.clear()
    newer = send(world, kind, then=130)
    assert outcomes(world, save, between, newer) == [outcome, "done", "done"]
    assert calls.ids[-2:] == ids(between, newer)


def test_retries_and_replays_do_not_wait(world, calls):
    calls.errors["embed"] = ValueError()
    save = send(world, "card.updated", then=121)
    calls.errors.clear()
    world.run_for(9)
    world.cli("replay", save["id"], "--consumer", "rag", "--yes")
    world.run_for(2)
    first, retry, replay = (at for _, _, at in calls)
    assert (first, 124 <= retry <= 127, replay) == (120, True, 130)


def test_a_burst_that_waited_out_an_outage_makes_one_call(world, calls):
    saves = [world.event() for _ in range(230)]
    for save in saves:
        world.post(save)
    world.time.advance(hours=2)
    world.run_for(90)
    assert (calls.ids, world.unfinished()) == (ids(saves[-1]), [])


@pytest.mark.parametrize("how", ["erase", "skip"])
def test_the_newest_that_may_run_is_the_one_that_runs(world, calls, how):
    first, second = send(world, "card.updated"), send(world, "card.updated")
    world.cli(how, second["id"], "--yes", *["--consumer", "rag"] * (how == "skip"))
    world.run_for(130)
    assert calls.ids == ids(first)


@pytest.mark.parametrize("order", ["true", "reversed"])
@pytest.mark.parametrize("sequences_come", ["before", "after"])
def test_a_tie_from_the_feed_ends_on_its_true_newest(world, calls, order, sequences_come):
    world.connect(admin=True)
    world.sursa.id_only_data, world.sursa.tie_order = True, order
    tie = [world.event(gap=gap) for gap in (1, 0, 0)]
    world.time.advance(minutes=16)
    world.invoke("Reconciler", {})
    world.run_for(130 if sequences_come == "after" else 5)
    for event in tie:
        world.post(event)
    world.run_for(130)
    assert (calls.ids[-1], len(calls) <= 2, world.unfinished()) == (tie[-1]["id"], True, [])


@pytest.mark.parametrize("ties", [1, 2])
def test_a_superseded_tie_makes_only_those_events_late_that_are_older_than_one_that_ran(world, calls, ties):
    world.connect(admin=True)
    world.sursa.id_only_data = True
    too_old, ran, *older = (
        world.event("card.verified", gap=gap, feed_delay=timedelta(hours=1)) for gap in (1, 1, 1, 0)
    )
    world.deliver(ran)
    saves = [world.event(gap=gap) for gap in (1, 0) * ties]
    world.time.advance(minutes=16)
    world.invoke("Reconciler", {})
    world.run_for(5)
    assert outcomes(world, *saves).count("superseded") == len(saves) - 1
    world.deliver(too_old, *older)
    world.run_for(130)
    assert (calls.ids[:-1], outcomes(world, too_old)) == (ids(ran, *older), ["late"])
    assert (calls.ids[-1] in ids(*saves[-2:]), world.unfinished()) == (True, [])


def test_a_new_event_that_supersedes_a_replay_still_waits(world, calls):
    old = send(world, "card.updated", then=700)
    world.cli("pause", "rag", "--yes")
    world.cli("replay", old["id"], "--consumer", "rag", "--yes")
    new = send(world, "card.updated")
    world.cli("resume", "rag", "--yes")
    world.run_for(130)
    assert calls[1:] == [("embed", new["id"], 700 + 120)]


def test_a_batch_gets_the_newest_of_each_object(world):
    batches, consumer = [], Consumer("rag", late="skip")
    consumer.batch("card.*", size=3, wait="1m", debounce="10s")(
        lambda batch: batches.append([e.id for e, _ in batch])
    )
    world.consumers["rag"] = consumer
    events = [send(world, "card.updated", name) for _ in range(3) for name in ("a", "b", "c")]
    world.run_for(15)
    assert batches == [ids(*events[-3:])]


def test_a_mirror_reads_once_for_a_burst_and_at_once_for_a_removal(world):
    world.connect()
    seen, mirror = [], Mirror("index", "card", debounce="2m")
    mirror.sync(lambda name, card: seen.append(card and card["version"]))
    world.consumers["index"] = mirror
    for _ in range(5):
        send(world, "card.updated", then=10)
    assert seen == []
    world.run_for(120)
    send(world, "card.updated")
    send(world, "card.deleted", then=2)
    assert (seen, world.unfinished()) == ([5, None], [])


def test_what_is_debounced_is_shown_as_such_and_is_not_stuck(world, capsys):
    consumer = world.consumers["rag"] = Consumer("rag", late="skip")
    consumer.on("card.*", debounce="1h")(lambda event, context: None)
    send(world, "card.updated", then=60)
    save = send(world, "card.updated", then=50 * 60)
    until = "2026-12-31T11:01:00Z"
    assert [shown(world, save)["consumers"]["rag"][name] for name in ("outcome", "until")] == [
        "debouncing",
        until,
    ]
    [status] = lines(world, "status")[0]["consumers"]
    assert (status["waiting"], status["planned"]) == (0, {"objects": 1, "exact": True, "next_at": until})
    assert lines(world, "lanes") == []
    assert len(lines(world, "events", "--state", "wait")) == 2
    assert "has not failed" in world.cli("retry", save["id"], "--consumer", "rag", "--yes")
    world.run_for(15 * 60)
    assert "Unfinished" not in ringing(world, emitted(capsys))
    assert outcomes(world, save) == ["done"]


@pytest.mark.parametrize("debounce", [None, "2m"])
@pytest.mark.parametrize("how", ["all", "one"])
def test_a_parked_lane_stays_parked_in_a_pause(world, debounce, how):
    calls, app = Calls(world), Consumer("rag", late="skip")
    world.consumers["rag"] = app
    app.on("card.updated", debounce=debounce)(calls.handler("embed"))
    app.on("card.verified")(calls.handler("other"))
    calls.errors["other"] = GiveUp("down")
    a = send(world, "card.verified", then=200)
    world.cli("pause", "rag", "--yes")
    b = send(world, "card.updated", then=200)
    calls.errors.clear()
    world.cli("retry", *(["--all", "--detach"] if how == "all" else [a["id"]]), "--consumer", "rag", "--yes")
    world.run_for(70)
    world.cli("resume", "rag", "--yes")
    world.run_for(400)
    assert calls.ids == ids(a, a, b)


def test_show_does_not_promise_an_older_save_a_run(world):
    rag(world, Calls(world))
    a, b = send(world, "card.updated", then=10), send(world, "card.updated", then=10)
    assert f"{b['id']} is newer, and will supersede it" in world.cli("show", a["id"])
