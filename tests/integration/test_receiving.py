import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from sursa_inbox_tools.project import SHIPPED
from sursa_inbox_tools.simulator import new_secret, sign
from tests.support.world import Killed, aws_error, ids


def sending(call):
    return call.operation == "SendMessage"


@pytest.mark.parametrize(("fault", "status"), [(aws_error(), 204), (Killed(), 500)])
def test_an_event_whose_notice_was_never_sent_runs_without_another_delivery(world, fault, status):
    app, event = world.consumer(), world.event()
    world.before(sending, fault)
    assert world.post(event) == status
    world.wait(minutes=1)
    assert app.done == ids(event)


def test_a_put_that_collides_with_its_own_first_try_still_runs_once(world):
    app, event = world.consumer(), world.event()
    world.before(
        lambda call: call.operation == "PutItem",
        lambda: world.clients["dynamodb"].put_item(**world.calls[-1].params),
    )
    world.deliver(event)
    assert app.done == ids(event)


@pytest.mark.in_memory
def test_the_same_delivery_on_20_connections_is_one_row_and_one_run(world):
    app, event, answers = world.consumer(), world.event(), []
    world.call_seconds = 0.01  # so that all 20 are under way at once
    for _ in range(20):
        world.spawn(lambda: answers.append(world.post(event)))
    world.time.advance(0.1)
    assert answers == [204] * 20
    world.process()
    assert (len(world.rows()), len(world.logged("event_stored")), app.done) == (1, 1, ids(event))


def test_another_id_header_on_the_earlier_format_is_a_duplicate(world):
    app, event = world.consumer(late="deliver"), world.event()
    body = json.dumps(event).encode()
    for header in ("evt_one", "evt_two"):
        headers = {"x-kb-signature": world.signed(body)["x-kb-signature"], "webhook-id": header}
        assert world.request(headers, body).status == 204
        world.process()
    assert app.done == ids(event)


@pytest.mark.parametrize(
    "object_id", [42, "two words", "crème brûlée", "x" * 300, "é" * 3000, "\ud800\x00", None]
)
def test_any_object_id_runs(world, object_id):
    app = world.consumer()
    event = world.event() | {"object": {"type": "card", "id": object_id}}
    if object_id is None:
        del event["object"]
    world.deliver(event)
    [(seen, _)] = app.calls
    assert (seen.object and seen.object.id) == (object_id and str(object_id))


def test_odd_text_in_an_id_a_type_or_a_field_name_runs(world):
    app = world.consumer()
    event = world.event() | {
        "id": "\udfff\x1b" * 900,
        "type": "a.\ud800" * 900,
        "\ud800": 1,
        "sequence": 10**60,
    }
    world.deliver(event, event)
    assert app.done == ids(event)


@pytest.mark.parametrize(
    "value",
    ["0.1", "1e400", "9" * 50, '"\uffff"', r'"\u0000"', r'"\ud800"', "[" * 100 + "]" * 100],
    ids=lambda value: ascii(value[:10]),
)
def test_odd_data_runs_and_is_stored_byte_for_byte(world, value):
    app, event = world.consumer(), world.event(data={"odd": "HERE"})
    body = json.dumps(event).replace('"HERE"', value).encode()
    world.deliver(body)
    assert app.calls[0][0].data == {"odd": json.loads(value)}
    assert world.row(event).body == body


@pytest.mark.parametrize("size", [500_000, 5_000_000])
def test_a_large_body_reaches_the_handler_whole(world, size):
    app, event = world.consumer(), world.event(data={"text": "x" * size})
    world.deliver(event, event)
    assert [seen.data for seen, _ in app.calls] == [event["data"]]


def test_a_large_body_is_kept_while_its_event_is_open_and_goes_with_its_row(world):
    def bodies():
        return world.clients["s3"].list_objects_v2(Bucket=world.resources.bucket)["KeyCount"]

    app = world.consumer(retry_for=0)
    closed, stuck = (world.event(object_id=name, data={"text": "x" * 99_000}) for name in "ab")
    app.on(stuck, ValueError())
    world.deliver(closed, stuck)
    world.wait(days=89)
    assert bodies() == 2
    world.wait(days=2)
    now = world.time.now().timestamp()
    left_to_dynamodb = [item["id"] for item in world.items() if item.get("expires_at", now + 1) <= now]
    assert (bodies(), left_to_dynamodb, world.row(stuck).erased) == (1, ids(closed), False)


