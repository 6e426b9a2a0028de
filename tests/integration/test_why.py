"""`why`, and the same answer on an object's page."""

import json
import shlex

import pytest

from sursa_inbox import GiveUp, clock
from tests.support.console import Browser

pytestmark = pytest.mark.in_memory


def why(world, name="card:c1", *flags, **options):
    lines = world.cli("why", name, "--json", *flags, **options).splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


def states(answer):
    return [(line["about"], line["state"]) for line in answer]


def test_each_consumer_has_its_state_and_a_next_command_that_works(world):
    world.connect()
    stuck, paused, _, _ = (
        *map(world.consumer, ("stuck", "paused", "well")),
        world.consumer("other", "question.*"),
    )
    world.cli("pause", "paused", "--yes")
    stuck.on(event := world.event(), GiveUp("no title"))
    world.deliver(event)
    late = world.consumer("late")
    answer = why(world)
    assert states(answer) == [
        ("the inbox", "1 event"),
        ("late", "not given"),
        ("other", "nothing to do"),
        ("paused", "paused"),
        ("stuck", "parked"),
        ("well", "up to date"),
        ("Sursa", "feed searched"),
    ]
    page = Browser(world).text("/object?type=card&id=c1")
    assert all(line["text"].replace("`", "") in page for line in answer) and "no title" in page

    for line in answer[1:-1]:
        if line["next"]:
            world.cli(*shlex.split(line["next"])[1:], "--yes")
    world.run_for(70)
    assert stuck.done == paused.done == late.done == [event["id"]]


@pytest.mark.parametrize(
    ("fields", "state"),
    [({"collection": "finance"}, "out of scope"), ({"collection": "support"}, "on its way")],
)
def test_an_object_that_never_came_is_explained_without_its_body(world, fields, state):
    world.connect(collections=("support",))
    world.consumer()
    event = world.event(title="Merger", **fields)
    world.time.advance(hours=2)
    answer = why(world)
    assert [line["state"] for line in answer if line["event"] == event["id"]] == [state]
    assert "Merger" not in repr(answer) + Browser(world).text("/object?type=card&id=c1")


def test_a_mistyped_id_is_not_found_anywhere(world):
    world.connect()
    world.deliver(world.event())
    assert states(why(world, "card:C1")) == [
        ("the inbox", "no events"),
        ("Sursa", "feed searched"),
        ("Sursa", "not found"),
    ]


def test_a_viewer_gets_what_the_inbox_knows(world):
    world.connect()
    world.consumer()
    world.deliver(world.event())
    assert states(why(world, role="Viewer"))[1:] == [("app", "up to date"), ("Sursa", "not asked")]


def test_the_feed_is_searched_further_back_when_asked(world, monkeypatch):
    world.connect(collections=("support",))
    for number in range(1200):
        if number == 500:
            event = world.event(collection="finance")
        world.event(object_id=f"other{number}", collection="finance", gap=1200)
    api = world.sursa.api
    monkeypatch.setattr(world.sursa, "api", lambda *request: clock.sleep(0.3) or api(*request))
    quick = why(world, "card:c1")
    assert event["id"] not in repr(quick)
    [command] = [line["next"] for line in quick if line["state"] == "feed searched"]
    assert event["id"] in world.cli(*shlex.split(command)[1:])


def test_lanes_takes_an_object(world):
    world.consumer().always = GiveUp("no")
    world.deliver(world.event(object_id="c1"), world.event(object_id="c2"))
    output = world.cli("lanes", "--object", "card:c2")
    assert "card:c2" in output and "card:c1" not in output


def test_why_does_not_say_up_to_date_of_a_consumer_that_takes_every_event_and_skipped_one(world):
    app, first = world.consumer(late="deliver"), world.event("card.created")
    app.on(first, GiveUp("no"))
    world.deliver(first, world.event())
    world.cli("skip", first["id"], "--consumer=app", "--yes")
    world.run_for(2)
    assert first["id"] in world.cli("why", "card:c1")


@pytest.mark.parametrize(
    ("name", "command"), [("card:quiet", "sursa-inbox sync mirror"), ("card:typo", None)]
)
def test_a_sync_is_advised_only_where_it_can_bring_the_object(world, name, command):
    world.connect()
    world.mirror()
    world.sursa.change_quietly("card.created", "card", "quiet", {"collection": "support", "tags": []})
    assert [line["next"] for line in why(world, name) if line["about"] == "mirror"] == [command]
