"""Recovery on the evidence of Sursa's list of deliveries."""

import json
import re
from dataclasses import replace
from datetime import timedelta

import pytest

from sursa_inbox import wiring
from sursa_inbox.errors import AssumptionError, SursaError, SursaUnavailable
from sursa_inbox_tools.simulator import Response
from tests.support.world import ids

pytestmark = pytest.mark.in_memory

FEED = "/v1/webhook-events"
SECRET_TEXT = "Merger plans"
EITHER_WAY = pytest.mark.parametrize("order", ["oldest", "newest"])


@pytest.fixture
def app(world):
    world.connect(collections=("support", "sales"))
    return world.consumer()


def progress(world):
    return world.inbox.setup.progress.read()


def losses(world):
    return wiring.ledger(world.inbox).possible_losses(progress(world))


def last_measured(capsys, name):
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    return [line[name][0] for line in lines if name in line][-1]


def listings(world):
    return sum("/deliveries?" in target for _, target in world.sursa.requests)


def hidden_event(world, object_id="draft"):
    world.sursa.hide_from_role(world.endpoint.role, "card", object_id)
    return world.event(object_id=object_id, title=SECRET_TEXT)


def recheck(world):
    """The window that the daily pass asks for."""
    now = world.time.now()
    reconciler = wiring.reconciler(world.inbox)
    report = reconciler.reconcile(now + timedelta(minutes=10), recheck_from=now - timedelta(days=2))
    world.process()
    return report


def page(items, cursor=None):
    return Response(200, body=json.dumps({"data": items, "next_cursor": cursor}).encode())


# What is handed over


@EITHER_WAY
def test_a_draft_that_is_hidden_by_role_is_withheld_and_rings_no_alarm(world, app, capsys, order):
    world.sursa.delivery_order = order
    draft, card = hidden_event(world), world.event()
    world.reconcile()
    assert (app.done, world.row(draft).state) == (ids(card), "withheld")
    assert SECRET_TEXT not in repr(world.items())
    assert last_measured(capsys, "PossibleLosses") == 0


def test_a_card_that_was_hidden_when_edited_is_withheld_though_it_is_visible_now(world, app):
    draft = hidden_event(world)
    world.sursa.show_to_role(world.endpoint.role, "card", "draft")
    world.reconcile()
    world.cli("reconcile", "--since", "1d")
    recheck(world)
    assert (app.done, world.row(draft).state) == ([], "withheld")


def test_a_data_profile_that_the_reader_key_lacks_still_hides_its_cards(world, app):
    world.endpoint.data_profile = "public"
    world.sursa.hide("public", "card", "c1")
    event = world.event()
    world.reconcile()
    assert (app.done, world.row(event).state) == ([], "withheld")


def test_a_comment_in_a_collection_that_was_removed_is_not_handed_over(world, app):
    world.endpoint.collections = ["support"]
    world.event("comment.created", "m1", collection="sales")
    world.reconcile()
    assert app.done == []


def test_an_event_that_was_missed_after_the_endpoint_was_widened_is_recovered(world, app):
    world.endpoint.collections = ["support", "sales", "finance"]
    event = world.event(collection="finance")
    world.reconcile()
    assert app.done == ids(event)


def test_a_test_event_in_the_feed_runs_nothing(world):
    world.connect(admin=True)
    app, world.sursa.test_events_in_feed = world.consumer(), True
    wiring.access(world.inbox).admin().send_test(world.endpoint.id)
    assert world.reconcile()["window"]["counts"] == {"seen": 1, "known": 1}
    assert app.calls == []


def test_failing_object_reads_do_not_keep_an_event_from_being_recovered(world, app):
    event = world.event("comment.created", "m1")
    world.sursa.fail("/v1/comments", Response(500), times=99)
    world.reconcile()
    assert app.done == ids(event)


def test_an_unlimited_endpoint_needs_no_delivery_for_a_type_that_it_took_at_the_time(world):
    world.connect(admin=True, events=("card.*",))
    app, card, comment = world.consumer(), world.event(listed=False), world.event("comment.created", "m1")
    world.endpoint.events = ["*"]
    world.reconcile(1)
    world.inbox.setup.connection.update(lambda found: replace(found, scope=found.seen.scope))
    world.reconcile()
    assert app.done == ids(card)
    world.cli("reconcile", "--since", "1h")
    world.process()
    assert app.done == ids(card, comment)


def test_the_daily_pass_takes_a_withheld_event_whose_delivery_was_made_later(world, app):
    event = world.event(listed=False)
    world.reconcile(120)
    world.reconcile(120)
    world.sursa.redeliver(world.endpoint, event["id"])
    world.reconcile()
    assert app.done == []
    assert recheck(world).window.start == progress(world).began
    assert app.done == ids(event)


def test_an_endpoint_whose_id_is_not_stored_is_found_by_its_address(world, app):
    world.inbox.setup.connection.update(lambda found: replace(found, endpoint_id=""))
    event = world.event()
    world.reconcile()
    assert app.done == ids(event)


# The look at the endpoint


