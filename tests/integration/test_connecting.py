"""`connect`, `disconnect` and healing."""

import re
import tomllib
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest

from sursa_inbox import GiveUp
from sursa_inbox.errors import SursaRefused, SursaUnavailable
from sursa_inbox_tools.simulator import Response, new_secret
from tests.support.crashes import at_every_call
from tests.support.world import URL, Killed, aws_error, ids

CONFIG = """version = 0.1  # ours

[default.global.parameters]
stack_name = "inbox"  # keep me

[prod.global.parameters]
stack_name = "other"
"""
FLAGS = ("--events", "Card.*", "--collection", "support")


@pytest.fixture
def fresh(world, monkeypatch):
    return just_deployed(world, monkeypatch)


def just_deployed(world, monkeypatch):
    """A stack that has just been deployed, and a person with two keys."""
    world.sursa.endpoints.clear()
    world.inbox.signing_secret.write(" ")
    Path("samconfig.toml").write_text(CONFIG)
    monkeypatch.setenv("SURSA_ADMIN_KEY", world.sursa.admin_key)
    monkeypatch.setenv("SURSA_READER_KEY", world.sursa.issue_key(collections=["support"]))
    return world


def works(world):
    [endpoint] = world.sursa.endpoints.values()
    app, event = world.consumer(), world.sursa.emit("card.updated")
    world.time.advance(3)
    world.sursa.deliver()
    world.process()
    return app.done == ids(event) and world.inbox.setup.connection.read().endpoint_id == endpoint.id


def changes(world):
    return [
        call.operation for call in world.calls if call.operation.startswith(("Put", "Update", "Delete"))
    ] + [request for request in world.sursa.requests if request[0] != "GET"]


def test_connect_makes_a_working_endpoint_and_a_second_run_changes_nothing(fresh):
    start = fresh.time.now()
    assert "Give --yes" in fresh.cli("connect", *FLAGS, code=1)
    fresh.cli("connect", *FLAGS, "--dry-run")
    assert changes(fresh) == []

    output = fresh.cli("connect", *FLAGS, input="y\n")
    [endpoint] = fresh.sursa.endpoints.values()
    assert (endpoint.url, endpoint.events, endpoint.collections, endpoint.role) == (
        URL,
        ["card.*"],
        ["support"],
        "reader",
    )
    assert ([row.state for row in fresh.rows()], fresh.inbox.setup.progress.read().checkpoint) == (
        ["test"],
        start,
    )
    assert not any(secret in output + repr(fresh.items()) for secret in (endpoint.secret, *fresh.sursa.keys))
    written = Path("samconfig.toml").read_text()
    assert set(CONFIG.splitlines()) <= set(written.splitlines())
    assert tomllib.loads(written)["default"]["sursa-inbox"]["scope"] == {
        "events": ["card.*"],
        "collections": ["support"],
    }

    fresh.calls.clear()
    fresh.sursa.requests.clear()
    for flags in (FLAGS, ()):
        assert "Nothing was changed" in fresh.cli("connect", *flags)
    assert (changes(fresh), Path("samconfig.toml").read_text()) == ([], written)
    assert works(fresh)


