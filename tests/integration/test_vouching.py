"""Which time is vouched for, and what an event about the endpoint does to that."""

import json
from datetime import timedelta

import pytest

from sursa_inbox import wiring
from sursa_inbox_tools.simulator import Response
from tests.integration.test_audit import audit
from tests.integration.test_blind_spans import losses, spans
from tests.integration.test_deliveries import EITHER_WAY, hidden_event
from tests.integration.test_replacing import connected
from tests.integration.test_rotating import rotate
from tests.integration.test_template import emitted, ringing
from tests.support.world import URL, ids

pytestmark = pytest.mark.in_memory


@pytest.fixture
def app(world):
    world.connect(collections=("support",))
    world.reconcile()
    return world.consumer()


def change(world, **settings):
    world.time.advance(60)
    return world.sursa.change_endpoint(world.endpoint, **settings)


def lose(world, event_type="card.deleted", object_id="c1", **options):
    """An event while the endpoint is disabled, which no look sees."""
    change(world, status="disabled", **options)
    event = world.event(event_type, object_id)
    change(world, status="active", **options)
    return event


def failing(world, *arguments, **options):
    said = world.cli("audit", "--json", *arguments, code=None, **options)
    *found, summary = (json.loads(line) for line in said.splitlines() if line.startswith("{"))
    failed = [each["id"] for each in found if each["fails"]]
    assert summary["failing"] == len(failed)
    return failed


@EITHER_WAY
@pytest.mark.parametrize("page_size", [1, 200])
def test_a_disabling_between_two_scheduled_runs_is_a_blind_span(world, app, capsys, order, page_size):
    world.sursa.feed_order, world.sursa.page_size = order, page_size
    before = hidden_event(world)
    world.reconcile()
    lost = lose(world)
    assert failing(world) == ids(lost)  # before recovery has seen any of it
    assert json.loads(world.cli("show", lost["id"], "--json", code=1))["answer"] == "no_record"
    world.reconcile(20)
    assert "PossibleLoss" in ringing(world, emitted(capsys))
    assert ([span["reason"] for span in losses(world)], failing(world)) == (["changed"], ids(lost))
    assert "Sursa made no delivery" in world.cli("show", before["id"])


@EITHER_WAY
def test_what_an_earlier_page_withheld_is_judged_again_when_a_later_one_shows_a_change(world, app, order):
    world.sursa.feed_order, world.sursa.page_size = order, 1
    first = hidden_event(world)
    change(world, description="new")
    last = hidden_event(world)
    world.reconcile(20)
    assert [loss.id for loss, _ in wiring.ledger(world.inbox).judged()] == ids(first, last)


def test_a_change_that_reaches_the_feed_late_withdraws_the_vouching(world, app, capsys):
    lost = lose(world, feed_delay=timedelta(hours=5))
    world.reconcile(20)
    world.reconcile(60)
    assert (failing(world), losses(world)) == ([], [])
    for _ in range(24):
        world.reconcile(60)
    assert (failing(world), len(losses(world))) == (ids(lost), 1)
    assert "PossibleLoss" in ringing(world, emitted(capsys))


def test_three_days_disabled_between_two_runs_with_an_own_key_are_a_blind_span(world, monkeypatch, capsys):
    connected(world, monkeypatch).cli("connect", "--no-store-admin-key", "-y")
    world.time.advance(minutes=20)
    hidden_event(world)
    world.time.advance(minutes=20)
    world.cli("reconcile")
    assert failing(world) == []
    world.endpoint.status = "disabled"
    lost = world.event("card.deleted", gap=60)
    world.time.advance(days=3)
    world.endpoint.status = "active"
    assert failing(world) == ids(lost)
    assert "accept-loss" in world.cli("reconcile")
    assert [span["reason"] for span in losses(world)] == ["unseen"]
    world.cli("accept-loss", lost["id"], "--reason", "synced", "-y")
    for _ in range(2):
        world.time.advance(days=20)
        world.cli("reconcile")
    assert audit(world, "--since", "60d")[1]["missing_receipts"] == []
    capsys.readouterr()
    world.reconcile()
    values = emitted(capsys)  # an alarm that gets no value would go on ringing
    assert [values["SursaInbox", name, "Stack"] for name in ("PossibleLosses", "AuditTrouble")] == [[0], [0]]


def test_the_inboxs_own_calls_and_a_pause_leave_no_time_blind(world, monkeypatch):
    world.sursa.endpoint_events, world.sursa.test_event_type = True, "ping"
    connected(world, monkeypatch).consumer()
    hidden_event(world)
    rotate(world)
    world.event(), world.event("card.archived", gap=0)
    world.reconcile()
    world.sursa.deliver()
    world.sursa.emit("card.updated", "c2")
    world.sursa.lose_answers(1)
    world.endpoint.failures_in_a_row = 9
    world.time.advance(60)
    world.sursa.deliver()
    hidden_event(world)
    assert (world.endpoint.status, failing(world, "--since", "30s")) == ("paused", [])
    for _ in range(3):
        world.reconcile()
    world.cli("reconcile", "--since", "1d")
    left = {event["type"].removeprefix("webhook.") for event in world.sursa.events}
    assert left >= {"created", "secret_rotated", "redelivery_requested", "paused", "resumed"}
    assert spans(world) == []


