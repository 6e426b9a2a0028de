"""A stack of each released version, with work in every state, is upgraded to this version.

This test stays for good, so of this version it uses only what users have: the commands, deliveries and consumers.
"""

import json
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

import pytest

from sursa_inbox_tools.simulator import Response, Sursa, serve
from tests.acceptance.harness import released
from tests.acceptance.harness.ministack import MiniStack, Stack
from tests.acceptance.harness.processes import environment, eventually, run
from tests.acceptance.harness.project import Project

CONSUMERS = ("steady", "fragile", "paused")
DONE = [f"done-{number}" for number in range(4)]
CARDS = [*DONE, "retrying", "parked", "large", "held"]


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
    stack.invoke("Sweeper", {"job_seconds": 0})  # it then starts the first object only
    project.wait_for_runs(1, replayed=True)
    eventually(stack.queues_are_empty, "the processor to finish")


@contextmanager
def in_a_long_call(stack: Stack, old_code: released.OldCode, secret: str) -> Iterator[None]:
    """0.2.0's processor makes one call throughout the block. Then a newer event comes for the same lane."""
    calls, linger = stack.project.scratch / "lingering", stack.project.scratch / "linger"
    sender = Sursa()  # so that the other's events are all cards
    sender.register(stack.webhook_url, secret=secret)
    linger.touch()
    stack.cli("pause", "lingering", "--yes")
    sender.emit("question.unanswered", "q1")
    sender.deliver()
    eventually(stack.queues_are_empty, "the event to reach its lane")
    with old_code.serving("lingering") as processor:
        eventually(calls.exists, f"the call to begin (see {old_code.log})")
        yield
        sender.emit("question.answered", "q1")
        sender.deliver()
        eventually(lambda: "still at work" in stack.logs("Processor"), "the new code to meet the old call")
        linger.unlink()
        assert processor.wait(60) == 0, old_code.log.read_text()
    # This does at once what the sweeper's reminder would do a minute later.
    sender.emit("question.updated", "q1")
    sender.deliver()


@dataclass
class Upgraded:
    old_code: released.OldCode
    stack: Stack
    sursa: Sursa
    url_before: str
    runs_before: list[dict]
    runs_before_repairs: list[dict]
    replayed: list[str]
    late: str


def upgrade(version: str, ministack: MiniStack, home: Path, api_url: str, sursa: Sursa) -> Upgraded:
    name, has_long_calls = f"from-{version.replace('.', '-')}", version != "0.1.0"
    old = Project(home / name, home, released.install(version, home))
    new = Project(old.directory, home)
    run([old.command, "init", old.directory], cwd=home, env=environment(home))
    old.add_consumers(Path(__file__).with_name("upgrade_consumers"))
    if has_long_calls:
        old.add_consumers(Path(__file__).with_name("upgrade_consumers_0_2"))
    old.sam("build")
    stack = ministack.deploy(old, name, SursaApiUrl=api_url)
    old_code = released.OldCode(stack)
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
    [endpoint] = sursa.endpoints.values()

    with in_a_long_call(stack, old_code, endpoint.secret) if has_long_calls else nullcontext():
        runs_before = old.runs()
        stack = ministack.deploy(new, name, SursaApiUrl=api_url)

    (home / "outage").unlink()
    for id in replayed:
        sursa.redeliver(endpoint, id)
    deliver(sursa, "retrying", "parked", "large")

    def has_run(count: int, **fields: object) -> bool:
        stack.sweep()
        return len(new.runs(**fields)) >= count

    eventually(lambda: has_run(len(replayed), replayed=True), "the job to end", every=1)
    retried = {"consumer": "fragile", "object": "retrying", "failed": False}
    if (
        len(new.runs(**retried | {"failed": True})) > 3
    ):  # on a slow machine. The next backoff is over 4 minutes.
        stack.cli("retry", ids_on(sursa, "retrying")[0], "--consumer", "fragile", "--yes")
    eventually(lambda: has_run(3, **retried), "the retry", seconds=120, every=1)
    runs_before_repairs = new.runs()

    stack.cli("reconcile")
    stack.cli("resume", "paused", "--yes")
    stack.cli("retry", ids_on(sursa, "parked")[0], "--consumer", "fragile", "--yes")
    late = sursa.emit("card.updated", DONE[0], created_at=datetime.now(UTC) - timedelta(minutes=14))
    deliver(sursa, *DONE, "held")
    everything = len(sursa.events) * len(CONSUMERS) - 1  # `fragile` skips the late one
    eventually(lambda: has_run(everything, failed=False, replayed=False), "every event", every=1)
    # The queues need not empty. A batch that meets the new function with the old layer fails, and stays hidden.
    eventually(lambda: not listed(stack, "lanes"), "the processor to finish")
    return Upgraded(
        old_code, stack, sursa, url_before, runs_before, runs_before_repairs, replayed, late["id"]
    )