@at_every_call("Operator", only=lambda call: call.operation.startswith("Put"))
def test_connect_is_finished_by_a_second_run_wherever_the_first_died(world, crash, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    fresh = just_deployed(world, monkeypatch)
    crash.arm()
    with suppress(Killed):
        fresh.cli("connect", *FLAGS, "--yes")
    fresh.cli("connect", *FLAGS, "--yes")
    assert works(fresh)
    assert "Nothing was changed" in fresh.cli("connect")


@pytest.mark.parametrize("second", [FLAGS, ("--events", "*", "--all-collections")])
def test_a_lost_reply_leaves_one_endpoint(fresh, second):
    fresh.before(
        lambda call: "pending" in repr(call.params), lambda: fresh.sursa.lose_reply("/v1/webhooks", times=4)
    )
    assert "No answer" in fresh.cli("connect", *FLAGS, "--yes", code=1)
    fresh.cli("connect", *second, "--yes")
    assert works(fresh)


def test_nothing_is_registered_if_the_secret_cannot_be_stored(fresh):
    fresh.before(lambda call: call.needs == ("secretsmanager:PutSecretValue", "SigningSecret"), aws_error())
    fresh.cli("connect", *FLAGS, "--yes", code=1)
    assert fresh.sursa.endpoints == {}


def test_mistakes_change_nothing_and_name_the_fix(fresh):
    assert "no default" in fresh.cli("connect", "--yes", code=1)
    assert "SURSA_ADMIN_KEY" in fresh.cli("connect", *FLAGS, "-y", env={"SURSA_ADMIN_KEY": ""}, code=1)
    assert "manages webhooks" in fresh.cli(
        "connect", *FLAGS, "-y", env={"SURSA_READER_KEY": fresh.sursa.admin_key}, code=1
    )
    assert "reader key is wrong" in fresh.cli(
        "connect", *FLAGS, "-y", env={"SURSA_READER_KEY": "key_1"}, code=1
    )
    assert "whsec_abc" not in fresh.cli("connect", "--adopt", "whsec_abc", code=2)
    other = fresh.sursa.register(URL)
    assert f"--adopt {other.id}" in fresh.cli("connect", *FLAGS, "-y", code=1)
    assert changes(fresh) == []


@pytest.mark.parametrize("admin_key", [False, True])
def test_an_endpoint_is_adopted_and_the_admin_key_can_stay_out_of_aws(fresh, monkeypatch, admin_key):
    endpoint = fresh.sursa.register(URL, ["card.*"], ["support"])
    monkeypatch.setenv("SURSA_WEBHOOK_SECRET", f" '{endpoint.secret}'\r\n")
    if not admin_key:
        monkeypatch.delenv("SURSA_ADMIN_KEY")
    flags = () if admin_key else FLAGS
    assert "no admin key in AWS" in fresh.cli(
        "connect", "--adopt", endpoint.id, "--no-store-admin-key", "-y", *flags
    )
    for again in ([], ["--adopt", endpoint.id]):
        assert "Nothing was changed" in fresh.cli("connect", *again)
    assert (fresh.inbox.admin_key.read(), works(fresh)) == ("", True)


@pytest.mark.parametrize("outage", [False, True])
def test_a_wrong_pasted_secret_does_not_replace_the_right_one(fresh, outage):
    fresh.cli("connect", *FLAGS, "-y")
    [endpoint_id] = fresh.sursa.endpoints
    fresh.sursa.fail("/test", Response(503), times=4 * outage)
    output = fresh.cli(
        "connect", "--adopt", endpoint_id, "-y", env={"SURSA_WEBHOOK_SECRET": new_secret()}, code=1
    )
    assert ("503" if outage else "not this endpoint's secret") in output
    fresh.time.advance(60)
    assert works(fresh)


def test_the_scope_changes_only_with_the_endpoint(fresh):
    fresh.cli("connect", *FLAGS, "-y")
    wider = ("--events", "card.*", "--all-collections", "-y")
    assert "collections: support, not (all)" in fresh.cli("connect", *wider, code=1)
    next(iter(fresh.sursa.endpoints.values())).collections = None
    fresh.cli("connect", *wider)
    assert fresh.inbox.setup.connection.read().scope.collections == ()
    assert "all_collections = true" in Path("samconfig.toml").read_text()


def test_disconnect_reports_and_removes_and_a_new_connect_names_the_command_for_the_time_between(fresh):
    fresh.cli("connect", *FLAGS, "-y")
    app = fresh.consumer()
    app.on(fresh.sursa.emit("card.updated", "stuck"), GiveUp("no"))
    fresh.sursa.deliver()
    fresh.process()
    output = fresh.cli("disconnect", "-y")
    assert ("1 parked lane" in output, fresh.resources.admin_key in output, fresh.sursa.endpoints) == (
        True,
        True,
        {},
    )
    assert "not connected" in fresh.cli("disconnect")
    assert fresh.inbox.signing_secret.read().strip() == ""
    between = fresh.event()
    assert fresh.reconcile(60)["status"] == "off"
    fresh.cli(*re.search(r"sursa-inbox (reconcile .*)", fresh.cli("connect", "-y"))[1].split())
    fresh.process()
    assert app.done == ids(between)


def pause(world):
    """An outage that outlasts the retries of the first event."""
    events = [world.sursa.emit("card.updated")]
    world.time.advance(1)
    events.append(world.sursa.emit("card.updated"))
    world.inbox.signing_secret.write(" ")
    world.cold_start()
    while attempt_at := world.sursa.next_attempt_at():
        world.time.moment = max(attempt_at, world.time.now())
        world.sursa.deliver()
    assert world.endpoint.status == "paused"
    return events


def test_a_paused_endpoint_is_resumed_only_once_the_receiver_works(world, capsys):
    world.connect()
    app, events = world.consumer(), pause(world)
    world.inbox.signing_secret.write(world.endpoint.secret)
    world.before(lambda call: call.writes("test#"), aws_error())
    world.reconcile()
    assert (world.endpoint.status, app.done) == ("paused", ids(*events))
    assert "answers 503" in world.inbox.setup.connection.read().trouble
    assert '"EndpointTrouble":[1.0]' in capsys.readouterr().out

    world.reconcile()
    world.sursa.deliver()
    world.process()
    assert (world.endpoint.status, app.done, world.inbox.setup.connection.read().trouble) == (
        "active",
        ids(*events),
        None,
    )
    assert '"EndpointTrouble":[0.0]' in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "words"),
    [({"status": "disabled"}, "disabled"), ({"url": "https://other.example", "status": "paused"}, "url: ")],
)
def test_a_disabled_or_moved_endpoint_raises_the_alarm_and_is_left_alone(world, capsys, change, words):
    world.connect()
    vars(world.endpoint).update(change)
    world.reconcile()
    assert (words in world.logged("endpoint_trouble")[0]["reason"], world.endpoint.status) == (
        True,
        change["status"],
    )
    assert '"EndpointTrouble":[1.0]' in capsys.readouterr().out


