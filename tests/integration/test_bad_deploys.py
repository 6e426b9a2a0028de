"""A deploy whose module does not import, and repairs while the processor is out of reach."""

import json
from datetime import timedelta

import pytest
from botocore.exceptions import ClientError

from sursa_inbox import Consumer, GiveUp, Mirror
from sursa_inbox.consumers.calls import Failed
from sursa_inbox.errors import InboxError
from sursa_inbox.processing import unloaded
from sursa_inbox_tools.stack_lookup import Stack
from tests.integration.test_console import Browser, park
from tests.support.crashes import at_every_call
from tests.support.world import Recorder, ids

pytestmark = pytest.mark.in_memory

BROKEN = {"consumers.app": Failed("ModuleNotFoundError: No module named 'openai'", "")}


def settle(world):
    world.wait(timedelta(minutes=1), minutes=7)


def deploy_a_second_handler_that_does_not_import(world):
    world.consumer("app", "card.updated")
    other = world.consumer("other")
    world.deliver(first := world.event())
    app, world.broken = world.consumer("app", "card.updated", "card.archived"), dict(BROKEN)
    events = [world.event(), world.event("card.archived"), world.event()]
    world.deliver(*events)
    assert other.done == ids(first, *events)
    return app, other, events


def test_a_handler_that_is_added_to_a_broken_module_gets_its_events_in_order_with_the_others(world):
    app, other, events = deploy_a_second_handler_that_does_not_import(world)
    world.broken = {}
    world.inbox.wake_queue.wake("app", [world.lane().partition])  # ahead of the reminder of what was kept
    world.process()
    settle(world)
    assert (app.done, other.done[1:], world.unfinished()) == (ids(*events), ids(*events), [])


@at_every_call("Processor", when=["after"], only=lambda call: call.writes(""))
def test_kept_events_stay_in_order_through_a_crash(world, crash):
    app, _, events = deploy_a_second_handler_that_does_not_import(world)
    world.broken = {}
    crash.arm()
    settle(world)
    settle(world)
    assert (list(dict.fromkeys(app.done)), world.unfinished()) == (ids(*events), [])


def test_a_consumer_that_is_added_to_a_broken_module_gets_its_events(world):
    world.consumer("app", "card.updated")
    world.deliver(world.event())
    new = Recorder(Consumer("new", late="deliver"))
    new.consumer.on("question.*")(new)
    new.consumer.module = "consumers.app"
    world.consumers["new"], world.broken = new.consumer, dict(BROKEN)
    world.deliver(event := world.event("question.unanswered", "q1"))
    assert world.row(event).state == "wait"
    world.broken = {}
    settle(world)
    assert (new.done, world.unfinished()) == (ids(event), [])


def test_removing_a_broken_module_releases_what_was_kept_for_it(world):
    _, _, events = deploy_a_second_handler_that_does_not_import(world)
    del world.consumers["app"]
    world.broken = {}
    settle(world)
    assert [world.row(event).waiting for event in events] == [{"app"}, set(), {"app"}]
    world.cli("retire", "app", "--yes")
    settle(world)
    assert world.unfinished() == []


def test_a_consumer_whose_module_does_not_import_can_be_paused(world):
    app, _, events = deploy_a_second_handler_that_does_not_import(world)
    assert "Paused" in world.cli("pause", "app", "--yes")
    assert json.loads(world.cli("status", "--json"))["consumers"][1]["state"] == "paused"
    world.broken = {}
    settle(world)
    assert app.done == []
    world.cli("resume", "app", "--yes")
    settle(world)
    assert app.done == ids(*events)


def test_retiring_a_paused_consumer_with_nothing_waiting_frees_its_name(world):
    world.consumer()
    world.cli("pause", "app", "--yes")
    del world.consumers["app"]
    assert "forget that it was paused" in world.cli("retire", "app", "--yes")
    app = world.consumer()
    world.deliver(event := world.event())
    assert app.done == ids(event)


class Refusing:
    """In the place of Lambda's client."""

    def __init__(self, code):
        self.code, self.calls = code, 0

    def invoke(self, **_):
        self.calls += 1
        raise ClientError({"Error": {"Code": self.code}}, "Invoke")


