import json
from datetime import timedelta

import pytest

from sursa_inbox import wiring
from sursa_inbox.errors import AssumptionError, SursaRefused, SursaUnavailable
from sursa_inbox.processing import listing
from sursa_inbox_tools.simulator import Response
from tests.support.crashes import at_every_call
from tests.support.world import ids

FEED = "/v1/webhook-events"


@pytest.fixture
def app(world):
    world.connect()
    return world.consumer()


def progress(world):
    return world.inbox.setup.progress.read()


def hold_the_newest(world, number):
    """The feed lists the newest first, and fails after a page of that many."""
    world.sursa.feed_order, world.sursa.page_size = "newest", number
    world.sursa.fail(FEED, Response(500), after=1, times=4)
    with pytest.raises(SursaUnavailable):
        world.reconcile()
    assert sum(item.get("state") == "held" for item in world.items()) == number


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_missed_events_are_recovered_in_order_and_a_second_run_writes_no_event(world, app, order):
    world.sursa.feed_order, world.sursa.page_size = order, 3
    events = [world.event(gap=n % 2) for n in range(8)]
    world.deliver(events[0])
    assert world.reconcile()["window"]["counts"] == {"seen": 8, "known": 1, "recovered": 7}
    assert (app.done, app.calls[-1][1].source) == (ids(*events), "feed")
    assert progress(world).checkpoint == world.time.now() - timedelta(minutes=15)

    world.calls.clear()
    assert world.reconcile(1)["window"]["counts"] == {"seen": 8, "known": 8}
    assert [call for call in world.calls if call.writes("event#")] == []


def test_the_last_15_minutes_and_the_time_before_set_up_are_left_alone(world):
    before = world.event(listed=False)
    world.time.advance(1)
    world.connect()
    app, recent = world.consumer(), world.event()
    world.reconcile(14)
    assert app.done == []
    world.reconcile(2)
    assert app.done == ids(recent)
    assert "0 recovered, 0 out of scope, 1 withheld" in world.cli("reconcile", "--since", "1 Day")
    assert "1 recovered" in world.cli("reconcile", "--since", "1 Day", "--trust-scope")
    assert wiring.ledger(world.inbox).possible_losses(progress(world)) == []
    assert world.row(before).source == "feed"


def test_a_newest_first_read_that_fails_half_way_does_not_let_the_newer_event_run_first(world, app):
    e1, e2 = world.event(), world.event()
    hold_the_newest(world, 1)
    world.wait(minutes=10)
    assert (world.row(e2).state, app.done) == ("held", [])
    world.sursa.requests.clear()
    world.reconcile()
    assert app.done == ids(e1, e2)
    assert "cursor=" in next(target for _, target in world.sursa.requests if FEED in target)


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        (Response(429), SursaUnavailable, "429"),
        (Response(500), SursaUnavailable, "500"),
        (Response(200, body=b"<html>"), AssumptionError, '"Lists": it is not JSON'),
        (Response(200, body=json.dumps({"data": [{}] * 200}).encode()), AssumptionError, "next_cursor"),
        (Response(302, {"location": "https://elsewhere.example"}), SursaRefused, "not followed"),
    ],
)
def test_a_bad_page_leaves_the_checkpoint_and_is_no_success(world, app, capsys, answer, error, message):
    world.event()
    checkpoint = progress(world).checkpoint
    world.sursa.fail(FEED, answer, times=9)
    with pytest.raises(error, match=message):
        world.reconcile()
    assert (progress(world).checkpoint, progress(world).lease_owner) == (checkpoint, None)
    assert message in progress(world).problem
    assert "Reconciled" not in capsys.readouterr().out


@pytest.mark.parametrize(("wait", "recovered_at_once"), [(20, True), (3600, False)])
def test_retry_after_is_honoured(world, app, wait, recovered_at_once):
    event = world.event()
    world.time.advance(minutes=16)
    start = world.time.now()
    world.sursa.fail(FEED, Response(429, {"Retry-After": str(wait)}))
    if not recovered_at_once:
        with pytest.raises(SursaUnavailable):
            world.reconcile(0)
        assert world.reconcile(59)["status"] == "busy"
    world.reconcile(0 if recovered_at_once else 1)
    assert (app.done, (world.time.now() - start).total_seconds()) == (ids(event), wait)