def test_a_narrowed_endpoint_narrows_the_feed_and_a_failed_check_hands_nothing_over(world):
    world.connect()
    app = world.consumer()
    world.endpoint.collections = ["support"]
    inside, _outside = world.event(), world.event(object_id="f", collection="finance")
    world.sursa.fail(world.endpoint.id, Response(500), times=4)
    with pytest.raises(SursaUnavailable):
        world.reconcile()
    assert (world.rows(), len(world.logged("endpoint_not_read"))) == ([], 1)
    world.reconcile()
    assert (app.done, len(world.rows())) == (ids(inside), 1)


def test_a_flood_of_forgeries_writes_nothing_and_rereads_the_secret_every_3_s(world):
    body = b"{}"
    outdated = world.signed(body)
    world.time.advance(400)
    world.endpoint.secret = new_secret()
    for _ in range(100):
        world.time.moment += timedelta(seconds=0.1)
        assert world.post(body) == 400
    assert [call.operation for call in world.calls] == ["GetSecretValue"] * 4
    assert {world.request(headers, body).body for headers in ({}, outdated)} == {b""}
    reasons = [line["reason"] for line in world.logged("delivery_refused")]
    assert reasons[-3:] == ["no secret matched", "no signature", "outdated by 410 s"]


def test_an_endpoint_whose_secret_is_not_the_stored_one_is_not_resumed(world):
    world.connect()
    world.endpoint.status, world.endpoint.secret = "paused", new_secret()
    world.reconcile()
    assert (world.endpoint.status, "rotate" in world.inbox.setup.connection.read().trouble) == (
        "paused",
        True,
    )


def test_an_address_that_sursa_refuses_is_forgotten(fresh):
    fresh.before(
        lambda call: "pending" in repr(call.params), lambda: fresh.sursa.fail("/v1/webhooks", Response(422))
    )
    fresh.cli("connect", *FLAGS, "--url", "https://typo.example", "-y", code=1)
    assert "not connected" in fresh.cli("disconnect")
    fresh.cli("connect", *FLAGS, "-y")
    assert works(fresh)


def test_the_scope_is_written_over_however_it_was_spelt(fresh):
    Path("samconfig.toml").write_text(
        '[default.sursa-inbox.scope]\nEvents = "*"\nall-collections = true\nTags = ["a"]\n'
    )
    fresh.cli("connect", *FLAGS, "-y")
    assert "Nothing was changed" in fresh.cli("connect")


def test_a_malformed_reader_key_does_not_keep_the_endpoint_paused(world):
    world.connect()
    pause(world)
    world.inbox.signing_secret.write(world.endpoint.secret)
    world.inbox.reader_key.write("two words")
    world.reconcile()
    assert world.endpoint.status == "active"


def test_an_endpoint_is_not_resumed_on_an_old_reading(world):
    world.connect()
    pause(world)
    world.inbox.signing_secret.write(world.endpoint.secret)
    world.before(lambda call: call.writes("test#"), aws_error())
    world.reconcile()
    world.sursa.fail(world.endpoint.id, Response(400))
    with pytest.raises(SursaRefused):
        world.reconcile()
    assert world.endpoint.status == "paused"
