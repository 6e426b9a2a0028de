import base64
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

import pytest
import urllib3
from standardwebhooks import Webhook

from sursa_inbox_tools.simulator import Response, Sursa, new_secret, post, serve, sign

START = datetime(2030, 1, 1, tzinfo=UTC)
URL = "http://127.0.0.1/hook"
FEED = "/v1/webhook-events"
CASES = json.loads((Path(__file__).parents[1] / "cases/signatures.json").read_text(encoding="utf-8"))["cases"]


class World:
    """A Sursa with a virtual clock and a receiver that records."""

    def __init__(self):
        self.time = START
        self.receiver = lambda: Response(204)
        self.headers, self.bodies = [], []
        self.sursa = Sursa(lambda: self.time, self.receive, seed=1)

    def receive(self, _url, headers, body):
        self.headers.append(headers)
        self.bodies.append(json.loads(body))
        return self.receiver()

    def run(self):
        while due := self.sursa.next_attempt_at():
            self.time = max(self.time, due)
            self.sursa.deliver()

    def call(self, method, target, fields=None, key=None, once=None):
        headers = {"Authorization": f"Bearer {key or self.sursa.admin_key}"}
        if once:
            headers["Idempotency-Key"] = once
        answer = self.sursa.api(method, target, headers, json.dumps(fields).encode() if fields else b"")
        return answer.status, json.loads(answer.body or "null")

    def listing(self, path, key=None, between_pages=lambda: None, **query):
        items = []
        while True:
            _, page = self.call("GET", f"{path}?{urlencode(query)}", key=key)
            items += page["data"]
            if page["next_cursor"] is None:
                return items
            query = {"cursor": page["next_cursor"]}
            between_pages()


@pytest.fixture
def world():
    return World()


@pytest.fixture
def sursa(world):
    return world.sursa


def test_the_reference_library_accepts_a_signature_from_each_secret():
    secrets = [new_secret(), new_secret()]
    headers = sign(secrets, "evt_1", int(datetime.now(UTC).timestamp()), b'{"a":1}')
    for secret in secrets:
        key = base64.urlsafe_b64decode(secret.removeprefix("whsec_") + "=")
        assert Webhook(key).verify(b'{"a":1}', headers) == {"a": 1}


@pytest.mark.parametrize("case", [case for case in CASES if case["valid"]], ids=lambda case: case["name"])
def test_signatures_equal_those_made_with_openssl(case):
    given = {name.lower(): value for name, value in case["headers"].items()}
    timestamp = given.get("webhook-timestamp") or given["x-kb-signature"].split(",")[0][2:]
    made = sign(case["secrets"], given.get("webhook-id", ""), int(timestamp), case["body"].encode())
    signatures = made["webhook-signature"].split() + made["x-kb-signature"].split(",")[1:]
    assert any(signature in value for signature in signatures for value in given.values())


def test_a_secret_in_standard_base64_is_the_same_key():
    first, second = (sign([secret], "evt_1", 1, b"") for secret in ("whsec_--__4A", "whsec_++//4A=="))
    assert first["webhook-signature"] == second["webhook-signature"]


def test_a_seed_fixes_every_id_and_secret():
    first, second = World().sursa, World().sursa
    assert first.register(URL).secret == second.register(URL).secret
    assert first.emit("card.updated") == second.emit("card.updated")


def test_events_change_the_object_and_keep_their_own_copy(sursa):
    first = sursa.emit("card.published", title="Refunds")
    sursa.emit("card.verified")
    sursa.emit("card.archived")
    card = sursa.objects["card", "c1"]
    assert [card[name] for name in ("version", "status", "verified")] == [3, "archived", True]
    assert (first["data"]["card"]["version"], card["title"]) == (1, "Refunds")
    assert re.fullmatch("evt_[0-9a-f]{32}", first["id"])
    assert first["created_at"] == "2030-01-01T00:00:00Z"
    sursa.emit("card.deleted")
    assert sursa.objects == {}


@pytest.mark.parametrize(
    ("scope", "event_type", "expected"),
    [
        ({"events": ["card.*"]}, "card.updated", True),
        ({"events": ["card.*"]}, "cardboard.updated", False),
        ({"collections": [], "tags": []}, "card.updated", True),
        ({"collections": ["finance"]}, "card.updated", False),
        ({"tags": ["a", "b"]}, "card.updated", True),
        ({"tags": ["b"]}, "card.updated", False),
        ({"tags": ["b"]}, "question.unanswered", True),
        ({}, "person.updated", False),
        ({"role": "admin", "collections": ["finance"]}, "person.updated", True),
        ({"data_profile": "public"}, "card.updated", False),
    ],
)
def test_an_endpoint_gets_only_what_its_scope_allows(sursa, scope, event_type, expected):
    endpoint = sursa.register(URL, **scope)
    sursa.hide("public", "card", "c1")
    event = sursa.emit(event_type, tags=["a"])
    assert sursa.could_receive(endpoint, event) is expected
    assert sursa.deliver() == int(expected)