@pytest.mark.in_memory
def test_500_events_of_one_second_across_pages_are_all_recovered_once(world):
    world.connect()
    world.sursa.tie_order, world.sursa.feed_order = "shuffled", "newest"
    events = [world.event(object_id=f"c{n % 7}", gap=0) for n in range(500)]
    world.time.advance(minutes=16)
    assert world.invoke("Reconciler", {})["window"]["counts"] == {"seen": 500, "recovered": 500}
    assert sorted((row.id, row.state) for row in world.rows()) == sorted(
        (each, "new") for each in ids(*events)
    )


def test_a_held_event_runs_when_it_is_delivered_though_the_feed_keeps_failing(world, app):
    world.sursa.page_size = 1
    e1, _ = world.event(), world.event()
    world.sursa.fail(FEED, Response(500), after=1, times=99)
    with pytest.raises(SursaUnavailable):
        world.reconcile()
    world.deliver(e1)
    assert app.done == ids(e1)


def test_an_expired_cursor_starts_the_window_again(world, app):
    world.sursa.page_size = 1
    events = [world.event(), world.event()]
    world.sursa.fail("cursor=", Response(400))
    with pytest.raises(SursaRefused):
        world.reconcile()
    assert progress(world).window.cursor is None
    world.reconcile()
    assert app.done == ids(*events)


@at_every_call("Reconciler", only=lambda call: call.writes(""))
def test_a_run_that_dies_is_finished_by_the_next(world, crash):
    world.connect()
    world.sursa.feed_order, world.sursa.page_size = "newest", 2
    app, events = world.consumer(), [world.event() for _ in range(3)]
    crash.arm()
    world.reconcile()
    world.wait(minutes=2)
    world.reconcile()
    assert (app.done, world.unfinished()) == (ids(*events), [])


def test_one_run_goes_at_a_time(world, app):
    event, second = world.event(), []
    world.before(lambda call: call.writes("event#"), lambda: second.append(world.invoke("Reconciler", {})))
    world.reconcile()
    assert (second[0]["status"], app.done) == ("busy", ids(event))


def test_a_run_that_lost_its_lease_moves_nothing(world, app):
    world.sursa.page_size = 1
    events = [world.event(), world.event()]
    world.before(lambda call: call.writes("event#"), lambda: world.reconcile(4))
    assert world.reconcile()["status"] == "busy"
    assert (app.done, progress(world).window) == (ids(*events), None)


@pytest.mark.in_memory
def test_the_sweeper_releases_what_the_index_had_not_listed_yet(world, app):
    event = world.event()
    world.aws.index_lag = lambda: 30
    world.reconcile()
    assert app.done == []
    world.wait(minutes=1)
    assert app.done == ids(event)


def test_batch_calls_that_succeed_in_part_are_finished(world, app):
    known, missing = world.event(object_id="a"), world.event(object_id="b")
    world.deliver(known)

    def unprocessed():
        call = world.calls[-1]
        call.reply["Responses"] = {}
        [request] = call.params["RequestItems"].values()
        call.reply["UnprocessedKeys"] = {world.resources.table: request}

    def refused():
        world.take_notices()
        world.calls[-1].reply["Failed"] = [{"Id": "0"}]

    world.after(lambda call: call.operation == "BatchGetItem", unprocessed)
    world.after(lambda call: call.operation == "SendMessageBatch", refused)
    world.calls.clear()
    world.reconcile()
    assert app.done == ids(known, missing)
    assert sum(call.operation == "PutItem" and call.writes("event#") for call in world.calls) == 1


def test_deliveries_after_a_pause_beyond_the_retention_period_run_only_to_correct_a_tie(world, app):
    world.sursa.tie_order = "reversed"
    e0, e1, e2 = world.event(), world.event(data={}), world.event(gap=0, data={})  # no versions
    world.reconcile()
    world.time.advance(days=91)
    for row in world.rows():
        world.inbox.table.delete(row.key)
    for event in (e0, e1, e2):
        world.deliver(event)
    assert app.done == ids(e0, e2, e1, e2)