def refuse_invocations(world, monkeypatch, code="TooManyRequestsException"):
    refusing = Refusing(code)
    stack = Stack("inbox", {}, {"lambda": refusing})
    monkeypatch.setattr(world, "invoke", stack.invoke)
    return refusing


def test_repairs_do_not_ask_the_processor(world, monkeypatch):
    app = world.consumer()
    retried, skipped, erased, rest = (park(world, app, name) for name in "abcd")
    with monkeypatch.context() as patch:
        refusing = refuse_invocations(world, patch)
        world.cli("pause", "app", "--yes")
        assert world.inbox.pauses.all() == {"app"}
        world.cli("resume", "app", "--yes")
        world.cli("retry", retried["id"], "--consumer", "app", "--yes")
        world.cli("skip", skipped["id"], "--consumer", "app", "--yes")
        world.cli("erase", erased["id"], "--yes")
        assert refusing.calls == 0
        assert "as the processor does not load" in world.cli("retry", "--all", "--consumer", "app", "--yes")
    settle(world)
    outcomes = [world.outcome(event) for event in (retried, skipped, erased, rest)]
    assert outcomes == ["done", "skipped", "skipped", "done"]


def test_the_consoles_repairs_work_without_a_processor(world, monkeypatch):
    app, _ = world.consumer(), world.consumer("idle")
    retried, skipped = park(world, app, "a"), park(world, app, "b")
    with monkeypatch.context() as patch:
        refuse_invocations(world, patch)
        browser = Browser(world)
        browser.agree(browser.link("/", "/plan/pause?consumer=app"))
        browser.agree(browser.link("/", "/plan/resume"))
        browser.agree(browser.link("/", "/plan/pause?consumer=idle"))
        browser.agree(browser.link(f"/event?id={retried['id']}", "/plan/retry"))
        browser.agree(browser.link(f"/event?id={skipped['id']}", "/plan/skip"))
    settle(world)
    assert (world.outcome(retried), world.outcome(skipped)) == ("done", "skipped")


@pytest.mark.parametrize(
    ("code", "cause"), [("TooManyRequestsException", "throttling"), ("KMSDisabledException", "cannot start")]
)
@pytest.mark.parametrize("command", [("retire", "app"), ("pause", "never-recorded")])
def test_a_command_that_needs_the_processor_says_so(world, monkeypatch, code, cause, command):
    app = world.consumer()
    app.always = GiveUp("no")
    world.deliver(world.event())
    refuse_invocations(world, monkeypatch, code)
    output = world.cli(*command, "--yes", code=1)
    assert "The processor is needed" in output and cause in output


def test_any_function_that_is_throttled_is_named():
    with pytest.raises(InboxError, match="throttling the reconciler"):
        Stack("inbox", {}, {"lambda": Refusing("TooManyRequestsException")}).invoke("Reconciler", {})


def test_an_event_that_was_listed_before_kept_ones_became_new_again_does_not_overtake_them(world):
    world.broken = dict(BROKEN)
    world.deliver(kept := world.event())
    world.broken, app = {}, world.consumer(late="deliver")

    def another_pass_offers_them_again():
        unloaded.offer_again(world.inbox, world.lane("*"))

    def reads_lanes(call):
        return (
            call.operation == "Query"
            and ":last" in call.params["ExpressionAttributeValues"]
            and "IndexName" not in call.params
        )

    world.before(reads_lanes, another_pass_offers_them_again)
    world.deliver(newer := world.event())
    settle(world)
    assert (app.done, world.unfinished()) == (ids(kept, newer), [])


def test_a_mirror_reads_again_for_an_event_that_comes_while_kept_ones_are_offered_again(world):
    world.connect()
    world.broken = dict(BROKEN)
    world.consumer("other")
    world.deliver(world.event())
    world.consumers["mirror"], versions = Mirror("mirror", "card"), []

    @world.consumers["mirror"].sync
    def sync(_, card):
        versions.append(card["version"])
        if len(versions) == 1:
            world.post(world.event(gap=0.05))

    world.deliver(world.event(gap=200))
    settle(world)
    assert versions == [2, 3]