@pytest.mark.parametrize("calls_leave_events", [True, False])
def test_a_disabling_beside_an_own_call_is_still_a_blind_span(world, app, calls_leave_events):
    world.sursa.endpoint_events = calls_leave_events
    world.time.advance(60)
    rotate(world)
    for status in ("disabled", "active"):
        world.endpoint.status = status
        world.sursa.emit("integration.toggled", world.endpoint.id, object_type="webhook", collection=None)
        if status == "disabled":
            lost = world.event()
    world.reconcile(20)
    assert (failing(world), len(losses(world))) == (ids(lost), 1)


def test_an_own_call_explains_the_same_event_in_every_run_and_no_other(world, app):
    world.sursa.endpoint_events = True
    world.time.advance(60)
    rotate(world)
    world.sursa.change_endpoint(world.endpoint, description="new", feed_delay=timedelta(minutes=20))
    world.sursa.page_size = 1
    world.reconcile()
    assert spans(world) == []
    world.reconcile()
    assert [span["reason"] for span in spans(world)] == ["changed"]


def test_a_410_that_disables_the_endpoint_is_a_blind_span(world, app, monkeypatch):
    world.sursa.endpoint_events = True
    world.time.advance(60)
    world.sursa.emit("card.updated", "c2")
    with monkeypatch.context() as patched:
        patched.setattr(world, "request", lambda *_: Response(410))
        world.sursa.deliver()
    lost = world.event()
    world.sursa.resume(world.endpoint)
    world.reconcile(20)
    assert failing(world) == ids(lost)


@pytest.mark.parametrize("widened", [True, False])
def test_an_event_outside_the_scope_is_a_possible_loss_only_if_a_wider_one_may_have_gone_unseen(
    world, app, widened
):
    if widened:
        change(world, collections=["support", "sales"])
    change(world, status="disabled")
    event = world.event(collection="sales")
    change(world, status="active")
    change(world, collections=["support"])
    world.reconcile(20)
    assert (event["id"] in failing(world)) == widened


def test_a_look_counts_from_when_sursa_was_asked(world, app):
    lost = []

    def disable_unseen():
        change(world, status="disabled")
        lost.append(world.event("card.deleted"))
        world.time.advance(5)

    world.before(lambda call: call.writes("connection"), disable_unseen)
    world.reconcile()
    later = world.event("card.deleted", "c2")
    change(world, status="active", feed_delay=timedelta(days=2))
    world.reconcile(20)
    assert sorted(failing(world)) == sorted(ids(*lost, later))


def test_a_change_of_another_endpoint_leaves_no_time_blind(world, app):
    world.time.advance(60)
    world.sursa.change_endpoint(world.sursa.register(f"{URL}/other"), status="disabled")
    world.reconcile()
    assert spans(world) == []


@pytest.mark.parametrize(("changed", "explained"), [(False, True), (True, False)])
def test_looks_that_are_merely_far_apart_still_explain_an_absence(
    world, app, changed, explained, monkeypatch
):
    noted = []
    monkeypatch.setattr(
        type(wiring.mirror_watch(world.inbox)), "note_unsent", lambda _, some: noted.extend(some)
    )
    hidden = hidden_event(world)
    if changed:
        change(world, description="new")
    world.reconcile(180)
    assert [each.explains_absence for each in noted if each.envelope.id == hidden["id"]] == [explained]


def test_a_thin_endpoint_that_is_made_full_in_its_first_minutes_rings_no_alarm(world, capsys):
    world.connect(thin=True)
    world.consumer()
    world.time.advance(60)
    world.sursa.emit("card.updated")
    world.sursa.deliver()
    world.time.advance(60)
    world.endpoint.payload = "full"
    world.cli("connect", "--events", "*", "--all-collections", "-y")
    world.reconcile()
    world.reconcile(24 * 60)
    assert "Audit" not in ringing(world, emitted(capsys))
    assert audit(world)[1]["finished"] == 1


@pytest.mark.parametrize("listed_days", [4, 90])
def test_a_delivery_that_waited_five_days_on_a_paused_endpoint_is_no_forgery(world, app, listed_days):
    world.sursa.deliveries_kept, world.endpoint.status = timedelta(days=listed_days), "paused"
    event = world.sursa.emit("card.updated")
    world.time.advance(days=5)
    world.sursa.resume(world.endpoint)
    world.sursa.deliver()
    world.reconcile()
    world.time.advance(days=26)
    assert (app.done, audit(world)[0]) == (ids(event), [])


def test_an_exhausted_event_behind_the_checkpoint_was_missed_and_its_command_brings_it(world):
    world.connect()
    app, event = world.consumer(), world.event(created_at=world.time.now() - timedelta(minutes=16))
    said = world.cli("show", event["id"], code=1)
    assert "It was missed" in said
    world.cli(*said.partition("sursa-inbox ")[2].splitlines()[0].split())
    world.process()
    assert app.done == ids(event)


@pytest.mark.parametrize("rotations", [1, 3])
@pytest.mark.parametrize("overlap_is_over", [False, True])
def test_adopting_again_with_a_secret_that_was_rotated_keeps_the_new_one(
    world, app, rotations, overlap_is_over
):
    first, rotator = {"SURSA_WEBHOOK_SECRET": world.endpoint.secret}, wiring.rotator(world.inbox)
    for number in range(rotations):
        rotator.rotate(f"run-{number}", 0 if overlap_is_over else 24)
    stored = world.inbox.signing_secret.read()
    world.cli("connect", "--adopt", world.endpoint.id, "-y", env=first)
    assert world.inbox.signing_secret.read() == stored
    world.time.advance(days=2)
    assert world.post(world.event()) == 204