def test_only_closed_events_expire(world):
    app, (closed, stuck) = world.consumer(), (world.event(), world.event())
    app.on(stuck, ValueError())
    world.deliver(closed, stuck)
    expiring = {item.get("id"): item["expires_at"] for item in world.items() if "expires_at" in item}
    assert expiring == {closed["id"]: world.time.now().timestamp() + 90 * 86400 + 1}


def test_unknown_types_and_fields_and_other_spellings_of_time_are_taken_as_usual(world):
    app = world.consumer("app", "card.*")
    unknown = world.event("hologram.rendered")
    offset = world.event() | {"created_at": "2026-12-31T11:59:58+02:00", "mood": "fine"}
    fraction = world.event() | {"created_at": "2026-12-31T09:59:59.123456789Z"}
    del fraction["data"]
    world.deliver(fraction, offset, unknown)
    (first, _), (second, _) = app.calls
    assert (first.created_at, first.mood) == (datetime(2026, 12, 31, 9, 59, 58, tzinfo=UTC), "fine")
    assert (second.id, second.data) == (fraction["id"], None)
    assert (world.row(unknown).state, world.unfinished()) == ("closed", [])


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"not json",
        b"\xff\xfe\x00",
        b"[1]",
        b"{}",
        b'{"type": "a.b"}',
        b"[" * 99_000,
        b'{"id":"e","type":"a.b"}',
    ],
    ids=lambda body: ascii(body[:20]),
)
def test_a_signed_body_that_is_no_event_is_kept_as_unreadable(world, body):
    app = world.consumer()
    world.deliver(body, body)
    [row] = world.rows()
    assert (row.state, world.inbox.events.body(row), app.calls) == ("unreadable", body, [])
    assert world.logged("event_unreadable")[0]["reason"] == row.reason


def test_a_test_event_is_stored_and_runs_no_handler(world):
    app, event = world.consumer(), world.event() | {"test": True}
    world.deliver(event)
    world.wait(minutes=5)
    assert (world.row(event).state, app.calls) == ("test", [])


@pytest.mark.parametrize(("value", "cause"), [(" ", "not set"), ("whsec_abc!", "not base64")])
def test_a_bad_secret_gives_503_and_a_log_line_with_the_cause(world, value, cause):
    world.inbox.signing_secret.write(value)
    answer = world.request(world.signed(b"{}"), b"{}")
    assert (answer.status, answer.headers, world.rows()) == (503, {"Retry-After": "30"}, [])
    assert cause in world.logged("receiver_unavailable")[0]["reason"]


def test_a_secret_pasted_with_quotes_and_a_newline_works(world):
    world.inbox.signing_secret.write(f'"{world.endpoint.secret}"\n')
    assert world.post(world.event()) == 204


def test_a_failing_table_gives_503_and_sursa_tries_again(world):
    app, event = world.consumer(), world.sursa.emit("card.updated")
    world.before(lambda call: call.operation == "PutItem", aws_error())
    world.sursa.deliver()
    world.time.advance(minutes=2)
    world.sursa.deliver()
    world.process()
    assert (world.endpoint.deliveries[0].answers, app.done) == ([503, 204], ids(event))


def test_a_forgery_gets_an_empty_400_and_writes_nothing(world):
    body = json.dumps(world.event()).encode()
    answer = world.request(sign([new_secret()], "evt_1", int(world.time.now().timestamp()), body), body)
    assert (answer.status, answer.body, world.items()) == (400, b"", [])


def test_a_secret_that_cannot_be_reread_is_used_for_60_s_at_most(world):
    statuses = [world.post(world.event())]
    for _ in range(2):
        world.before(lambda call: call.operation == "GetSecretValue", aws_error())
        statuses.append(world.post(world.event(gap=31)))
    assert statuses == [204, 204, 503]


def test_aws_calls_are_counted(world):
    def operations(action):
        world.calls.clear()
        action()
        return [call.operation for call in world.calls]

    world.consumer()
    world.deliver(world.event())
    event = world.event()
    assert operations(lambda: world.post(event)) == ["PutItem", "SendMessage"]
    assert len(operations(world.process)) == 6
    assert operations(lambda: world.post(event)) == ["PutItem"]


def test_the_receiver_does_not_import_pydantic():
    check = "import receiver, sys; print('pydantic' in sys.modules)"
    folder = SHIPPED / "functions/receiver"
    assert subprocess.check_output([sys.executable, "-c", check], cwd=folder, text=True) == "False\n"
