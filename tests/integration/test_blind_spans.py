"""What becomes of the events around a `disconnect` or a replaced endpoint."""

import json
import re

import pytest

from sursa_inbox_tools.simulator import Response, new_secret
from tests.integration.test_replacing import connected
from tests.support.world import URL, ids

pytestmark = pytest.mark.in_memory


@pytest.fixture
def limited(world, monkeypatch):
    connected(world, monkeypatch).time.advance(hours=1)
    return world


def commands(output):
    return re.findall(r"sursa-inbox (reconcile .*--trust-scope.*)", output)


def losses(world):
    return [span for span in spans(world) if span["withheld"]]


def spans(world):
    return json.loads(world.cli("status", "--json"))["recovery"]["blind_spans"]


@pytest.mark.parametrize("reason", ["disconnected", "replaced"])
def test_a_change_in_two_hours_without_an_endpoint_is_withheld_with_an_alarm_and_a_command(
    limited, capsys, reason
):
    world, app = limited, limited.consumer()
    world.sursa.hide_from_role("reader", "card", "draft")
    before = world.event(object_id="draft")
    world.reconcile()
    if reason == "disconnected":
        world.cli("disconnect", "-y")
    else:
        world.sursa.endpoints.clear()
    world.time.advance(hours=1)
    between = world.event()
    world.time.advance(hours=1)
    [command] = commands(world.cli("connect", "-y", *["--replace-endpoint"] * (reason == "replaced")))
    after = world.event(object_id="draft", gap=5)

    capsys.readouterr()
    world.reconcile()
    assert (app.done, world.row(between).state) == ([], "withheld")
    assert '"PossibleLosses":[1.0]' in capsys.readouterr().out
    assert [(span["reason"], span["withheld"]) for span in spans(world)] == [(reason, True)]
    assert commands(world.cli("status")) == commands(world.cli("connect")) == [command]
    assert commands(world.cli("doctor")) == [command]

    world.cli(*command.split())
    world.reconcile()
    assert (app.done, losses(world)) == (ids(between), [])
    assert [world.row(event).state for event in (before, after)] == ["withheld"] * 2


def test_the_command_that_connect_prints_works_at_once(limited):
    app = limited.consumer()
    limited.cli("disconnect", "-y")
    between = limited.event(gap=60)
    [command] = commands(limited.cli("connect", "-y"))
    limited.cli(*command.split())
    limited.process()
    assert (app.done, losses(limited)) == (ids(between), [])


def test_a_break_in_which_nothing_was_withheld_needs_no_operator(limited):
    limited.cli("disconnect", "-y")
    limited.time.advance(hours=2)
    limited.cli("connect", "-y")
    limited.reconcile()
    assert commands(limited.cli("status")) == commands(limited.cli("connect")) == []


def test_disconnect_first_recovers_up_to_now(limited):
    app, missed = limited.consumer(), limited.event()
    waiting = limited.sursa.emit("card.updated", "c2")
    assert "2 recovered" in limited.cli("disconnect", "-y")
    limited.process()
    assert sorted(app.done) == sorted(ids(missed, waiting))


def test_the_endpoint_stays_if_the_feed_cannot_be_read_first(limited):
    limited.event()
    limited.sursa.fail("deliveries", Response(400))
    assert "The endpoint was not removed" in limited.cli("disconnect", "-y", code=1)
    assert (spans(limited), list(limited.sursa.endpoints)) == ([], [limited.endpoint.id])


@pytest.mark.parametrize("state", ["disabled", "gone"])
def test_an_endpoint_that_is_disabled_or_gone_can_be_disconnected(limited, state):
    limited.endpoint.status = "disabled"
    if state == "gone":
        limited.sursa.endpoints.clear()
    assert "Disconnected" in limited.cli("disconnect", "-y")
    assert (limited.sursa.endpoints, spans(limited)[-1]["to"]) == ({}, None)


def test_a_failed_adoption_leaves_no_blind_span(limited):
    other = limited.sursa.register(URL, ["card.*"], ["support"])
    arguments = ("connect", "--adopt", other.id, "--replace-endpoint", "-y")
    limited.cli(*arguments, env={"SURSA_WEBHOOK_SECRET": new_secret()}, code=1)
    assert spans(limited) == []