def test_later_changes_do_not_alter_who_could_receive_an_event(sursa):
    endpoint = sursa.register(URL, data_profile="public")
    event = sursa.emit("card.updated")
    sursa.hide("public", "card", "c1")
    endpoint.collections = ["finance"]
    assert sursa.could_receive(endpoint, event)


def test_a_thin_delivery_has_no_data(world, sursa):
    sursa.register(URL, payload="thin")
    event = sursa.emit("card.updated")
    sursa.deliver()
    assert "data" in event
    assert set(world.bodies[0]) == set(event) - {"data"} | {"sequence", "payload", "test"}


def test_nine_failures_exhaust_a_delivery_and_the_tenth_pauses_until_a_resume(world, sursa):
    endpoint, times = sursa.register(URL), []
    world.receiver = lambda: times.append(world.time) or Response(302)
    for _ in range(3):
        sursa.emit("card.updated")
    world.run()
    for index, minutes in enumerate([1, 5, 30, 120, 300, 600, 1440, 1440]):
        assert 0.8 <= (times[index + 1] - times[index]) / timedelta(minutes=minutes) <= 1.2
    assert [headers["x-kb-attempt"] for headers in world.headers] == list("1234567891")
    assert endpoint.status == "paused"
    world.receiver = lambda: Response(200)
    world.call("POST", f"/v1/webhooks/{endpoint.id}/resume")
    assert sursa.deliver() == 2
    listed = world.listing(f"/v1/webhooks/{endpoint.id}/deliveries", limit=2)
    assert [each["status"] for each in listed] == ["exhausted", "succeeded", "succeeded"]
    world.call("POST", f"/v1/webhooks/{endpoint.id}/deliveries/{listed[0]['id']}/redeliver")
    assert (sursa.deliver(), world.bodies[-1]) == (1, world.bodies[0])


@pytest.mark.parametrize(
    ("status", "value", "minutes"),
    [
        (429, "3600", 60),
        (503, "Tue, 01 Jan 2030 02:00:00 GMT", 120),
        (503, "9999999", 1440),
        (503, "soon", 1),
        (500, "3600", 1),
    ],
)
def test_retry_after_delays_the_next_attempt_by_a_day_at_most(world, sursa, status, value, minutes):
    world.receiver = lambda: Response(status, {"Retry-After": value})
    sursa.register(URL)
    sursa.emit("card.updated")
    sursa.deliver()
    assert round((sursa.next_attempt_at() - START) / timedelta(minutes=1)) == minutes


def test_gone_disables_the_endpoint(world, sursa):
    world.receiver = lambda: Response(410)
    endpoint = sursa.register(URL)
    sursa.emit("card.updated")
    world.run()
    assert (endpoint.status, endpoint.deliveries[0].answers) == ("disabled", [410])


def test_a_lost_answer_makes_a_duplicate_and_a_withheld_event_can_come_late(world, sursa):
    endpoint = sursa.register(URL)
    withheld = sursa.emit("card.updated", deliver=False)
    sursa.emit("card.archived")
    sursa.lose_answers()
    world.run()
    sursa.redeliver(endpoint, withheld["id"])
    world.run()
    assert [body["sequence"] for body in world.bodies] == [2, 2, 1]


def test_another_thread_can_call_in_during_a_delivery_but_not_overtake_it(world, sursa):
    endpoint, nested = sursa.register(URL), []
    with ThreadPoolExecutor(1) as pool:
        world.receiver = lambda: nested.append(pool.submit(sursa.deliver).result(5)) or Response(202)
        assert world.call("POST", f"/v1/webhooks/{endpoint.id}/test") == (200, {"status_code": 202})
        sursa.emit("card.updated")
        sursa.emit("card.updated")
        assert sursa.deliver() == 2
    assert nested == [0, 0, 0]
    assert [body["test"] for body in world.bodies] == [True, False, False]


def test_both_secrets_sign_until_the_overlap_ends_or_is_revoked(world, sursa):
    path = f"/v1/webhooks/{sursa.register(URL).id}"

    def signatures():
        world.call("POST", f"{path}/test")
        return len(world.headers[-1]["webhook-signature"].split())

    assert world.call("POST", f"{path}/rotate-secret", {"overlap_hours": 169})[0] == 400
    world.call("POST", f"{path}/rotate-secret")
    assert signatures() == 2
    world.time += timedelta(hours=24)
    assert signatures() == 1
    world.call("POST", f"{path}/rotate-secret")
    world.call("POST", f"{path}/revoke-previous-secret")
    assert signatures() == 1


