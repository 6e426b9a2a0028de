"""A step that is stored does not run again in a retry, and its result goes when its run ends."""

import asyncio
import random

import pytest

from sursa_inbox import Consumer, GiveUp, RetryLater
from tests.support.timing import send, shown, skip_to
from tests.support.world import Killed, aws_error

pytestmark = pytest.mark.in_memory


class Pipeline:
    """Its first step is paid for. `errors` are raised after it, one in each attempt."""

    def __init__(self, world, *errors, result="<the result>", **options):
        self.world, self.errors, self.result, self.paid, self.got = world, list(errors), result, 0, []
        self.consumer = world.consumers["app"] = Consumer("app", late="deliver", **options)
        self.consumer.on("card.*")(self.handle)

    def handle(self, event, context):
        self.got.append(context.step("translate", self.translate))
        context.step("notify", self.notify)

    def translate(self):
        self.paid += 1
        return self.result

    def notify(self):
        error = self.errors.pop(0) if self.errors else None
        if error == "hang":
            self.world.time.advance(1000)
        elif error:
            raise error


def stored_steps(world):
    return [item for item in world.items() if item["sk"].startswith("step#")]


@pytest.mark.parametrize("options", [{}, {"rate": "5/s"}])
@pytest.mark.parametrize("error", [ValueError(), RetryLater(30), Killed(), "hang"])
def test_a_result_outlives_whatever_ends_an_attempt(world, error, options):
    pipeline = Pipeline(world, error, error, result=("a", {1: "é\ud800"}), **options)
    event = send(world, "card.published", then=2000)
    assert (pipeline.paid, pipeline.got) == (1, [["a", {"1": "é\ud800"}]] * 3)
    assert (shown(world, event)["consumers"]["app"]["steps"], stored_steps(world)) == (
        ["translate", "notify"],
        [],
    )


def test_a_result_outlives_a_deploy_and_a_replay_starts_afresh(world, capsys):
    Pipeline(world, GiveUp("down"))
    event = send(world, "card.published")
    assert "Finished steps: translate\n" in world.cli("show", event["id"])
    pipeline = Pipeline(world, timeout=30)
    for command, paid in (("retry", 0), ("replay", 1)):
        world.cli(command, event["id"], "--consumer", "app", "--yes")
        world.run_for(130)
        assert (pipeline.paid, pipeline.got[-1]) == (paid, "<the result>")
    assert "<the result>" not in capsys.readouterr().out


@pytest.mark.parametrize("how", ["skip", "erase", "erase --object", "retire"])
def test_results_go_with_an_event_that_never_succeeds(world, how):
    Pipeline(world, GiveUp("down"))
    event = send(world, "card.published", then=200)
    assert len(stored_steps(world)) == 1
    if how == "retire":
        del world.consumers["app"]
    target = {
        "skip": [event["id"], "--consumer", "app"],
        "erase": [event["id"]],
        "retire": ["app"],
    }
    world.cli(*how.split(), *target.get(how, ["card:c1"]), "--yes")
    world.run_for(0 if "erase" in how else 70)
    assert stored_steps(world) == []


def test_a_result_that_is_stored_after_an_erasure_goes_too(world):
    def translate():
        world.as_function(None, lambda: world.cli("erase", "--object", "card:c1", "--yes"))
        return "secret"

    Pipeline(world, GiveUp("down")).translate = translate
    send(world, "card.published", then=70)
    assert (stored_steps(world), world.unfinished()) == ([], [])


def test_a_timer_and_its_event_each_have_their_own(world):
    pipeline = Pipeline(world, GiveUp("down"))
    pipeline.consumer.after("card.published", wait=5)(pipeline.handle)
    event = send(world, "card.published", then=10)
    pipeline.errors.append(ValueError())
    world.cli("retry", event["id"], "--consumer", "app", "--yes")
    world.run_for(100)
    assert (pipeline.paid, stored_steps(world)) == (2, [])
    assert shown(world, event)["timers"][0]["steps"] == ["translate", "notify"]


def stores_a_result(call):
    return call.writes("event#") and "outcome" in repr(call.params)


def test_a_result_goes_when_its_event_succeeds_behind_another_in_a_batch(world):
    older = world.event("card.published")
    Pipeline(world, GiveUp("down"))
    event = send(world, "card.published", then=200)
    world.cli("pause", "app", "--yes")
    world.cli("retry", event["id"], "--consumer", "app", "--yes")
    world.deliver(older)
    world.run_for(70)
    assert stored_steps(world)
    consumer, sizes = Consumer("app", late="deliver"), []
    consumer.batch("card.*", size=10, wait=1)(lambda batch: sizes.append(len(batch)))
    world.consumers["app"] = consumer
    world.cli("resume", "app", "--yes")
    world.run_for(300)
    assert (sizes, stored_steps(world)) == ([2], [])


def test_a_retirement_that_is_cut_short_leaves_no_message_and_holds_nothing_back(world):
    pipeline = Pipeline(world, GiveUp("<the message>"))
    send(world, "card.published", then=200)

    def deploy_and_die():
        world.consumers["app"] = pipeline.consumer
        raise Killed

    del world.consumers["app"]
    world.after(stores_a_result, deploy_and_die)
    world.cli("retire", "app", "--yes")
    world.run_for(600)
    later = send(world, "card.published", then=10)
    assert (world.outcome(later), "<the message>" in repr(world.items())) == ("done", False)


