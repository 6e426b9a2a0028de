"""`Mirror`, `context.current()` and `sync`."""

from dataclasses import replace
from datetime import timedelta

import pytest

from sursa_inbox.processing import listing
from sursa_inbox_tools.simulator import Response

MINUTE = timedelta(minutes=1)


@pytest.fixture
def calls(world):
    world.connect(collections=("support",), tags=("faq",), thin=True)
    return world.mirror()


def change(world, kind="card.updated", object_id="c1", **fields):
    return world.event(kind, object_id, **{"tags": ["faq"]} | fields)


def failure(world, object_id="c1"):
    [attempts] = world.lane("mirror", object_id).attempts.values()
    return attempts.failures[-1].message


@pytest.mark.parametrize("portion", [2, 90])
def test_a_burst_in_any_order_is_one_call_with_the_current_state(world, calls, monkeypatch, portion):
    monkeypatch.setattr(listing, "PORTION", portion)
    events = [change(world) for _ in range(6)]
    for event in events[:0:-1]:
        world.post(event)
    world.wait(seconds=3)
    world.deliver(events[0], world.event("question.unanswered", "q1"))
    assert (calls, world.unfinished()) == ([("c1", 6), ("c1", 6)], [])


def test_a_change_during_the_call_gets_a_call_of_its_own(world, calls):
    world.before(lambda call: call.writes("lane#"), lambda: world.post(change(world, gap=0)), skip=1)
    world.deliver(change(world))
    world.process()
    assert calls == [("c1", 1), ("c1", 2)]


def test_a_card_that_is_deleted_is_gone_at_once(world, calls):
    world.deliver(change(world))
    world.deliver(change(world, "card.deleted"))
    assert calls == [("c1", 1), ("c1", None)]


def test_a_wrong_path_is_a_failure_and_never_gone(world, calls):
    world.deliver(change(world))
    world.inbox.setup.connection.update(lambda found: replace(found, paths={"card": "/v1/kards"}))
    world.deliver(change(world, "card.deleted"))
    assert calls == [("c1", 1)]
    assert "No read under /v1/kards has worked" in failure(world)


@pytest.mark.parametrize(
    "answer",
    [Response(404, body=b"<html>"), Response(401), Response(403), Response(200, body=b"[]"), Response(0)],
    ids=str,
)
def test_any_other_answer_is_a_failure(world, calls, answer):
    world.deliver(change(world))
    world.sursa.fail("/v1/cards", answer)
    world.deliver(change(world))
    assert (calls, world.lane("mirror").block.reason) == ([("c1", 1)], "retrying")
    world.wait(seconds=7)
    assert calls == [("c1", 1), ("c1", 2)]


def test_a_429_waits_on_every_object_and_uses_no_attempt(world, calls):
    world.sursa.fail("/v1/cards", Response(429, {"Retry-After": "90"}))
    world.deliver(first := change(world))
    world.deliver(change(world, object_id="c2", gap=0))
    world.wait(seconds=89)
    assert (calls, len(world.sursa.requests)) == ([], 1)
    world.wait(seconds=1)
    assert (len(calls), world.row(first).results["mirror"].attempts) == (2, 1)


def test_without_a_reader_key_the_failure_names_the_fix(world):
    world.connect(reader=False)
    world.mirror()
    world.deliver(change(world))
    assert "set SURSA_READER_KEY" in failure(world)


@pytest.mark.parametrize("object_id", ["..", "a/b?c=d", "crème"])
def test_an_id_stays_one_part_of_the_path(world, calls, object_id):
    world.deliver(change(world, object_id=object_id))
    assert calls == [(object_id, 1)]
    assert world.sursa.requests[0][1].count("/") == 3
    assert ".." not in world.sursa.requests[0][1]


@pytest.mark.parametrize("together", [False, True])
def test_many_deletions_do_not_park_it(world, calls, together):
    world.deliver(change(world))
    for number in range(12):
        events = [change(world, kind, f"n{number}") for kind in ("card.updated", "card.deleted")]
        for delivered in [events] if together else [events[:1], events[1:]]:
            world.deliver(*delivered)
    world.wait(minutes=1)
    assert (len({name for name, current in calls if current is None}), world.unfinished()) == (12, [])


def test_a_consumer_on_a_thin_endpoint_reads_the_current_state(world, calls):
    app, seen = world.consumer(), []
    app.always = lambda: seen.append(app.calls[-1][1].current()["title"])
    event = change(world, title="Old")
    change(world, title="New")
    world.deliver(event)
    assert seen == ["New"]


@pytest.mark.in_memory
def test_sync_brings_in_what_exists_and_rechecks_what_is_known_at_a_bounded_rate(world, calls):
    app = world.consumer()
    world.deliver(change(world, object_id="known"))
    change(world, object_id="known", tags=[])
    change(world, object_id="untagged", tags=[])
    for number in range(20):
        change(world, object_id=f"n{number}")
    assert "Sync 21 cards (1 that Sursa no longer lists)" in world.cli("sync", "Mirror", "--dry-run")
    assert "Give --yes" in world.cli("sync", "mirror", code=1)

    for _ in range(2):
        world.cli("sync", "mirror", "--rate", "0.5", "--yes", "--detach")
    world.run_for(21)
    assert 10 <= len(calls) - 1 <= 12
    world.run_for(25)
    world.reconcile(0)  # which confirms the scope that the known card has left
    world.run_for(60)
    world.wait(minutes=5)
    assert sorted(calls[1:]) == sorted([("known", None)] + [(f"n{n}", 1) for n in range(20)])
    assert (len(app.calls), world.unfinished(), world.inbox.jobs.running()) == (1, [], [])


def test_sync_takes_ids_from_a_file(world, calls, tmp_path):
    for name in "abc":
        change(world, object_id=name)
    (tmp_path / "ids.csv").write_bytes('\ufeffCard_ID\r\n```\r\n"a"\r\n\r\n card:b \r\na,\r\n'.encode())
    world.cli("sync", "mirror", "--ids-from", "ids.csv", input="y\n")
    world.process()
    assert calls == [("a", 1), ("b", 1)]
    (tmp_path / "ids.csv").write_text("a\nb,Refunds\n")
    assert "Line 2" in world.cli("sync", "mirror", "--ids-from", "ids.csv", code=1)
    world.consumer()
    refusal = " ".join(world.cli("sync", "app", code=1).split())
    assert "not a Mirror" in refusal and 'Mirror("NAME", "card"), and sync that' in refusal


def test_a_sync_for_a_mirror_that_is_missing_for_a_while_is_not_lost(world, calls):
    change(world)
    world.cli("sync", "mirror", "--yes")
    mirror = world.consumers.pop("mirror")
    world.process()
    world.consumers["mirror"] = mirror
    world.wait(MINUTE, minutes=1)
    assert calls == [("c1", 1)]