def test_an_idempotency_key_recovers_a_lost_reply(world, sursa):
    endpoint = sursa.register(URL)
    path = f"/v1/webhooks/{endpoint.id}/rotate-secret"
    sursa.lose_reply("rotate-secret")
    assert world.call("POST", path, once="k") == (0, None)
    assert endpoint.rotations == 1
    assert world.call("POST", path, once="k") == (200, {"secret": endpoint.secret})
    assert endpoint.rotations == 1


def test_a_planned_failure_has_no_effect(world, sursa):
    sursa.fail("/webhooks", Response(503), after=1, times=2)
    assert [world.call("POST", "/v1/webhooks", {"url": URL})[0] for _ in range(4)] == [201, 503, 503, 201]
    assert (len(sursa.endpoints), len(sursa.requests)) == (2, 4)


def test_an_endpoint_shows_its_secret_only_when_created(world):
    _, created = world.call("POST", "/v1/webhooks", {"url": URL, "events": ["card.*"], "description": "x"})
    assert created.pop("secret").startswith("whsec_")
    assert world.listing("/v1/webhooks") == [created]
    assert world.call("DELETE", f"/v1/webhooks/{created['id']}")[0] == 204
    assert world.call("GET", f"/v1/webhooks/{created['id']}")[0] == 404


@pytest.mark.parametrize("fields", [{}, {"url": URL, "events": "*"}, {"url": URL, "payload": "some"}])
def test_a_malformed_endpoint_is_refused(world, fields):
    assert world.call("POST", "/v1/webhooks", fields)[0] == 400


def test_the_feed_needs_a_live_managing_key_and_the_feature(world, sursa):
    def code(key):
        return world.call("GET", FEED, key=key)[1]["error"]["code"]

    key = sursa.issue_key("admin")
    assert code(key) == code(sursa.issue_key(scopes=["webhooks:manage"])) == "auth.missing_scope"
    sursa.revoke_key(key)
    assert code(key) == "auth.invalid_key"
    sursa.webhooks_enabled = False
    assert code(sursa.admin_key) == "webhooks.feature_disabled"


