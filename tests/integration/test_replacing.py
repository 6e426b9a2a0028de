"""One stack holds one organization's events, and its endpoint is replaced only on purpose."""

from dataclasses import replace

import pytest

from sursa_inbox.errors import Busy, SursaUnavailable
from sursa_inbox_tools.simulator import Sursa
from tests.integration.test_connecting import FLAGS, changes, just_deployed, works
from tests.integration.test_rotating import rotate
from tests.support.crashes import at_every_call
from tests.support.world import URL

pytestmark = pytest.mark.in_memory


@pytest.fixture
def ours(world, monkeypatch):
    return connected(world, monkeypatch)


def connected(world, monkeypatch):
    just_deployed(world, monkeypatch).cli("connect", *FLAGS, "-y")
    [world.endpoint] = world.sursa.endpoints.values()
    return world


@pytest.fixture
def theirs(ours, monkeypatch):
    """Another organization at the same address."""
    other, our_api = Sursa(ours.time.now, seed=2, org_id=2), ours.sursa.api

    def api(method, target, headers, body):
        is_theirs = any(key in repr(headers) for key in other.keys)
        return (other.api if is_theirs else our_api)(method, target, headers, body)

    monkeypatch.setattr(ours.sursa, "api", api)
    return other


def refused(world, *arguments, **variables):
    world.calls.clear()
    world.sursa.requests.clear()
    output = world.cli(*arguments, "-y", env=variables, code=1)
    assert changes(world) == []
    return output


def as_released(world):
    """0.1.0 recorded neither."""
    world.inbox.setup.connection.update(lambda found: replace(found, org_id=None, admin_key_digest=None))


@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize("disconnected", [False, True])
@pytest.mark.parametrize("route", ["plain", "replace", "adopt"])
@pytest.mark.parametrize("their_feed", ["busy", "empty"])
def test_another_organizations_admin_key_is_refused(ours, theirs, their_feed, route, disconnected, upgraded):
    if disconnected:
        ours.cli("disconnect", "-y")
    if upgraded:
        as_released(ours)
    if their_feed == "busy":
        theirs.emit("card.updated")
    flags, variables = ["--replace-endpoint"] * (route != "plain"), {"SURSA_ADMIN_KEY": theirs.admin_key}
    if route == "adopt":
        endpoint = theirs.register(URL, ["card.*"], ["support"])
        flags, variables["SURSA_WEBHOOK_SECRET"] = [*flags, "--adopt", endpoint.id], endpoint.secret

    assert "organization 1" in refused(ours, "connect", *flags, **variables)
    assert {method for method, _ in theirs.requests} == {"GET"}
    assert disconnected or works(ours)


def test_the_organization_is_remembered_after_its_events_have_expired(ours, theirs):
    ours.cli("disconnect", "-y")
    ours.sursa.revoke_key(ours.sursa.admin_key)
    for row in ours.rows():
        ours.inbox.events.erase(row)
    theirs.emit("card.updated")
    output = refused(ours, "connect", "--replace-endpoint", SURSA_ADMIN_KEY=theirs.admin_key)
    assert "is of organization 2" in output


def test_an_upgraded_stack_without_events_learns_its_organization_from_the_stored_key(ours, theirs):
    as_released(ours)
    for row in ours.rows():
        ours.inbox.events.erase(row)
    for organization in (ours.sursa, theirs):
        organization.emit("card.updated")
    output = refused(ours, "connect", "--replace-endpoint", SURSA_ADMIN_KEY=theirs.admin_key)
    assert "is of organization 2" in output


def test_another_organizations_key_does_not_disconnect_the_stack(ours, theirs):
    theirs.emit("card.updated")
    assert "is of organization 2" in refused(ours, "disconnect", SURSA_ADMIN_KEY=theirs.admin_key)
    assert works(ours)


