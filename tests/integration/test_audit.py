import json
from datetime import timedelta

import pytest

from sursa_inbox import GiveUp, wiring
from sursa_inbox_tools.simulator import Response
from tests.support.world import ids

in_memory = pytest.mark.in_memory
FEED = "/v1/webhook-events"


@pytest.fixture
def app(world):
    world.connect()
    return world.consumer()


def audit(world, *arguments, code=0):
    """The findings as (kind, id), and the summary."""
    lines = world.cli("audit", "--json", *arguments, code=code).splitlines()
    *findings, summary = (json.loads(line) for line in lines if line.startswith("{"))
    return sorted((each["finding"], each["id"]) for each in findings), summary


def forgery(world, event_id="evt_forged", **fields):
    event = {"id": event_id, "type": "card.updated", "created_at": world.time.now().isoformat()}
    return event | {"object": {"type": "card", "id": "forged"}, "data": {}} | fields


def slow_feed(world, monkeypatch, seconds):
    api = world.sursa.api

    def slow(method, path, *rest):
        world.time.advance(seconds if path.startswith(FEED) else 0)
        return api(method, path, *rest)

    monkeypatch.setattr(world.sursa, "api", slow)


def plant_each_finding(world, app):
    world.sursa.hide_from_role(world.endpoint.role, "card", "hidden")
    fine, missing, parked, altered, hidden = (
        world.event(object_id=name) for name in ("a", "b", "c", "d", "hidden")
    )
    app.on(parked, GiveUp("no"))
    world.deliver(fine, parked, altered | {"data": {"text": "PRIVATE" * 10_000}}, forgery(world))
    kinds = {"missing": missing, "unfinished": parked, "differs": altered, "withheld": hidden}
    return sorted([("not_in_feed", "evt_forged"), *((kind, event["id"]) for kind, event in kinds.items())])


def test_an_audit_names_each_kind_of_finding_changes_nothing_and_shows_no_body(world, app):
    expected = plant_each_finding(world, app)
    before = world.items()
    findings, summary = audit(world, code=1)
    assert (findings, summary["finished"], summary["failing"]) == (expected, 1, 4)
    text = world.cli("audit", code=1)
    assert "waits for app" in text
    assert "PRIVATE" not in text + str(world.logs)
    assert world.items() == before


@in_memory
@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_a_slow_feed_is_audited_in_slices_with_the_same_result(world, app, monkeypatch, order):
    world.sursa.feed_order, world.sursa.page_size = order, 2
    expected = plant_each_finding(world, app)
    for _ in range(9):
        world.deliver(world.event())
    slow_feed(world, monkeypatch, 50)
    findings, summary = audit(world, code=1)
    assert (findings, summary["finished"]) == (expected, 10)


@in_memory
def test_an_own_admin_key_audits_without_the_reconciler(world, app):
    missing, own = world.event(), {"SURSA_ADMIN_KEY": world.inbox.admin_key.read()}
    world.inbox.admin_key.write(" ")
    assert missing["id"] in world.cli("audit", code=1, env=own)
    assert "exhausted" in world.cli("show", missing["id"], code=1, env=own)
    assert not [call for call in world.calls if call.function == "Reconciler"]


@in_memory
def test_an_event_that_sursa_chose_not_to_send_is_listed_and_does_not_fail(world, app):
    world.sursa.hide_from_role(world.endpoint.role, "card", "c1")
    hidden = world.event()
    assert audit(world)[0] == [("withheld", hidden["id"])]
    world.reconcile()
    world.time.advance(days=10)
    assert audit(world)[0] == [("withheld", hidden["id"])]


@in_memory
def test_an_event_of_a_time_when_the_endpoint_was_disabled_fails(world, app):
    world.reconcile()
    world.endpoint.status = "disabled"
    lost = world.event()
    assert audit(world, code=1)[0] == [("withheld", lost["id"])]


@in_memory
@pytest.mark.parametrize("thin", [False, True])
def test_what_is_thin_erased_a_test_late_in_the_feed_or_young_is_no_finding(world, thin):
    world.connect(thin=thin)
    world.consumer()
    world.sursa.test_events_in_feed = True
    world.event(object_id="recovered")
    world.reconcile()
    erased = world.sursa.emit("card.updated", "erased")
    world.sursa.emit("card.updated", "plain")
    world.sursa.emit("card.updated", "late", feed_delay=timedelta(minutes=35))
    world.sursa.deliver()
    world.process()
    world.cli("erase", erased["id"], "-y")
    wiring.access(world.inbox).admin().send_test(world.endpoint.id)
    world.deliver(forgery(world, "probe_1", type="inbox.probe", test=True))
    world.sursa.emit("card.updated", "young")
    findings, summary = audit(world)
    assert findings == []
    assert [summary[name] for name in ("finished", "erased", "test", "on_its_way")] == [2, 1, 1, 1]


