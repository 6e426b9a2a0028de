"""A possible loss fails the audit until it has run or is accepted."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from sursa_inbox.model.recovery.comparison import day_of
from sursa_inbox.model.recovery.findings import Finding, Outcome
from sursa_inbox.model.recovery.receipt import MOST_FINDINGS
from sursa_inbox.storage.formats import Format
from sursa_inbox.storage.losses import Losses
from tests.integration.test_audit import audit, forgery
from tests.integration.test_blind_spans import losses
from tests.integration.test_console import Browser
from tests.integration.test_daily_pass import days_pass
from tests.integration.test_template import emitted, ringing
from tests.integration.test_vouching import change, failing, lose
from tests.support.world import ids

pytestmark = pytest.mark.in_memory
ACCEPT = ("accept-loss", "--reason", "removed by hand", "-y")


@pytest.fixture
def app(world):
    world.connect(collections=("support",))
    world.reconcile()
    return world.consumer()


@pytest.fixture
def lost(world, app):
    """A deletion that `--trust-scope` cannot prove."""
    world.sursa.id_only_data = True
    event = lose(world)
    world.reconcile(20)
    return event


def rings(world, capsys):
    capsys.readouterr()
    world.reconcile()
    return "PossibleLoss" in ringing(world, emitted(capsys))


def test_a_deletion_that_trust_cannot_prove_fails_until_its_loss_is_accepted(world, app, lost, capsys):
    [span] = losses(world)
    world.cli(*span["command"].split()[1:])
    assert (app.done, failing(world), rings(world, capsys)) == ([], ids(lost), True)
    assert "may be a loss" in world.cli("show", lost["id"])

    before = world.items()
    assert lost["id"] in world.cli(*ACCEPT, lost["id"], "--dry-run")
    assert world.items() == before
    world.cli(*ACCEPT, lost["id"].upper())
    assert (audit(world)[0], rings(world, capsys), losses(world)) == ([("accepted", lost["id"])], False, [])
    for command in (["audit"], ["status"], ["actions"], ["show", lost["id"]]):
        assert "removed by hand" in world.cli(*command)
    assert "accepted already" in world.cli(*ACCEPT, lost["id"])


@pytest.mark.parametrize("what", ["narrowed", "unlisted", "erased", "left the feed", "row gone", "forgotten"])
def test_a_possible_loss_outlasts_its_evidence(world, lost, capsys, what):
    if what == "narrowed":
        change(world, events=["question.*"])
    elif what == "unlisted":
        world.sursa.deliveries_kept = timedelta(days=3)
        days_pass(world, 5)
    elif what == "erased":
        world.cli("erase", lost["id"], "-y")
    elif what == "forgotten":
        for _ in range(55):
            world.reconcile(121)
    else:
        days_pass(world, 32)
        assert (
            failing(world, "--since", "40d") == failing(world, "--since", "40d", role="Viewer") == ids(lost)
        )
        if what == "row gone":
            world.inbox.table.delete(world.row(lost).key)
    assert (failing(world), rings(world, capsys)) == (ids(lost), True)
    assert json.loads(world.cli("show", lost["id"], "--json", code=None))["verdict"] == "possible_loss"
    world.cli(*ACCEPT, lost["id"])
    assert (audit(world, "--since", "40d")[0], rings(world, capsys)) == ([("accepted", lost["id"])], False)


def test_the_console_shows_a_possible_loss_and_then_its_acceptance(world, lost):
    days_pass(world, 1)
    browser, pages = Browser(world), ("/", f"/event?id={lost['id']}", f"/audit?day={lost['created_at'][:10]}")
    before = [browser.text(page) for page in pages]
    assert ("may be lost" in before[0], "may be a loss" in before[1], "1 failing" in before[2]) == (True,) * 3
    world.cli(*ACCEPT, lost["id"])
    for text in map(browser.text, pages):
        assert f"accepted the loss of {lost['id']}" in text
        assert not any(words in text for words in ("may be lost", "may be a loss", "1 failing"))


def test_an_event_of_a_blind_span_is_a_possible_loss_though_the_endpoint_was_narrowed_since(world, app):
    world.event(collection="finance")
    lost = lose(world)
    change(world, events=["question.*"])
    world.reconcile(20)
    assert (world.row(lost), failing(world), len(losses(world))) == (None, ids(lost), 1)


def test_a_possible_loss_ends_when_its_delivery_comes_even_in_a_receipt(world, app, lost, capsys):
    days_pass(world, 32)
    world.sursa.redeliver(world.endpoint, lost["id"])
    world.sursa.deliver()
    world.process()
    assert (app.done, audit(world, "--since", "40d")[0], rings(world, capsys)) == (ids(lost), [], False)
    assert list(Losses(world.inbox.table).between(None, None, accepted=False)) == []


def test_an_accepted_event_still_runs_if_it_can_be_brought_in(world, app):
    event = lose(world, "card.updated")
    world.reconcile(20)
    [span] = losses(world)
    world.cli(*ACCEPT, event["id"])
    world.cli(*span["command"].split()[1:])
    world.process()
    assert (app.done, audit(world)[0]) == (ids(event), [])


def test_the_printed_acceptance_covers_more_losses_than_a_receipt_names_and_no_others(world, app, capsys):
    change(world, status="disabled")
    many = [world.event(object_id=f"c{n}") for n in range(MOST_FINDINGS + 70)]
    change(world, status="active")
    world.reconcile(20)
    world.reconcile()
    other = lose(world)
    world.reconcile(20)
    days_pass(world, 32)
    assert failing(world, "--since", "40d") == ids(*many, other)
    world.cli(*losses(world)[0]["accept_command"].split()[1:], "-y")
    _, summary = audit(world, "--since", "40d", code=1)
    assert (failing(world), summary["failing"], rings(world, capsys)) == (ids(other), 1, True)


def test_days_on_which_the_pass_could_run_and_left_no_receipt_fail_until_accepted(world, app):
    first = day_of(world.time.now())
    days_pass(world, 2)
    world.reconcile(34 * 24 * 60)
    _, summary = audit(world, "--since", "60d", code=1)
    assert summary["missing_receipts"][0] == str(first + timedelta(2))
    assert [span["reason"] for span in summary["lost_spans"]] == ["unread"]
    assert [span["reason"] for span in losses(world)] == ["unread"]
    world.cli(*ACCEPT, "--since", first + timedelta(1), "--until", "29d")
    assert (audit(world, "--since", "60d")[1]["missing_receipts"], losses(world)) == ([], [])
    assert "gap" not in world.cli("status")


def test_one_missing_receipt_fails_the_audit(world, app):
    day = day_of(world.time.now()) + timedelta(1)
    days_pass(world, 35)
    assert audit(world, "--since", "60d")[1]["missing_receipts"] == []
    world.inbox.table.delete(("setup", f"receipt#{day}"))
    assert f"The receipt for {day} is missing" in Browser(world).text(f"/audit?day={day}")
    said = world.cli("audit", "--since", "60d", code=1)
    world.cli(*said.partition("sursa-inbox ")[2].split(), "-y")
    audit(world, "--since", "60d")


def test_no_receipt_is_owed_for_the_days_without_an_admin_key_in_aws(world, app):
    own = {"SURSA_ADMIN_KEY": world.sursa.admin_key}
    world.cli("connect", "--no-store-admin-key", "-y")
    for _ in range(2):
        world.time.advance(days=20)
        world.cli("reconcile", env=own)
    world.cli("connect", "--store-admin-key", "-y", env=own)
    world.reconcile()
    assert audit(world, "--since", "60d")[1]["unvouched"]


def test_a_missing_event_that_only_a_receipt_names_can_be_accepted(world, app):
    day = day_of(world.time.now())
    days_pass(world, 33)
    [receipt] = world.inbox.receipts.of([day]).values()
    finding = Finding(Outcome.MISSING, "evt_old", "card.updated", receipt.checked_at - timedelta(1))
    world.inbox.receipts.put(receipt.counting(finding.type, finding.kind, finding))
    assert failing(world, "--since", "40d") == ["evt_old"]
    world.cli(*ACCEPT, "evt_old")
    assert audit(world, "--since", "40d")[0] == [("accepted", "evt_old")]


def test_accepting_a_span_excuses_no_forgery_and_no_later_loss(world, app):
    world.deliver(forgery(world))
    world.cli(*ACCEPT, "--since", "1d", "--until", "2099-01-01")
    later = lose(world)
    assert failing(world) == [later["id"], "evt_forged"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("--since 1d", 2, "Say why"),
        ("--reason x", 2, "Give events' IDs"),
        ("--reason x --until 1h", 2, "--since"),
        ("--reason x evt_1 --since 1d", 2, "not both"),
        ("--reason x --since 1h --until 2h", 1, "not before its end"),
        ("--reason x evt_none", 1, "neither the inbox nor"),
        ("--reason x {fine}", 1, "is no loss"),
        ("--reason x {lost}", 1, "Give --yes"),
    ],
)
def test_an_acceptance_that_is_unclear_or_needless_changes_nothing(world, lost, arguments, code, message):
    world.deliver(fine := world.event(object_id="c2"))
    before = world.items()
    assert message in world.cli(
        "accept-loss", *arguments.format(fine=fine["id"], lost=lost["id"]).split(), code=code
    )
    assert world.items() == before


@pytest.mark.parametrize("span_was_cleared", [False, True])
def test_what_format_2_withheld_in_a_blind_span_becomes_a_possible_loss(world, app, span_was_cleared):
    began, world.endpoint.status = world.time.now(), "disabled"
    lost = world.event("card.deleted", gap=60)
    world.reconcile()
    world.endpoint.status = "active"
    world.reconcile()
    back = world.time.now()
    world.reconcile(60)
    store = Losses(world.inbox.table)
    store.remove(*store.between(None, None, accepted=False))
    progress, scope = world.inbox.setup.progress.read(), {"events": ["*"], "collections": ["support"]}
    old = json.loads(Format(type(progress)).dump(replace(progress, coverage=type(progress.coverage)())))
    old["live_periods"] = [
        {"start": str(start), "end": str(end), "scope": scope}
        for start, end in ((progress.began, began), (back, world.time.now()))
    ]
    if not span_was_cleared:
        old["blind_spans"] = [{"start": str(began), "end": str(back), "reason": "disabled", "withheld": True}]
    world.inbox.table.put({"pk": "setup", "sk": "progress", "version": "1", "document": json.dumps(old)})
    assert (failing(world), len(losses(world))) == (ids(lost), int(not span_was_cleared))
    world.reconcile()
    assert (len(losses(world)), world.inbox.setup.progress.read().unchecked) == (1, ())
    world.cli(*ACCEPT, lost["id"])
    assert (audit(world)[0], losses(world)) == ([("accepted", lost["id"])], [])


def test_a_plain_audit_fails_on_time_that_left_the_feed_unread(world):
    world.connect(collections=("support",))
    world.reconcile()
    world.event("card.deleted", gap=86400)
    world.time.advance(days=35)
    assert "Nothing is wrong" not in world.cli("audit", code=1)


def test_a_pause_that_an_administrator_ends_leaves_no_blind_time(world):
    world.connect(collections=("support",))
    world.sursa.hide_from_role("reader", "card", "c1")
    world.reconcile()
    world.inbox.signing_secret.write(" ")  # so that the reconciler cannot resume it
    for status in ("paused", "active"):
        world.time.advance(60)
        world.event()
        world.sursa.change_endpoint(world.endpoint, status=status)
        world.reconcile()
    world.reconcile()
    assert "Nothing is wrong" in world.cli("audit")


def test_an_event_about_a_webhook_that_a_disabled_admin_endpoint_missed_is_a_possible_loss(world):
    world.connect(admin=True)
    world.reconcile()
    world.sursa.change_endpoint(world.endpoint, status="disabled")
    lost = world.event("webhook.created", "wh_other", collection=None)
    world.sursa.change_endpoint(world.endpoint, status="active")
    world.sursa.deliver()
    world.reconcile()
    findings = [json.loads(line) for line in world.cli("audit", "--json", code=1).splitlines()[:-1]]
    assert [each["id"] for each in findings if each["fails"]] == [lost["id"]]


def test_a_window_that_starts_again_earlier_also_reads_the_earlier_deliveries(world):
    world.connect(admin=True)
    app, late = world.consumer(), timedelta(hours=2)
    world.time.advance(hours=1)
    world.reconcile()
    world.time.advance(minutes=1)
    missed = world.sursa.emit("card.updated", "c1", deliver=False, feed_delay=late)
    world.time.advance(minutes=30)
    world.sursa.change_endpoint(world.endpoint, feed_delay=late)
    world.time.advance(minutes=10)
    world.reconcile()
    world.time.advance(hours=3)
    world.reconcile()
    world.process()
    assert missed["id"] in app.done