def test_another_organizations_key_brings_nothing_in_from_its_feed(ours, theirs):
    theirs.emit("card.updated")
    ours.time.advance(minutes=20)
    before = ours.rows()
    arguments = ("reconcile", "--since", "1h", "--trust-scope")
    ours.cli(*arguments, env={"SURSA_ADMIN_KEY": theirs.admin_key}, code=1)
    assert (ours.rows(), ours.inbox.setup.progress.read().blind_spans) == (before, [])


def test_a_new_key_of_the_same_organization_is_taken(ours):
    def new_key():
        return {"SURSA_ADMIN_KEY": ours.sursa.issue_key("admin", ["webhooks:manage"])}

    assert "Store the admin key" in ours.cli("connect", "-y", env=new_key())
    ours.cli("disconnect", "-y")
    assert "Change any card" in refused(ours, "connect", **new_key())
    ours.event("question.unanswered")
    ours.cli("connect", "-y", env=new_key())
    assert works(ours)


def test_a_key_that_is_kept_out_of_aws_is_recognized_after_a_disconnect(world, monkeypatch):
    just_deployed(world, monkeypatch).cli("connect", *FLAGS, "--no-store-admin-key", "-y")
    world.cli("disconnect", "-y")
    world.cli("connect", "-y")
    assert works(world)


@pytest.mark.parametrize("adopts", [False, True])
def test_replacing_an_endpoint_takes_a_flag(ours, monkeypatch, adopts):
    flags = []
    del ours.sursa.endpoints[ours.endpoint.id]
    if adopts:
        other = ours.sursa.register(URL, ["card.*"], ["support"])
        flags = ["--adopt", other.id]
        monkeypatch.setenv("SURSA_WEBHOOK_SECRET", other.secret)
    assert "--replace-endpoint" in refused(ours, "connect", *flags)
    ours.cli("connect", *flags, "--replace-endpoint", "-y")
    assert works(ours)


def test_without_an_admin_key_another_endpoint_takes_the_flag_even_after_a_disconnect(ours, monkeypatch):
    ours.cli("connect", "--no-store-admin-key", "-y")
    ours.cli("disconnect", "-y")
    monkeypatch.delenv("SURSA_ADMIN_KEY")
    other = ours.sursa.register(URL, ["card.*"], ["support"])
    monkeypatch.setenv("SURSA_WEBHOOK_SECRET", other.secret)
    assert "--replace-endpoint" in refused(ours, "connect", "--adopt", other.id)
    ours.cli("connect", "--adopt", other.id, "--replace-endpoint", "-y")
    assert works(ours)


@pytest.mark.parametrize("stalled", [False, True])
def test_a_rotation_that_overlaps_disconnect_and_connect_leaves_the_new_secret(ours, monkeypatch, stalled):
    api, codes = ours.sursa.api, []

    def reconnect_before_the_reply(method, target, headers, body):
        reply = api(method, target, headers, body)
        if "rotate-secret" in target and not codes:
            ours.time.advance(100 * stalled)
            codes.append(ours.cli("disconnect", "-y", code=int(not stalled)))
            ours.cli("connect", "-y")
        return reply

    monkeypatch.setattr(ours.sursa, "api", reconnect_before_the_reply)
    if stalled:
        with pytest.raises(Busy):
            rotate(ours)
    else:
        rotate(ours)
        assert "Try again" in codes[0]
    assert works(ours)


@at_every_call("Rotator")
def test_deliveries_work_wherever_disconnect_and_connect_fall_in_a_rotation(
    world, crash, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    connected(world, monkeypatch)
    crash.arm(instead=lambda: [world.cli(command, "-y", code=None) for command in ("disconnect", "connect")])
    rotate(world)
    assert works(world)


def test_an_unfinished_rotation_of_the_old_endpoint_is_dropped(ours):
    ours.sursa.lose_reply("rotate-secret", times=4)
    with pytest.raises(SursaUnavailable):
        rotate(ours)
    ours.cli("disconnect", "-y")
    ours.cli("connect", "-y")
    rotate(ours, "daily", every_days=90)
    assert ([each.rotations for each in ours.sursa.endpoints.values()], works(ours)) == ([0], True)