def test_nothing_is_handed_over_if_the_look_at_the_endpoint_fails(world, app):
    event, checkpoint = world.event(), progress(world).checkpoint
    world.sursa.fail(f"/v1/webhooks/{world.endpoint.id}", Response(503), times=4)
    with pytest.raises(SursaUnavailable):
        world.reconcile()
    assert (world.rows(), progress(world).checkpoint) == ([], checkpoint)
    world.reconcile()
    assert app.done == ids(event)


@pytest.mark.parametrize(("state", "reason"), [("disabled", "is disabled"), ("deleted", "no longer exists")])
def test_recovery_stops_and_the_alarm_rings_when_the_endpoint_is_switched_off(world, capsys, state, reason):
    world.connect(admin=True)
    world.event()
    checkpoint, world.endpoint.status = progress(world).checkpoint, "disabled"
    if state == "deleted":
        del world.sursa.endpoints[world.endpoint.id]
    assert reason in world.reconcile()["reason"]
    assert last_measured(capsys, "EndpointTrouble") == 1
    assert reason in world.cli("reconcile", "--since", "1d", "--trust-scope", code=1)
    assert (world.rows(), progress(world).checkpoint) == ([], checkpoint)


def test_a_paused_endpoint_waits_six_hours_for_a_feed_that_fails(world, app):
    world.endpoint.status = "paused"
    world.sursa.fail(FEED, Response(500), times=99)
    statuses = []
    for minutes in (16, 350, 15):
        with pytest.raises(SursaUnavailable):
            world.reconcile(minutes)
        statuses.append(world.endpoint.status)
    assert statuses == ["paused", "paused", "active"]


# Blind spans


def test_what_was_withheld_while_disabled_rings_until_the_printed_command_brings_it_in(world, app, capsys):
    world.reconcile()
    world.endpoint.status = "disabled"
    lost = world.event()
    world.reconcile(120)
    world.endpoint.status = "active"
    world.reconcile()
    assert (app.done, last_measured(capsys, "PossibleLosses")) == ([], 1)
    world.time.advance(60)
    draft = hidden_event(world)
    world.reconcile()
    [command] = re.findall(r"sursa-inbox (reconcile --since .*)", world.cli("reconcile"))
    world.cli(*command.split(), "--dry-run")
    assert losses(world)
    world.cli(*command.split())
    world.reconcile()
    assert (app.done, world.row(draft).state) == (ids(lost), "withheld")
    assert (losses(world), last_measured(capsys, "PossibleLosses")) == ([], 0)


def test_a_trusting_run_whose_reads_failed_leaves_the_alarm_ringing(world, app):
    world.endpoint.status = "disabled"
    world.event("comment.created", "m1")
    world.reconcile()
    world.endpoint.status = "active"
    world.sursa.fail("/v1/comments", Response(500), times=99)
    world.time.advance(minutes=1)
    world.cli("reconcile")
    world.time.advance(minutes=20)
    with pytest.raises(SursaUnavailable):
        world.invoke("Reconciler", {"request": {"since": "2026-12-01T00:00Z", "trust_scope": True}})
    world.reconcile()
    assert [span.reason for span in losses(world)] == ["disabled"]


def watch_without_reading(world, days):
    for _ in range(days * 12):
        world.sursa.fail(FEED, Response(400))
        with pytest.raises(SursaError):
            world.reconcile(119)


@EITHER_WAY
def test_an_event_older_than_the_list_reaches_is_a_possible_loss(world, app, order):
    world.sursa.delivery_order, world.sursa.deliveries_kept = order, timedelta(days=7)
    lost = world.event()
    watch_without_reading(world, days=5)
    kept, _ = world.event(), hidden_event(world)
    watch_without_reading(world, days=5)
    world.reconcile()
    [span] = losses(world)
    assert (app.done, span.reason, span.end) == (ids(kept), "too_old", world.row(lost).created_at)
    world.cli(*span.command.split()[1:])
    assert (world.row(lost).state, losses(world)) == ("new", [])
    assert SECRET_TEXT not in repr(world.items())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--trust-scope", "needs --since"),
        ("--since 1d --until 1h", "Give both"),
        ("--since 1h --until 1d --trust-scope", "before --since"),
    ],
)
def test_trust_needs_a_span(world, app, arguments, message):
    assert message in world.cli("reconcile", *arguments.split(), code=2)


# Ties


@pytest.mark.parametrize("page_size", [1, 200])
@EITHER_WAY
def test_a_tie_of_exhausted_deliveries_ends_on_the_later_event(world, app, order, page_size):
    world.sursa.feed_order, world.sursa.tie_order, world.sursa.page_size = order, "reversed", page_size
    world.event(object_id="untied")
    _, archived = world.event(), world.event("card.archived", gap=0)
    world.sursa.fail("/redeliver", Response(503), times=4)
    assert world.reconcile()["status"] == "done"
    world.reconcile()
    assert world.sursa.deliver() == 2
    world.process()
    assert (app.done[-1], progress(world).redeliveries) == (archived["id"], ())


