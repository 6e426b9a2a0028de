"""A job lasts until its work has run, wherever it was started."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from sursa_inbox import GiveUp, Mirror, RetryLater, clock
from sursa_inbox.consumers.calls import Failed
from sursa_inbox_tools.cli import options
from tests.integration.test_states import lines
from tests.support.console import Browser

pytestmark = pytest.mark.in_memory


def history(world, objects, each=1, **options):
    app = world.consumer(**options)
    world.deliver(*(world.event(object_id=f"c{n}", gap=0) for n in range(objects) for _ in range(each)))
    world.run_for(3 * objects * each if options else 1)
    assert len(app.done) == objects * each
    app.calls.clear()
    return app


def jobs(world):
    return json.loads(world.cli("status", "--json").splitlines()[-1])["jobs"]


def work(world, seconds):
    for _ in range(seconds):
        world.sweep()
        world.run_for(1)


def test_a_replay_under_a_rate_lasts_and_its_rest_can_be_cancelled(world):
    app = history(world, 28, rate="30/min")
    world.cli("replay", "--consumer=app", "--detach", "--yes")
    work(world, 12)
    [job] = jobs(world)
    assert (job["objects"], job["ran"]) == (28, len(app.calls))
    output = world.cli("cancel", job["id"], "--yes")
    work(world, 90)
    assert len(app.calls) < 12 and jobs(world) == []
    assert f"on {28 - len(app.calls)} objects will not" in output


def test_a_replay_for_a_paused_consumer_waits_and_can_be_cancelled_whole(world):
    app = history(world, 5)
    world.cli("pause", "app", "--yes")
    world.cli("replay", "--consumer=app", "--yes")
    world.wait(minutes=10)
    [job] = jobs(world)
    assert "paused" in job["why"]
    assert "0 objects ran, and 5 events on 5 objects will not" in world.cli("cancel", job["id"], "--yes")
    world.cli("resume", "app", "--yes")
    world.wait(minutes=2)
    assert app.calls == []


def test_a_cancel_leaves_no_object_halfway(world):
    app = history(world, 2, each=210)
    world.cli("replay", "--consumer=app", "--detach", "--yes")
    work(world, 2)
    output = world.cli("cancel", jobs(world)[0]["id"], "--yes")
    work(world, 100)
    assert "210 events on 1 object will not" in output
    assert list(Counter(event.object.id for event, _ in app.calls).values()) == [210]


def test_the_console_starts_a_bulk_replay_of_what_was_there_when_it_was_asked(world):
    app, browser = history(world, 3), Browser(world)
    plan = f"/plan/replay-many?consumer=app&type=card.*&rate=20&as_of={world.time.now():%FT%T}"
    assert "Replay 3 events on 3 objects" in browser.text(plan)
    ticket = browser.ticket(plan)
    world.deliver(world.event(object_id="later"))
    assert browser.post(plan, ticket=ticket).status_code == 303
    work(world, 3)
    assert sorted(event.object.id for event, _ in app.calls) == ["c0", "c1", "c2", "later"]


@pytest.mark.parametrize("query", ["rate=fast", "since=then", "handled_since=1h&handled_until=2h"])
def test_a_mistake_in_the_form_of_a_replay_brings_the_form_back(world, query):
    world.consumer()
    assert "Plan the replay" in Browser(world).text(f"/plan/replay-many?consumer=app&{query}", 400)


@pytest.mark.parametrize("changed", ["", "&changed=on"])
def test_the_console_starts_a_sync(world, changed):
    world.connect(admin=True)
    calls, browser = world.mirror(), Browser(world)
    world.deliver(world.event(object_id="c1"))
    world.event(object_id="c1")
    assert "Plan the sync" in browser.text("/job")
    browser.agree(f"/plan/sync?consumer=mirror{changed}")
    work(world, 3)
    assert (len(calls), jobs(world)) == (2, [])
    assert json.loads(world.cli("actions", "--json").splitlines()[-1])["face"] == "console"


def test_a_second_retry_of_all_retries_while_the_first_job_waits_for_a_failure(world):
    app = world.consumer()
    app.always = GiveUp("no")
    world.deliver(a := world.event(object_id="a"), b := world.event(object_id="b"))
    app.on(a, RetryLater(3600))
    world.cli("retry", "--all", "--consumer=app", "--detach", "--yes")
    work(world, 5)
    app.always = None  # the fix is deployed
    output = world.cli("retry", "--all", "--consumer=app", "--detach", "--yes")
    work(world, 70)
    assert sorted(app.done) == sorted([a["id"], b["id"]]), output


def test_a_second_sync_runs_while_one_object_of_the_first_keeps_failing(world):
    world.connect(admin=True)
    world.consumers["mirror"], calls = Mirror("mirror", "card"), []

    @world.consumers["mirror"].sync
    def write(object_id, current):
        if object_id == "bad":
            raise OSError
        calls.append(object_id)

    world.event(object_id="bad"), world.event(object_id="good")
    world.cli("sync", "mirror", "--detach", "--yes")
    work(world, 5)
    assert calls == ["good"]
    output = world.cli("sync", "mirror", "--detach", "--yes")
    work(world, 70)
    assert calls == ["good", "good"], output


def test_a_cancelled_job_accounts_for_each_of_its_objects(world):
    app = history(world, 28, rate="30/min")
    world.cli("replay", "--consumer=app", "--detach", "--yes")
    work(world, 12)
    job = jobs(world)[0]["id"]
    world.cli("cancel", job, "--yes")
    work(world, 90)
    output = world.cli("cancel", job, "--yes")
    assert f"{len(app.calls) - 3} objects ran, 3 begun, {28 - len(app.calls)} stopped" in output


def test_the_record_of_a_cancel_has_what_really_was_stopped(world, monkeypatch):
    app = history(world, 28, rate="30/min")
    world.cli("replay", "--consumer=app", "--detach", "--yes")
    work(world, 2)
    job = jobs(world)[0]["id"]
    with monkeypatch.context() as patch:  # the job goes on while the operator reads the plan
        patch.setattr(options, "agreed", lambda *_, **__: work(world, 20) or True)
        world.cli("cancel", job)
    work(world, 90)
    [record] = [each for each in lines(world, "actions") if each["what"] == "cancel"]
    assert record["counts"]["objects"] == 28 - len(app.calls), record["summary"]


def test_a_job_that_an_older_version_began_ends_with_nothing_waiting(world):
    history(world, 5)
    world.cli("replay", "--consumer=app", "--detach", "--yes")
    job = jobs(world)[0]["id"]
    world.inbox.jobs[job].update(lambda found: replace(found, started=3, objects=0, began_at=None))
    work(world, 10)
    assert jobs(world) == []
    assert "waiting" not in world.cli("cancel", job, "--yes")


@pytest.mark.parametrize("trouble", ["removed", "broken"])
def test_a_job_that_cannot_move_does_not_keep_the_sweeper_polling(world, trouble):
    history(world, 3)
    world.cli("replay", "--consumer=app", "--detach", "--yes")
    del world.consumers["app"]
    if trouble == "broken":
        world.broken = {"consumers.app": Failed("SyntaxError", "")}
    world.cold_start()
    work(world, 5)
    world.wait(hours=24)
    began = clock.now()
    world.invoke("Sweeper", {"job_seconds": 50})
    assert (clock.now() - began).total_seconds() < 5, jobs(world)


def test_cancel_counts_no_parked_object_as_one_that_will_be_finished(world):
    app = history(world, 3)
    app.always = GiveUp("no")
    world.cli("replay", "--consumer=app", "--detach", "--yes")
    work(world, 1)
    world.time.advance(1)
    world.sweep()
    world.process()
    output = world.cli("cancel", jobs(world)[0]["id"], "--dry-run")
    assert {each["state"] for each in lines(world, "lanes")} == {"parked"}
    assert "will be finished" not in output