def test_a_checkpoint_older_than_the_feed_is_reported_as_a_gap(world, app):
    world.event()
    world.time.advance(days=20)
    kept = world.event()
    world.time.advance(days=20, seconds=-2)
    assert "Gap: events from 2026-12-31T10:00:00Z to 2027-01-10T10:00:00Z" in world.cli("reconcile")
    world.process()
    assert (app.done, len(world.logged("feed_gap"))) == (ids(kept), 1)
    assert "Gap" not in world.cli("reconcile")


def test_without_an_admin_key_it_says_so_and_the_operators_own_key_works(world, app):
    event = world.event()
    world.inbox.admin_key.write(" ")
    assert "no admin key" in world.reconcile()["reason"]
    assert "Recovery is off" in world.cli("reconcile", code=1)
    assert world.sursa.requests == []
    output = world.cli("reconcile", env={"SURSA_ADMIN_KEY": f'"{world.sursa.admin_key}"\n'})
    world.process()
    assert (output.splitlines()[-1], app.done) == (
        "1 seen, 0 known, 1 recovered, 0 out of scope, 0 withheld.",
        ids(event),
    )
    assert "{" not in output


def test_a_dry_run_writes_nothing_and_a_long_run_comes_in_slices(world, app):
    world.sursa.page_size = 2
    events = [world.event() for _ in range(5)]
    world.time.advance(minutes=20)
    before = world.items()
    for arguments in (["--dry-run"], []):
        for _ in range(3):
            world.before(lambda call: call.operation == "BatchGetItem", lambda: world.time.advance(6), skip=_)
        assert world.items() == before
        report = json.loads(world.cli("reconcile", "--json", *arguments).splitlines()[-1])
        assert (report["seen"], report["recovered"]) == (5, 5)
    world.process()
    assert app.done == ids(*events)


def test_each_problem_with_the_key_names_its_fix(world, app):
    def message(key):
        output = world.cli("reconcile", env={"SURSA_ADMIN_KEY": key}, code=1)
        assert key not in output
        return output

    assert "wrong or revoked" in message("key_unknown")
    assert "spaces or odd characters" in message("key_one\nkey_two")
    assert "webhooks:manage" in message(world.sursa.issue_key("admin"))
    world.sursa.webhooks_enabled = False
    assert "plan does not include webhooks" in message(world.sursa.admin_key)


def test_an_old_window_is_not_the_end_and_the_endpoint_waits_for_the_newer_events(world, app):
    world.sursa.fail(FEED, Response(500), times=4)
    with pytest.raises(SursaUnavailable):
        world.reconcile()
    e1, e2 = world.event(), world.event()
    world.sursa.redeliver(world.endpoint, e2["id"])
    world.endpoint.status = "paused"
    world.reconcile(4 * 24 * 60)
    world.sursa.deliver()
    world.process()
    assert (app.done, world.endpoint.status) == (ids(e1, e2), "active")


def test_a_sync_does_not_make_a_held_event_run(world, app):
    world.mirror()
    events = [world.event(), world.event()]
    hold_the_newest(world, 1)
    world.cli("sync", "mirror", "--yes")
    world.process()
    world.reconcile()
    assert app.done == ids(*events)


def test_a_sync_that_waits_behind_many_held_events_is_not_lost(world, app, monkeypatch):
    monkeypatch.setattr(listing, "PORTION", 2)
    calls = world.mirror()
    events = [world.event() for _ in range(5)]
    world.cli("sync", "mirror", "--yes", "--detach")
    world.sweep()
    world.cli("pause", "mirror", "--yes")
    world.process()
    hold_the_newest(world, 4)
    world.cli("resume", "mirror", "--yes")
    world.process()
    assert (len(calls), app.done) == (1, [])
    world.reconcile()
    assert (app.done, world.unfinished()) == (ids(*events), [])


def test_a_delivery_during_an_object_pass_does_not_overtake_the_held_events_that_it_passed(
    world, app, monkeypatch
):
    monkeypatch.setattr(listing, "PORTION", 2)
    events = [world.event() for _ in range(5)]
    hold_the_newest(world, 4)
    app.on(events[0], lambda: world.post(world.event()))
    world.deliver(events[0])
    world.process()
    assert app.done == ids(*events, world.sursa.events[-1])