# Reading the list


def test_the_list_is_not_read_when_nothing_is_missing(world, app):
    world.deliver(world.event(), world.event())
    world.reconcile()
    assert listings(world) == 0


def history(world, size):
    """Deliveries of events that recovery has no more to do with."""
    for _ in range(size):
        world.event(gap=60)
    world.time.advance(days=3)
    now = world.time.now()
    world.inbox.setup.progress.update(lambda found: replace(found, began=now, checkpoint=now))


@EITHER_WAY
def test_a_scheduled_run_makes_no_more_calls_when_the_history_is_longer(world, app, order):
    world.sursa.delivery_order, world.sursa.page_size = order, 10
    calls = []
    for size in (49, 499):
        history(world, size)
        world.reconcile(24 * 60)  # with the daily pass
        event = world.event()
        world.sursa.requests.clear()
        world.reconcile()
        assert app.done[-1] == event["id"]
        calls.append(len(world.sursa.requests))
    assert calls[0] == calls[1] <= 4


def test_a_first_reading_that_fails_goes_on_from_where_it_was(world, app):
    world.sursa.delivery_order, world.sursa.page_size = "oldest", 10
    history(world, 99)
    event = world.event()
    world.sursa.fail("/deliveries", Response(500), after=8, times=4)
    with pytest.raises(SursaUnavailable):
        world.reconcile()
    world.sursa.requests.clear()
    world.reconcile(0)
    assert (app.done, listings(world)) == (ids(event), 3)


@pytest.mark.parametrize("change", ["refused", "reversed", "pruned"])
def test_a_bookmark_that_no_longer_holds_loses_nothing(world, app, change):
    world.sursa.delivery_order, world.sursa.page_size = "oldest", 10
    history(world, 35)
    world.reconcile(24 * 60)
    assert progress(world).bookmarks
    if change == "refused":
        world.sursa.expire_cursors()
    elif change == "reversed":
        world.sursa.delivery_order = "newest"
    else:
        world.sursa.deliveries_kept = timedelta(days=4)
    event = world.event()
    world.reconcile()
    assert app.done == ids(event)


@pytest.mark.parametrize("path", [FEED, "/deliveries"])
def test_cursors_that_go_round_are_an_error(world, app, path):
    world.event()
    for cursor in ["p1", "p2"] * 5:
        world.sursa.fail(path, page([], cursor))
    with pytest.raises(AssumptionError, match='"Lists": the cursors lead back'):
        world.reconcile()


@pytest.mark.parametrize(("hours", "message"), [([None], "created_at"), ([11, 13, 12], "not sorted")])
def test_a_list_of_another_shape_is_an_error_and_withholds_nothing(world, app, hours, message):
    world.event()
    listed = {"id": 1, "event_id": "evt_other", "status": "succeeded"}
    items = [listed | {"created_at": hour and f"2026-12-31T{hour}:00:00Z"} for hour in hours]
    world.sursa.fail("/deliveries", page(items))
    with pytest.raises(AssumptionError, match=f'"Delivery".*{message}'):
        world.reconcile()
    assert world.rows() == []


@pytest.mark.parametrize("reader", ["none", "forbidden"])
def test_a_trusting_run_that_may_not_read_keeps_the_alarm_and_asks_for_a_reader_key(world, reader):
    world.connect(collections=("support",), reader=reader != "none")
    app = world.consumer()
    world.sursa.id_only_data = True
    world.sursa.fail("/v1/cards", Response(403), times=99)
    world.endpoint.status = "disabled"
    world.reconcile()
    world.event()
    world.reconcile()
    world.endpoint.status = "active"
    world.reconcile()
    [span] = losses(world)
    assert "Store a reader key" in world.cli(*span.command.split()[1:])
    assert (app.done, losses(world)) == ([], [span])


@pytest.mark.parametrize("looks_fail", [True, False])
def test_hours_without_a_look_are_a_blind_span_whether_or_not_looks_failed(world, app, looks_fail):
    world.reconcile()
    world.event(gap=60)
    world.sursa.hide_from_role(world.endpoint.role, "card", "draft")
    world.event(object_id="draft")
    if looks_fail:
        world.sursa.fail("/v1/webhooks/", Response(400))
        with pytest.raises(SursaError):
            world.reconcile()
    world.reconcile(180)
    assert [span.reason for span in losses(world)] == ["unseen"]


@pytest.mark.parametrize("event_type", ["webhook.test", "ping"])
def test_the_test_event_of_another_endpoint_is_not_recovered(world, event_type):
    world.connect(admin=True)
    world.sursa.test_event_type = event_type
    app = world.consumer()
    world.sursa.test_events_in_feed = True
    other = world.sursa.register("https://other.example/x")
    headers = {"Authorization": f"Bearer {world.sursa.admin_key}", "Idempotency-Key": "k"}
    world.sursa.api("POST", f"/v1/webhooks/{other.id}/test", headers, b"{}")
    world.reconcile()
    assert (app.calls, progress(world).finished.counts["out_of_scope"]) == ([], 1)
