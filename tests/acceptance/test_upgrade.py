"""A stack of the released 0.1.0, with work in every state, is upgraded to this version.

This test stays for good, so it uses only what users have: the commands, deliveries and consumers.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

import pytest

from sursa_inbox_tools.simulator import Response, Sursa, serve
from tests.acceptance.harness.ministack import MiniStack, Stack
from tests.acceptance.harness.processes import ROOT, environment, eventually, run, tool, unavailable
from tests.acceptance.harness.project import Project

RELEASED = "14737ca"
CONSUMERS = ("steady", "fragile", "paused")
DONE = [f"done-{number}" for number in range(4)]
CARDS = [*DONE, "retrying", "parked", "large", "held"]


def install_released(home: Path) -> Path:
    """The command of 0.1.0, with the dependencies that it locked."""
    source, env = home / "released", environment(home)
    source.mkdir()
    archive = run(["git", "archive", "-o", home / "released.tar", RELEASED], cwd=ROOT, env=env, check=False)
    if archive.returncode != 0:
        unavailable(f"Commit {RELEASED} is not in this clone. Run `git fetch --unshallow`. {archive.stderr}")
    run(["tar", "-xf", home / "released.tar"], cwd=source, env=env)
    sync = [tool("uv/bin/uv"), "sync", "--frozen", "--no-dev", "--no-editable", "--python", sys.executable]
    run(sync, cwd=source, env=env | {"UV_PROJECT_ENVIRONMENT": str(source / ".venv")})
    return source / ".venv/bin/sursa-inbox"


def listed(stack: Stack, *arguments: str) -> list[dict]:
    return [json.loads(line) for line in stack.cli(*arguments, "--json").stdout.splitlines()]


def ids_in_state(stack: Stack, state: str) -> set[str]:
    return {event["id"] for event in listed(stack, "events", "--state", state)}


def ids_on(sursa: Sursa, card: str) -> list[str]:
    return [event["id"] for event in sursa.events if event["object"]["id"] == card]


def deliver(sursa: Sursa, *cards: str) -> None:
    for card in cards:
        sursa.emit("card.updated", card, text=sursa.rng.randbytes(250_000 if card == "large" else 8).hex())
    sursa.deliver()


def leave_a_feed_half_read(stack: Stack, sursa: Sursa) -> None:
    start = datetime.now(UTC) - timedelta(hours=1)
    for second in range(4):
        sursa.emit("card.updated", "held", created_at=start + timedelta(seconds=second), deliver=False)
    sursa.feed_order, sursa.page_size = "newest", 2
    sursa.fail("/v1/webhook-events", Response(403), after=1)
    assert stack.cli("reconcile", "--since", "2h", check=False).returncode != 0
    sursa.page_size = 100


def leave_work_in_every_state(stack: Stack, sursa: Sursa) -> None:
    project = stack.project
    leave_a_feed_half_read(stack, sursa)
    deliver(sursa, *DONE)
    project.wait_for_runs(len(DONE) * len(CONSUMERS))

    stack.cli("pause", "paused", "--yes")
    (project.scratch / "outage").touch()
    deliver(sursa, "retrying", "retrying", "parked", "parked", "large", "large")
    project.wait_for_runs(len(DONE) + 6, consumer="steady")
    project.wait_for_runs(2, consumer="fragile", object="large")
    eventually(lambda: ids_in_state(stack, "parked") == {ids_on(sursa, "parked")[0]}, "an event to park")
    assert ids_in_state(stack, "retrying") == {ids_on(sursa, "retrying")[0]}
    assert ids_in_state(stack, "held") == set(ids_on(sursa, "held")[2:])

    stack.cli("replay", "--consumer", "steady", "--rate", "1", "--detach", "--yes")
    stack.invoke("Sweeper", {"job_seconds": 0})  # 0.1.0 then starts the first object only
    project.wait_for_runs(1, replayed=True)
    eventually(stack.queues_are_empty, "the processor to finish")


@dataclass
class Upgraded:
    stack: Stack
    sursa: Sursa
    url_before: str
    runs_before: list[dict]
    runs_before_repairs: list[dict]
    replayed: list[str]
    late: str


@pytest.fixture(scope="module")
def upgraded(ministack: MiniStack, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Upgraded]:
    home = tmp_path_factory.mktemp("upgrade")
    old = Project(home / "upgraded", home, install_released(home))
    new = Project(old.directory, home)
    run([old.command, "init", old.directory], cwd=home, env=environment(home))
    old.add_consumers(Path(__file__).with_name("upgrade_consumers"))
    old.sam("build")
    sursa = Sursa()
    with serve(sursa) as api_url:
        stack = ministack.deploy(old, "upgraded", SursaApiUrl=api_url)
        stack.stop_schedules()  # or the job could end before the upgrade
        url_before = stack.webhook_url
        scope = ("--events", "card.*", "--collection", "support")
        keys = {
            "SURSA_ADMIN_KEY": sursa.admin_key,
            "SURSA_READER_KEY": sursa.issue_key(collections=["support"]),
        }
        stack.cli("connect", *scope, "--url", url_before, "--yes", **keys)

        # The build comes before the events, so that a retry's backoff does not grow while it runs.
        new.cli("init", ".", "--upgrade", "--yes")
        new.sam("build")
        leave_work_in_every_state(stack, sursa)
        replayed = [id for card in CARDS if card != "held" for id in ids_on(sursa, card)]
        runs_before = old.runs()

        stack = ministack.deploy(new, "upgraded", SursaApiUrl=api_url)

        (home / "outage").unlink()
        [endpoint] = sursa.endpoints.values()
        for id in replayed:
            sursa.redeliver(endpoint, id)
        deliver(sursa, "retrying", "parked", "large")

        def has_run(count: int, **fields: object) -> bool:
            stack.sweep()
            return len(new.runs(**fields)) >= count

        eventually(lambda: has_run(len(replayed), replayed=True), "the job to end", every=1)
        retried = {"consumer": "fragile", "object": "retrying", "failed": False}
        eventually(lambda: has_run(3, **retried), "the retry", seconds=120, every=1)
        runs_before_repairs = new.runs()

        stack.cli("reconcile")
        stack.cli("resume", "paused", "--yes")
        stack.cli("retry", ids_on(sursa, "parked")[0], "--consumer", "fragile", "--yes")
        late = sursa.emit("card.updated", DONE[0], created_at=datetime.now(UTC) - timedelta(minutes=14))
        deliver(sursa, *DONE, "held")
        everything = len(sursa.events) * len(CONSUMERS) - 1  # `fragile` skips the late one
        eventually(lambda: has_run(everything, failed=False, replayed=False), "every event", every=1)
        eventually(stack.queues_are_empty, "the processor to finish")
        yield Upgraded(stack, sursa, url_before, runs_before, runs_before_repairs, replayed, late["id"])


def test_the_new_code_takes_over_at_the_same_address(upgraded: Upgraded) -> None:
    before = {run["inbox"] for run in upgraded.runs_before}
    after = {run["inbox"] for run in upgraded.stack.project.runs()[len(upgraded.runs_before) :]}
    [endpoint] = upgraded.sursa.endpoints.values()

    assert len(before) == len(after) == 1 and before != after
    assert upgraded.stack.webhook_url == upgraded.url_before
    assert {answer for delivery in endpoint.deliveries for answer in delivery.answers} == {204}


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_no_event_is_lost_repeated_or_reordered(upgraded: Upgraded, consumer: str) -> None:
    skipped = upgraded.late if consumer == "fragile" else None

    for card in CARDS:
        runs = upgraded.stack.project.runs(consumer=consumer, object=card, failed=False, replayed=False)
        assert [run["id"] for run in runs] == [id for id in ids_on(upgraded.sursa, card) if id != skipped], (
            card
        )


def test_every_body_is_whole(upgraded: Upgraded) -> None:
    texts = {event["id"]: event["data"]["card"].get("text", "") for event in upgraded.sursa.events}

    handled = {(run["id"], run["text"]) for run in upgraded.stack.project.runs()}
    assert handled == {(id, sha256(text.encode()).hexdigest()) for id, text in texts.items()}


def test_paused_parked_and_held_events_wait_until_they_are_released(upgraded: Upgraded) -> None:
    runs = upgraded.runs_before_repairs

    assert {run["object"] for run in runs if run["consumer"] == "paused"} == set(DONE)
    assert [run["failed"] for run in runs if (run["consumer"], run["object"]) == ("fragile", "parked")] == [
        True
    ]
    assert [run for run in runs if run["object"] == "held"] == []


def test_a_retry_keeps_its_count_and_its_idempotency_key(upgraded: Upgraded) -> None:
    runs = upgraded.stack.project.runs(consumer="fragile", id=ids_on(upgraded.sursa, "retrying")[0])

    assert len(runs) > 1
    assert [run["attempt"] for run in runs] == list(range(1, len(runs) + 1))
    assert len({run["key"] for run in runs}) == 1


def test_a_running_job_goes_on_where_it_was(upgraded: Upgraded) -> None:
    runs = upgraded.stack.project.runs(replayed=True)

    assert 0 < sum(run["replayed"] for run in upgraded.runs_before) < len(upgraded.replayed)
    assert Counter(run["id"] for run in runs) == Counter(upgraded.replayed)
    for card in CARDS:
        in_order = [id for id in ids_on(upgraded.sursa, card) if id in upgraded.replayed]
        assert [run["id"] for run in runs if run["object"] == card] == in_order


def test_the_new_command_lists_every_event_and_nothing_is_left_stuck(upgraded: Upgraded) -> None:
    assert {event["id"] for event in listed(upgraded.stack, "events", "--type", "card.*")} == {
        e["id"] for e in upgraded.sursa.events
    }
    eventually(lambda: not listed(upgraded.stack, "lanes"), "every lane to clear")
