"""Lanes grouped by cause, and retrying one group."""

import json
import re

import pytest

from benchmarks.filling import fill, stack_of
from benchmarks.operating import from_afar, unreported
from sursa_inbox import GiveUp
from sursa_inbox_tools.operations import causes, failures, retry_all, status

pytestmark = pytest.mark.in_memory


def listed(world, *arguments):
    return [json.loads(line) for line in world.cli(*arguments, "--json").splitlines() if line.startswith("{")]


@pytest.fixture
def outage(world):
    app = world.consumer()
    for number, name in enumerate(["ant", "bee", "cat", "dog", "eel", "fox", "gnu"]):
        event = world.event(object_id=name)
        app.on(event, GiveUp(f"no account {number * 37} for {name}" if number < 5 else "the index is full"))
        world.deliver(event)
    return app


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("ValueError: order 404 failed after 1.5 s", "ValueError: order 17 failed after 20 s", True),
        ("ValueError: no user ann@a.example", "ValueError: no user bob@b.example", True),
        ("ValueError: can't use 'Red door'", "ValueError: can't use 'Menu'", True),
        ("OSError: https://a.example/x?q=a is down", "OSError: https://a.example/y is down", True),
        ("OSError: https://a.example/x is down", "OSError: https://b.example/x is down", False),
        ("HTTPError: HTTP Error 500: failed", "HTTPError: HTTP Error 403: failed", False),
        ("S3Error: failed", "EC2Error: failed", False),
        ("OSError: refused", "OSError: timed out", False),
    ],
)
def test_messages_have_one_cause_if_only_their_particulars_differ(one, other, same):
    assert (causes.pattern(one, "object#card:c1") == causes.pattern(other, "object#card:c2")) == same


def test_lanes_prints_each_cause_once_and_can_list_every_lane(world, outage):
    output = world.cli("lanes")
    assert (output.count("no account"), output.count("the index is full")) == (1, 1)
    [key] = re.findall(r"app  cause (\w+)  5 lanes parked", output)
    assert f"And 2 more: sursa-inbox lanes --cause {key}" in output
    assert world.cli("lanes", "--cause", key.upper()).count("no account") == 5
    assert world.cli("lanes", "--each").count("parked on") == 7
    assert [lane["cause"] == key for lane in listed(world, "lanes")] == [True] * 5 + [False] * 2
    assert "No lane has the cause" in world.cli("lanes", "--cause", "nope", code=1)
    assert "There is no consumer" in world.cli("lanes", "--consumer", "ap", code=1)


def test_a_retry_of_one_cause_leaves_the_others_parked(world, outage):
    large, small = failures.groups(stack_of(world)).groups
    assert (large.cause, large.lanes, large.parked) == ("GiveUp: no account … for …", 5, 5)
    assert large.first_at < large.last_at < small.last_at
    retry = ("retry", "--all", "--consumer", "app", "-y", "--detach", "--cause")
    assert "is not the key of a cause" in world.cli(*retry, "nope", code=1)
    assert "Retry 5 lanes of app, with 5 events" in world.cli(*retry, f" {large.key.upper()} ")
    assert "no account" not in world.cli("actions", "--json")
    world.wait(seconds=10)
    assert len(outage.done) == 5
    assert failures.groups(stack_of(world)).groups == [small]


def test_groups_say_when_not_every_lane_was_read(world, outage):
    few, every = (failures.groups(stack_of(world), most_lanes=most) for most in (6, 7))
    assert (sum(group.lanes for group in few.groups), few.complete, every.complete) == (6, False, True)


def test_lanes_behind_an_open_breaker_are_a_group_that_a_retry_sets_going(world):
    fill(world, 0, 8, behind=1)
    assert sum(group.lanes for group in failures.groups(stack_of(world)).groups) == 6
    world.inbox.consumer_states.note_failure("app", *map(str, range(10)))
    [untried] = [group for group in failures.groups(stack_of(world)).groups if group.message is None]
    assert untried.lanes == 2
    assert "circuit breaker" in untried.cause
    world.cli("retry", "--all", "--consumer", "app", "-y", "--detach", "--rate", 50)
    world.wait(seconds=10)
    assert world.unfinished() == []


def test_a_large_outage_is_counted_without_a_call_for_each_lane(world):
    fill(world, 0, 800, behind=1)
    run = from_afar(world, lambda stack: retry_all.plan(stack, "app", 5, unreported))
    assert "Retry 600 lanes of app, with about 1,200 events" in run.result.summary
    assert run.calls < 150
    [app] = status.read(stack_of(world), unreported)["consumers"]
    assert (app["waiting"], app["exact"], app["retrying"], app["parked"]) == (1600, False, 400, 200)
