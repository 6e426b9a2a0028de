from dataclasses import replace
from datetime import timedelta

import pytest

from sursa_inbox import GiveUp, wiring
from sursa_inbox.model.recovery.comparison import day_of, midnight
from sursa_inbox.model.recovery.coverage import Coverage
from sursa_inbox.model.recovery.findings import Outcome
from sursa_inbox.model.recovery.receipt import MOST_FINDINGS, MOST_TYPES
from sursa_inbox_tools.simulator import Response
from tests.integration.test_audit import FEED, audit, circling_feed, forgery, slow_feed
from tests.integration.test_template import emitted, ringing
from tests.support.world import ids

in_memory = pytest.mark.in_memory
DAY = 24 * 60


@pytest.fixture
def app(world):
    world.time.moment = midnight(day_of(world.time.now())) + timedelta(days=1, hours=12)
    world.connect()
    return world.consumer()


@pytest.fixture
def today(world, app):
    return day_of(world.time.now())


def receipt(world, day):
    return world.inbox.receipts.of([day]).get(day)


def days_pass(world, number):
    for _ in range(number):
        world.reconcile(DAY)


def event_rows_read(world):
    keys = [call.params["Key"] for call in world.calls if call.operation == "GetItem"]
    for call in world.calls:
        if call.operation == "BatchGetItem":
            keys += [key for request in call.params["RequestItems"].values() for key in request["Keys"]]
    return [key for key in keys if key["sk"]["S"].startswith("event#")]


def test_an_event_that_shows_up_in_the_feed_35_minutes_late_is_recovered_within_a_day(world, app, today):
    late = world.event(feed_delay=timedelta(minutes=35))
    world.reconcile(34)
    world.reconcile(60)
    assert app.done == []
    world.reconcile(11 * 60)
    assert app.done == ids(late)
    world.reconcile(DAY)
    assert receipt(world, today).counts == {"card.updated": {Outcome.FINISHED: 1}}


@in_memory
@pytest.mark.parametrize("order", ["oldest", "newest"])
@pytest.mark.parametrize("delay", [timedelta(days=9), timedelta(days=29, hours=1)])
def test_an_event_is_recovered_however_late_it_shows_up(world, app, order, delay):
    world.sursa.feed_order, world.sursa.page_size = order, 2
    world.deliver(*(world.event(object_id="other") for _ in range(3)))
    late = world.event(feed_delay=delay)
    world.reconcile(13 * 60)
    days_pass(world, 29)
    assert app.done[3:] == ids(late)


@in_memory
def test_a_stored_event_is_read_by_one_pass_only(world, app):
    world.deliver(*(world.event() for _ in range(5)))
    world.reconcile(60)
    world.reconcile(60)
    world.calls.clear()
    days_pass(world, 6)
    assert len(event_rows_read(world)) == 5


@in_memory
def test_a_withheld_event_is_recovered_once_sursa_lists_a_delivery(world, app, today):
    event = world.event(listed=False)
    world.reconcile()
    days_pass(world, 2)
    assert (world.row(event).state, receipt(world, today).settled) == ("withheld", True)
    world.sursa.redeliver(world.endpoint, event["id"])
    days_pass(world, 1)
    assert app.done == ids(event)


@in_memory
@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_a_pass_that_runs_out_of_time_or_fails_goes_on_in_later_runs(world, app, today, monkeypatch, order):
    world.sursa.feed_order, world.sursa.page_size = order, 2
    world.deliver(*(world.event() for _ in range(12)), forgery(world))
    late = world.event(object_id="late", feed_delay=timedelta(hours=3))
    world.reconcile(60)
    world.reconcile(10 * 60)
    slow_feed(world, monkeypatch, 200)
    world.reconcile(90)
    assert world.inbox.receipts.daily.read().running.cursor
    world.sursa.fail(FEED, Response(400), after=2, times=1)
    for _ in range(20):
        world.reconcile(20)
    assert world.logged("daily_pass_failed")
    assert world.inbox.receipts.daily.read().running is None
    assert app.done[-1] == late["id"]
    assert [receipt(world, today).total(each) for each in (Outcome.MISSING, Outcome.NOT_IN_FEED)] == [0, 1]
    assert receipt(world, today).total(*Outcome) == 14


@in_memory
@pytest.mark.parametrize("kind", ["not_in_feed", "differs"])
def test_a_forgery_rings_until_it_is_erased(world, app, capsys, kind):
    forged = {
        "not_in_feed": forgery(world, created_at="2019-01-01T00:00:00Z"),
        "differs": world.event() | {"data": {}},
    }[kind]
    world.deliver(forged)
    for minutes in (DAY, 60, DAY):
        world.reconcile(minutes)
        assert "Audit" in ringing(world, emitted(capsys))
    world.cli("erase", forged["id"], "-y")
    world.reconcile(DAY)
    assert "Audit" not in ringing(world, emitted(capsys))


@in_memory
def test_a_pass_that_keeps_failing_rings(world, app, capsys):
    for rings in (False, False, True):
        world.sursa.fail(FEED, Response(400), after=1, times=1)
        world.reconcile(DAY)
        assert ("Audit" in ringing(world, emitted(capsys))) == rings