@pytest.mark.parametrize("ties", ["true", "reversed", "shuffled"])
@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_paging_neither_skips_nor_repeats_while_events_are_added(world, sursa, order, ties):
    sursa.feed_order, sursa.tie_order, sursa.page_size = order, ties, 7
    events = [sursa.emit("card.updated", created_at=START - timedelta(seconds=n // 20)) for n in range(40)]
    listed = world.listing(FEED, between_pages=lambda: sursa.emit("card.updated"))
    listed = [event for event in listed if event in events][:: -1 if order == "newest" else 1]
    assert sorted(map(events.index, listed[:20])) == list(range(20, 40))
    assert sorted(map(events.index, listed[20:])) == list(range(20))
    assert (listed[20:] == events[:20]) is (ties == "true")
    assert (listed[20:] == events[:20][::-1]) is (ties == "reversed")


def test_the_feed_filters_by_type_and_time_and_forgets_after_thirty_days(world, sursa):
    expired = sursa.emit("card.updated", created_at=START - timedelta(days=31))
    older = sursa.emit("card.updated", created_at=START - timedelta(seconds=1))
    card, person = sursa.emit("card.updated"), sursa.emit("person.updated")
    assert world.listing(FEED, type="card.*", limit=1) == [older, card]
    assert world.listing(FEED, created_since=card["created_at"]) == [card, person]
    assert world.call("GET", f"{FEED}/{card['id']}") == (200, card)
    assert world.call("GET", f"{FEED}/{expired['id']}")[0] == 404
    sursa.extra_feed_items = ["junk"]
    assert world.listing(FEED, limit=1) == ["junk", older, card, person]


@pytest.mark.parametrize("query", ["limit=201", "limit=0", "cursor=x", "created_since=today"])
def test_a_malformed_feed_query_is_refused(world, query):
    assert world.call("GET", f"{FEED}?{query}")[0] == 400


def test_a_key_reads_only_the_objects_it_may_see(world, sursa):
    key = sursa.issue_key(collections=["support"])
    sursa.emit("card.published", "a/b c")
    sursa.emit("card.published", "c2", collection="finance")
    assert world.call("GET", "/v1/cards/a%2Fb%20c", key=key)[1]["id"] == "a/b c"
    assert [card["id"] for card in world.listing("/v1/cards", key=key)] == ["a/b c"]
    for path in ("/v1/cards/c2", "/v1/cards/c3", "/v1/widgets", "/elsewhere"):
        status, document = world.call("GET", path, key=key)
        assert (status, document["error"]["code"]) == (404, "resource.not_found")


def test_the_served_api_answers_over_http_and_can_drop_the_connection(sursa, capfd):
    headers = {"Authorization": f"Bearer {sursa.admin_key}"}
    with serve(sursa) as base:
        assert post(f"{base}/v1/webhooks", headers, json.dumps({"url": URL}).encode()).status == 201
        sursa.fail("/moved", Response(307, {"Location": f"{base}/v1/webhooks"}))
        assert post(f"{base}/moved", headers, b"").status == 307
        sursa.lose_reply("/webhooks")
        assert post(f"{base}/v1/webhooks", headers, b"").status == 0
    assert capfd.readouterr() == ("", "")


def test_a_refused_connection_is_status_zero():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert post(f"http://127.0.0.1:{closed.getsockname()[1]}/", {}, b"").status == 0


@pytest.mark.parametrize("url", ["https://hooks.invalid/", "http://127.0.0.1@hooks.invalid/", ""])
def test_nothing_is_sent_beyond_loopback(url, monkeypatch):
    monkeypatch.setattr(urllib3, "PoolManager", lambda **_: pytest.fail("a connection was prepared"))
    with pytest.raises(ValueError, match="loopback"):
        post(url, {}, b"")
    sursa = Sursa()
    endpoint = sursa.register(url)
    sursa.emit("card.updated")
    assert (sursa.deliver(), endpoint.deliveries[0].answers) == (1, [0])


@pytest.mark.parametrize(("order", "step"), [("oldest", 1), ("newest", -1)])
def test_deliveries_are_listed_either_way_for_as_long_as_they_are_kept(world, sursa, order, step):
    endpoint, events = sursa.register(URL), []
    sursa.delivery_order, sursa.page_size, sursa.deliveries_kept = order, 2, timedelta(days=5)
    for _ in range(7):
        events.append(sursa.emit("card.updated", deliver=False))
        sursa.emit("card.updated", listed=False)
        world.time += timedelta(days=1)
    listed = world.listing(f"/v1/webhooks/{endpoint.id}/deliveries")
    assert [(each["event_id"], each["created_at"], each["status"]) for each in listed] == [
        (event["id"], event["created_at"], "exhausted") for event in events[2:][::step]
    ]


def test_a_card_hidden_from_a_role_gets_no_delivery_and_no_read_until_it_is_shown(world, sursa):
    reader, admin, key = sursa.register(URL), sursa.register(URL, role="admin"), sursa.issue_key()
    sursa.hide_from_role("reader", "card", "c1")
    sursa.emit("card.updated")
    assert (len(reader.line), len(admin.line), world.call("GET", "/v1/cards/c1", key=key)[0]) == (0, 1, 404)
    sursa.show_to_role("reader", "card", "c1")
    sursa.emit("card.updated")
    assert (len(reader.line), len(admin.line), world.call("GET", "/v1/cards/c1", key=key)[0]) == (1, 2, 200)


def test_an_event_may_reach_the_feed_late_and_is_then_listed_by_its_own_time(world, sursa):
    late = sursa.emit("card.updated", feed_delay=timedelta(minutes=35))
    prompt = sursa.emit("card.updated")
    assert (world.listing(FEED), world.call("GET", f"{FEED}/{late['id']}")[0]) == ([prompt], 404)
    world.time += timedelta(minutes=35)
    assert (world.listing(FEED), world.call("GET", f"{FEED}/{late['id']}")[0]) == ([late, prompt], 200)


def test_the_feed_may_list_a_test_event_with_nothing_to_mark_it(world, sursa):
    sursa.test_events_in_feed = True
    world.call("POST", f"/v1/webhooks/{sursa.register(URL).id}/test")
    [listed], [sent] = world.listing(FEED), world.bodies
    assert (listed["id"], "test" in listed, sent["test"]) == (sent["id"], False, True)


def test_data_may_hold_only_the_id(sursa):
    sursa.id_only_data = True
    assert sursa.emit("card.deleted")["data"] == {"card": {"id": "c1"}}


def test_an_expired_cursor_is_refused_and_a_new_one_works(world, sursa):
    sursa.page_size = 1
    events = [sursa.emit("card.updated") for _ in range(2)]
    cursor = world.call("GET", FEED)[1]["next_cursor"]
    sursa.expire_cursors()
    assert world.call("GET", f"{FEED}?{urlencode({'cursor': cursor})}")[0] == 400
    assert world.listing(FEED) == events