@pytest.fixture(scope="module")
def upgrades(tmp_path_factory: pytest.TempPathFactory) -> Iterator[dict[str, Future]]:
    """They mostly wait, so they run side by side. Each has its own MiniStack, which a deploy blocks."""
    with ExitStack() as servers, ThreadPoolExecutor() as pool:
        started = {}
        for version in released.COMMITS:
            home, api_url = tmp_path_factory.mktemp("upgrade"), servers.enter_context(serve(sursa := Sursa()))
            ministack = servers.enter_context(MiniStack.start(tmp_path_factory.mktemp("ministack")))
            started[version] = pool.submit(upgrade, version, ministack, home, api_url, sursa)
        yield started


@pytest.fixture(params=released.COMMITS)
def upgraded(upgrades: dict[str, Future], request: pytest.FixtureRequest) -> Upgraded:
    return upgrades[request.param].result()


def test_the_new_code_takes_over_at_the_same_address(upgraded: Upgraded) -> None:
    before = {run["inbox"] for run in upgraded.runs_before}
    # The old code may try the failing event again while the deploy begins.
    after = {
        run["inbox"]
        for run in upgraded.stack.project.runs()[len(upgraded.runs_before) :]
        if not run["failed"]
    }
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


def test_0_2_0_refuses_a_lane_that_the_new_code_has_written(upgrades: dict[str, Future]) -> None:
    old_code = upgrades["0.2.0"].result().old_code

    assert "A newer sursa-inbox wrote" in old_code.read_lane("object#card:parked", "fragile").stderr
    assert old_code.read_lane("object#card:none", "fragile").returncode == 0


def test_a_call_of_0_2_0_that_outlasts_the_deploy_counts_and_newer_events_follow_it(
    upgrades: dict[str, Future],
) -> None:
    stack = upgrades["0.2.0"].result().stack
    calls = stack.project.scratch / "lingering"
    eventually(lambda: calls.read_text().count("ended") >= 3, "the newer events")

    events = sorted(listed(stack, "events", "--type", "question.*"), key=lambda event: event["received_at"])
    assert calls.read_text().splitlines() == [
        f"{step} {event['id']} 1" for event in events for step in ("began", "ended")
    ]


def test_the_project_is_as_this_version_would_have_written_it(upgraded: Upgraded) -> None:
    project = upgraded.stack.project
    fresh = project.scratch / "fresh"
    run([project.command, "init", fresh], cwd=project.scratch, env=environment(project.scratch))

    manifest = ".sursa-inbox/manifest.json"
    for name in (manifest, "template.yaml", *json.loads((fresh / manifest).read_text())["files"]):
        assert (project.directory / name).read_bytes() == (fresh / name).read_bytes(), name
    tests = run(
        [project.command.with_name("pytest")], cwd=project.directory, env=environment(project.scratch)
    )
    assert "2 passed" in tests.stdout