@in_memory
def test_receipts_answer_for_days_that_the_feed_has_forgotten(world, app, today):
    fine, parked = world.event(), world.event(object_id="c2")
    app.on(parked, GiveUp("no"))
    world.deliver(fine, parked)
    days_pass(world, 3)
    world.time.advance(days=300)
    findings, summary = audit(world, "--since", today - timedelta(2), "--until", today + timedelta(5), code=1)
    assert (findings, summary["finished"]) == ([("unfinished", parked["id"])], 1)
    assert summary["receipts"] == [str(today + timedelta(n)) for n in range(3)]
    assert summary["unvouched"] == [
        {"from": str(today + timedelta(first)), "to": str(today + timedelta(last))}
        for first, last in ((-2, -1), (3, 4))
    ]
    assert "Cannot vouch for" in world.cli("audit", "--since", today + timedelta(1), code=1)


@in_memory
def test_a_span_that_is_partly_forgotten_counts_each_event_once(world, app, today):
    for _ in range(33):
        world.deliver(world.event(), world.event(gap=6 * 3600))
        world.reconcile(18 * 60)
    _, summary = audit(world, "--since", today)
    assert (summary["finished"], len(summary["receipts"]), summary["unvouched"]) == (66, 4, [])


@in_memory
def test_a_receipt_is_bounded_has_no_body_and_is_out_of_the_consumers_reach(world, app, today):
    flood = [forgery(world, f"evt_{n}", type=f"card.t{n}", data={"text": "PRIVATE"}) for n in range(130)]
    world.deliver(*flood)
    days_pass(world, 1)
    kept = receipt(world, today)
    assert (len(kept.findings), len(kept.counts), kept.failing) == (MOST_FINDINGS, MOST_TYPES + 1, 130)
    [item] = [item for item in world.items() if item["sk"].startswith("receipt#")]
    assert "PRIVATE" not in item["document"]
    assert item["expires_at"] == (midnight(today) + timedelta(days=401)).timestamp()
    [policy] = world.template.resources("IAM::Role")["ProcessorRole"]["Policies"]
    [denial] = [each for each in policy["PolicyDocument"]["Statement"] if each["Effect"] == "Deny"]
    assert item["pk"] in denial["Condition"]["ForAnyValue:StringEquals"]["dynamodb:LeadingKeys"]


@in_memory
def test_a_late_event_does_not_turn_what_sursa_chose_not_to_send_into_a_loss(world, app):
    world.sursa.deliveries_kept = timedelta(days=4)
    world.sursa.hide_from_role(world.endpoint.role, "card", "hidden")
    world.event(object_id="hidden")
    world.event(object_id="late", feed_delay=timedelta(days=9), gap=3600)
    world.reconcile()
    days_pass(world, 11)
    findings, summary = audit(world, code=1)
    assert (len(findings), summary["failing"]) == (2, 1)


@in_memory
def test_an_open_finding_has_its_own_day_read_again_and_no_other(world):
    world.time.moment = midnight(day_of(world.time.now())) + timedelta(days=1, hours=12)
    world.connect(events=("card.*",))
    world.mirror()
    world.event("question.asked", "q1")
    world.consumer().on(parked := world.event(), GiveUp("no"))
    world.deliver(parked)
    days_pass(world, 1)
    world.deliver(other := world.event(object_id="c2", gap=3600))
    days_pass(world, 3)
    world.calls.clear()
    days_pass(world, 1)
    read = str(event_rows_read(world))
    assert (parked["id"] in read, other["id"] in read) == (True, False)


@in_memory
def test_the_first_pass_of_an_old_stack_is_not_overdue(world, app, capsys):
    world.time.advance(days=10)
    world.sursa.fail(FEED, Response(400), after=1, times=1)
    world.reconcile()
    assert world.logged("daily_pass_failed")
    assert "Audit" not in ringing(world, emitted(capsys))


@in_memory
@pytest.mark.parametrize("listed_days", [2, 30])
def test_what_the_released_version_dropped_is_neither_handed_over_nor_an_alarm(world, listed_days):
    world.connect(admin=True)
    app, progress = world.consumer(), world.inbox.setup.progress
    world.sursa.deliveries_kept = timedelta(days=listed_days)
    world.endpoint.collections = ["support"]
    world.event(collection="finance", gap=60)
    world.time.advance(days=10)
    world.endpoint.collections = None
    progress.update(lambda found: replace(found, checkpoint=world.time.now(), coverage=Coverage()))
    world.reconcile()
    world.reconcile(DAY)
    assert (app.done, wiring.ledger(world.inbox).possible_losses(progress.read())) == ([], [])
    audit(world)


@in_memory
def test_the_pass_gives_up_on_cursors_that_go_round(world, app, monkeypatch):
    world.reconcile(DAY)
    pages = circling_feed(world, monkeypatch, after=1)
    world.reconcile(DAY)
    assert 2 < len(pages) < 10
    assert world.inbox.receipts.daily.read().running.cursor is None