@in_memory
def test_bodies_are_compared_as_json(world, app):
    same, other = (world.event(data={"n": 1, "on": True, "name": "é"}) for _ in range(2))
    respelled = dict(reversed(same.items())) | {
        "data": {"name": "é", "on": True, "n": 1.0},
        "payload": "full",
    }
    world.deliver(json.dumps(respelled, indent=2, ensure_ascii=False).encode())
    world.deliver(other | {"data": other["data"] | {"on": 1}})
    assert audit(world, code=1)[0] == [("differs", other["id"])]


@in_memory
def test_a_span_goes_by_created_at_however_late_an_event_was_received(world, app):
    earlier, inside = world.event(), world.event(gap=3600)
    later = world.event(gap=3600)
    forged = forgery(world, created_at=inside["created_at"])
    world.time.advance(days=3)
    world.deliver(inside, forged)
    span = "--since", inside["created_at"], "--until", later["created_at"]
    findings, summary = audit(world, *span, code=1)
    assert (findings, summary["finished"]) == ([("not_in_feed", "evt_forged")], 1)
    assert {found for _, found in audit(world, code=1)[0]} == {*ids(earlier, later, forged)}


@in_memory
@pytest.mark.parametrize("age", [timedelta(days=2), timedelta(days=31), timedelta(days=4000)])
def test_a_forgery_is_found_in_the_span_of_its_arrival_whatever_time_it_claims(world, app, age):
    world.deliver(forgery(world, created_at=(world.time.now() - age).isoformat()))
    assert audit(world, "--since", "1h", code=1)[0] == [("not_in_feed", "evt_forged")]


@in_memory
def test_a_forgery_that_borrows_a_real_id_for_another_object_differs(world, app):
    real = world.event()
    world.deliver(real, forgery(world, real["id"]))
    assert audit(world, code=1)[0] == [("differs", real["id"])]


@in_memory
def test_a_span_that_ends_before_it_starts_is_refused(world, app):
    assert "not before its end" in world.cli("audit", "--since", "1h", "--until", "2h", code=1)


@in_memory
def test_show_asks_sursa_about_an_event_that_is_not_stored(world):
    world.connect(events=("card.*",))
    world.sursa.hide_from_role(world.endpoint.role, "card", "hidden")
    asked = {
        "evt_none": ("unknown", None),
        world.event("question.asked", "q1")["id"]: ("out_of_scope", None),
        world.event(object_id="hidden")["id"]: ("not_sent", None),
        world.event()["id"].upper(): ("on_its_way", "exhausted"),
        world.sursa.emit("card.updated", "c2", feed_delay=timedelta(hours=1))["id"]: (
            "on_its_way",
            "pending",
        ),
    }
    before = world.items()
    for event_id, expected in asked.items():
        answer = json.loads(world.cli("show", event_id, "--json", code=1))
        assert (answer["answer"], answer["delivery"]) == expected
        assert "There is no event" in world.cli("show", event_id, code=1)
    assert world.items() == before


@in_memory
def test_a_forged_id_that_sursa_refuses_to_look_up_does_not_stop_the_audit(world, app):
    world.deliver(forgery(world, "odd"))
    world.sursa.fail(f"{FEED}/odd", Response(400))
    assert audit(world, code=1)[0] == [("not_in_feed", "odd")]


def circling_feed(world, monkeypatch, after=0):
    api, pages = world.sursa.api, []

    def circling(method, path, *rest):
        if path.startswith(f"{FEED}?"):
            pages.append(path)
            assert len(pages) < 100
            if len(pages) > after:
                page = {"data": [], "next_cursor": "p2" if "p1" in path else "p1"}
                return Response(200, body=json.dumps(page).encode())
        return api(method, path, *rest)

    monkeypatch.setattr(world.sursa, "api", circling)
    return pages


@in_memory
def test_cursors_that_go_round_end_the_audit_with_an_error(world, app, monkeypatch):
    pages = circling_feed(world, monkeypatch)
    assert "cursor" in world.cli("audit", code=1)
    assert len(pages) < 10


@in_memory
def test_a_body_that_claims_to_be_thin_on_a_full_endpoint_differs(world, app):
    event = world.event()
    world.deliver({name: value for name, value in event.items() if name != "data"} | {"payload": "thin"})
    assert audit(world, code=1)[0] == [("differs", event["id"])]


@in_memory
def test_an_audit_that_can_vouch_for_no_day_fails(world, app):
    assert "Cannot vouch" in world.cli("audit", "--since", "90d", "--until", "60d", code=1)