def with_a_timer(pipeline):
    pipeline.consumer.after("question.unanswered", wait=5, unless="question.answered")(pipeline.handle)
    return pipeline


@pytest.mark.parametrize("size", [10, 400_000])
@pytest.mark.parametrize("end", ["retry", "skip", "cancel"])
def test_a_timer_leaves_no_text_that_could_outlive_its_event(world, end, size):
    """The processor dies once the event has the result, and a pause then keeps the others from the lane."""

    def pause_and_die():
        world.as_function(None, lambda: world.cli("pause", "app", "--yes"))
        raise Killed

    with_a_timer(Pipeline(world, GiveUp("<the message>"), result=random.Random(1).randbytes(size).hex()))
    event = send(world, "question.unanswered", "q1", then=2000)
    assert stored_steps(world) and "<the message>" in repr(world.items())
    world.after(stores_a_result, pause_and_die)
    if end == "cancel":
        send(world, "question.answered", "q1")
    else:
        world.cli(end, event["id"], "--consumer", "app", "--yes")
        world.run_for(10)
    assert world.inbox.pauses.all() == {"app"}
    assert [item.get("id") for item in world.items() if "<the message>" in repr(item)] == [event["id"]]
    skip_to(world, days=2)
    assert stored_steps(world) == []


def test_a_timer_that_a_crash_parks_says_so(world):
    pipeline = with_a_timer(Pipeline(world, ValueError(), retry_for=1))
    world.before(lambda call: stores_a_result(call) and len(pipeline.got) > 1, Killed())
    [timer] = shown(world, send(world, "question.unanswered", "q1", then=2000))["timers"]
    assert timer["outcome"] == "parked" and "The processor died" in repr(timer["errors"])


def test_a_timer_keeps_its_results_for_as_long_as_it_is_parked(world):
    pipeline = with_a_timer(Pipeline(world, GiveUp("down")))
    event = send(world, "question.unanswered", "q1", then=2000)
    skip_to(world, days=100)
    world.calls.clear()
    world.run_for(3600)
    assert "step#" not in repr([call.params for call in world.calls])
    world.cli("retry", event["id"], "--consumer", "app", "--yes")
    world.run_for(10)
    assert (pipeline.paid, len(pipeline.got), stored_steps(world)) == (1, 2, [])


def test_a_result_of_a_megabyte_is_kept_whole(world):
    pipeline = Pipeline(world, ValueError(), result=random.Random(1).randbytes(500_000).hex())
    send(world, "card.published", then=20)
    assert (pipeline.paid, pipeline.got[1] == pipeline.result, stored_steps(world)) == (1, True, [])


@pytest.mark.parametrize(
    ("result", "words"),
    [("x" * 1_100_000, "1 MB"), ({1}, "not JSON"), (float("nan"), "not JSON")],
    ids=["large", "set", "nan"],
)
def test_a_result_that_cannot_be_kept_parks_the_event_and_names_the_step(world, result, words):
    Pipeline(world, result=result)
    details = shown(world, send(world, "card.published"))["consumers"]["app"]
    assert details["outcome"] == "parked"
    assert words in details["errors"][0]["message"] and '"translate"' in details["errors"][0]["message"]


def test_a_step_that_could_not_be_stored_fails_its_attempt_and_runs_again(world):
    pipeline = Pipeline(world)
    world.before(lambda call: call.writes("step#"), aws_error())
    event = send(world, "card.published", then=10)
    assert (pipeline.paid, world.outcome(event), stored_steps(world)) == (2, "done", [])


def test_async_steps_are_awaited_in_every_attempt(world):
    ran, got = [], []

    async def fetch(name):
        await asyncio.sleep(0)
        ran.append(name)
        return name

    async def handle(event, context):
        got.append(
            await asyncio.gather(context.step("a", fetch, name="a"), context.step("b", lambda: fetch("b")))
        )
        assert context.attempt > 1

    consumer = world.consumers["app"] = Consumer("app", late="deliver")
    consumer.on("*")(handle)
    send(world, "card.published", then=10)
    assert (ran, got) == (["a", "b"], [["a", "b"]] * 2)


def test_a_step_costs_two_calls_and_a_consumer_without_any_never_looks(world):
    def calls_of(kind):
        world.calls.clear()
        send(world, kind)
        return sum(call.function == "Processor" for call in world.calls)

    Pipeline(world).consumer.on("question.*")(lambda event, context: None)
    failing = world.consumer("plain", "announcement.*")
    send(world, "card.published", then=20)
    assert calls_of("card.published") == calls_of("question.answered") + 4
    failing.always = ValueError()
    calls_of("announcement.published")
    failing.always = None
    world.run_for(10)
    assert (len(failing.done), "step#" in repr([call.params for call in world.calls])) == (1, False)


def test_erase_text_finds_a_step_result(world):
    app = world.consumers["app"] = Consumer("app", late="deliver")

    @app.on("card.*")
    def handle(event, context):
        context.step("look up", lambda: "ana@example.com")
        raise GiveUp("down")

    send(world, "card.published")
    world.cli("erase", "--text", "ana@example.com", "--yes")
    world.run_for(70)
    assert "ana@example.com" not in repr(world.items())
