"""`forward`, against a loopback server and moto."""

import json
import logging
import socket
import struct
import subprocess
import sys
from base64 import b64encode, urlsafe_b64encode
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from unittest.mock import patch

import boto3
import pytest
from botocore.exceptions import ClientError
from moto import mock_aws
from moto.core.exceptions import JsonRESTError
from moto.events.models import EventsBackend
from standardwebhooks import Webhook

from sursa_inbox import Consumer, Context, Event, GiveUp, RetryLater, clock, forward
from sursa_inbox.errors import ConsumerError, ForwardError, SecretError
from sursa_inbox.testing import make_event, run

KEY = b"\xfb\xff\xfe" * 10 + b"\x01"  # its base64 has +, / and padding
SECRET = "whsec_" + b64encode(KEY).decode()


def body(text="é", object_id="c1", event_id="evt_1"):
    fields = {
        "id": event_id,
        "type": "card.updated",
        "created_at": "2026-03-04T05:06:07Z",
        "data": {"t": text},
    }
    fields["object"] = object_id and {"type": "card", "id": object_id}
    return json.dumps(fields, ensure_ascii=False, indent=3).encode()


def call(handler, raw=None, replay=None):
    event = Event.from_body(raw := raw or body())
    key = f"team:{event.id}"
    context = Context(
        order="next", source="delivery", attempt=1, replay=replay, idempotency_key=key, body=raw
    )
    handler(event, context)


class Endpoint(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.path, dict(self.headers), self.body, self.client_address))
        status, headers = self.server.answers.pop(0) if self.server.answers else (200, {})
        if status == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        for early in headers.pop("early", ()):
            self.wfile.write(f"HTTP/1.1 {early} Early\r\nLink: </a.css>\r\n\r\n".encode())
        said = headers.pop("said", b"ok")
        self.send_response(status)
        for name, value in (
            ({} if "transfer-encoding" in headers else {"content-length": len(said)}) | headers
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(said)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("TEAM_SECRET", SECRET)
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.requests, server.answers, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        server.forward = forward.http(server.url + "/hooks/", secret="TEAM_SECRET")
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "pasted",
    [SECRET, f'"{SECRET}"\n', f" '{SECRET}'\r\n", "whsec_" + urlsafe_b64encode(KEY).decode().rstrip("=")],
)
def test_a_stock_library_verifies_the_stored_bytes_however_the_secret_was_pasted(server, monkeypatch, pasted):
    monkeypatch.setenv("TEAM_SECRET", pasted)
    call(server.forward, raw := body(event_id="evt.1\r\nx: ☃"))
    [(path, headers, sent, _)] = server.requests
    assert (path, sent, headers["content-type"]) == ("/hooks/", raw, "application/json")
    assert Webhook(SECRET).verify(sent, headers) == json.loads(raw)
    assert "." not in headers["webhook-id"]


def test_during_a_rotation_either_secret_verifies(server, monkeypatch):
    newer = "whsec_" + b64encode(b"n" * 32).decode()
    monkeypatch.setenv("TEAM_SECRET", f"{newer} {SECRET}")
    call(server.forward)
    assert all(Webhook(each).verify(body(), server.requests[0][1]) for each in (newer, SECRET))


def test_a_malformed_secret_is_named_but_not_quoted(server, monkeypatch):
    monkeypatch.setenv("TEAM_SECRET", "hunter2")
    with pytest.raises(SecretError, match="TEAM_SECRET must be") as raised:
        call(server.forward)
    assert "hunter2" not in str(raised.value) and not server.requests


@pytest.mark.parametrize(("late", "replay_keeps_it"), [("deliver", True), ("skip", False)])
def test_the_id_survives_a_retry_and_changes_for_the_replay_of_a_skip_consumer(server, late, replay_keeps_it):
    team, event = Consumer("team", late=late), make_event("card.updated")
    team.on("*")(server.forward)
    run(team, [event])
    run(team, [event], attempt=2)
    run(team, [event], replay="replay-1")
    run(team, [make_event("card.updated")])
    first, retry, replay, other = (request[1]["webhook-id"] for request in server.requests)
    assert (first == retry != other, first == replay) == (True, replay_keeps_it)


@pytest.mark.parametrize(
    ("status", "headers", "error", "words"),
    [
        (307, {"location": "/elsewhere"}, ForwardError, "Redirects are not followed"),
        (400, {}, ForwardError, "answered 400"),
        (500, {"retry-after": "5"}, ForwardError, "answered 500"),
        (429, {}, ForwardError, "answered 429"),
        (503, {"retry-after": "soon"}, ForwardError, "answered 503"),
        (503, {"retry-after": "-5"}, ForwardError, "answered 503"),
        (410, {}, GiveUp, "gone"),
        (413, {}, GiveUp, "too large"),
        ("reset", {}, ForwardError, "no answer"),
    ],
)
def test_only_2xx_succeeds(server, status, headers, error, words):
    server.answers = [(status, headers)]
    with pytest.raises(error, match=words):
        call(server.forward)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("status", "header", "seconds"),
    [
        (429, "30", 30),
        (503, "0", 1),
        (429, "9" * 5000, 3600),
        (503, "Fri, 31 Dec 9999 23:59:59 GMT", 3600),
        (503, "Sun, 06 Nov 1994 08:49:37 GMT", 1),
    ],
    ids=lambda value: str(value)[:12],
)
def test_retry_after_holds_the_whole_consumer_for_a_sane_time(server, status, header, seconds):
    server.answers = [(status, {"retry-after": header})]
    with pytest.raises(RetryLater) as raised:
        call(server.forward)
    assert (raised.value.seconds, raised.value.whole_consumer) == (seconds, True)


def test_a_success_does_not_wait_for_a_huge_reply(server):
    server.answers = [(202, {"content-length": str(10**12)})]
    call(server.forward)
    call(server.forward)
    assert len(server.requests) == 2


def test_a_connection_is_kept_while_busy_and_replaced_once_reset_or_idle(server, monkeypatch):
    server.answers = [(200, {}), (200, {}), ("reset", {})]
    for _ in range(2):
        call(server.forward)
    with pytest.raises(RetryLater):
        call(server.forward)
    call(server.forward)
    later = clock.now() + timedelta(minutes=1)
    monkeypatch.setattr(clock, "now", lambda: later)
    call(server.forward)
    first, second, reset, again, after_idling = (request[3] for request in server.requests)
    assert first == second == reset != again != after_idling


def test_a_call_makes_one_request_and_a_dropped_connection_costs_an_attempt_only_the_second_time(server):
    server.answers = [(200, {}), ("reset", {})] * 2
    for outcome in (RetryLater, ForwardError):
        call(server.forward, body(event_id="healthy"))
        with pytest.raises(outcome):
            call(server.forward)
    assert len(server.requests) == 4


def test_credentials_and_tokens_in_the_address_reach_only_the_endpoint(server, caplog):
    caplog.set_level(logging.DEBUG)
    url = server.url.replace("//", "//me:hush%40@") + "/hush?token=hush"
    handler = forward.http(url, secret="TEAM_SECRET")
    server.answers = [("reset", {}), (500, {"not a header\r\nbroken": ""}), (410, {})]
    for _ in range(3):
        with pytest.raises((ForwardError, GiveUp)) as raised:
            call(handler)
        assert "hush" not in f"{raised.value} {handler!r} {caplog.text}"
    path, headers, *_ = server.requests[0]
    assert (path, headers["authorization"]) == (
        "/hush?token=hush",
        "Basic " + b64encode(b"me:hush@").decode(),
    )


@pytest.mark.parametrize(
    ("declare", "fix"),
    [
        (lambda: forward.http("http://team.invalid/hush", secret="NAME"), "https://"),
        (lambda: forward.http("https://me:hush@team.invalid:port/", secret="NAME"), "https://"),
        (lambda: forward.http(None, secret="NAME"), "https://"),
        (lambda: forward.http("https://team.invalid", secret="whsec_hush"), "name of a secret"),
        (lambda: forward.sqs("arn:aws:sqs:eu-west-1:123456789012:cards"), "queue's URL"),
        (lambda: forward.eventbridge(""), "name of a bus"),
    ],
)
def test_a_mistake_in_the_declaration_names_the_fix_and_quotes_nothing(declare, fix):
    with pytest.raises(ConsumerError, match=fix) as raised:
        declare()
    assert "hush" not in str(raised.value) and raised.value.__context__ is None


@pytest.fixture
def sqs():
    with mock_aws():
        yield boto3.client("sqs", region_name="ap-southeast-2")  # not the stack's region


def create(sqs, name, **attributes):
    attributes |= {"FifoQueue": "true"} if name.endswith(".fifo") else {}
    return sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]


def received(sqs, url):
    reply = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, MessageSystemAttributeNames=["All"])
    return reply.get("Messages", [])


def test_a_standard_queue_gets_the_body_and_the_log_does_not(sqs, caplog):
    url = create(sqs, "cards")
    with caplog.at_level(logging.DEBUG):
        call(forward.sqs(f" {url}\n"), raw := body("hush 😀"))
    assert [message["Body"].encode() for message in received(sqs, url)] == [raw]
    assert "hush" not in caplog.text


def test_a_fifo_queue_drops_a_retry_but_not_a_replay_and_keeps_the_order(sqs):
    handler = forward.sqs(url := create(sqs, "cards.fifo"))
    first, second = body(), body(event_id="evt_2")
    for raw, replay in [
        (first, None),
        (first, None),
        (second, None),
        (first, "r1"),
        (first, "r1"),
        (first, "r2"),
    ]:
        call(handler, raw, replay)
    messages = received(sqs, url)
    assert [message["Body"].encode() for message in messages] == [first, second, first, first]
    assert {message["Attributes"]["MessageGroupId"] for message in messages} == {"card:c1"}


def test_any_id_gives_a_group_and_a_deduplication_id_that_sqs_allows(sqs):
    handler = forward.sqs(url := create(sqs, "cards.fifo"))
    for number, name in enumerate(["a b☃", "x" * 150, "x" * 151, None]):
        call(handler, body(object_id=name, event_id=f"é {number}" * 99))
    names = ("MessageGroupId", "MessageDeduplicationId")
    ids = {message["Attributes"][name] for message in received(sqs, url) for name in names}
    assert len(ids) == 8 and all(len(each) <= 128 and all("!" <= c <= "~" for c in each) for each in ids)


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        (body("\uffff"), r"U\+FFFF"),
        (body("é" * 524_288), "too large for SQS"),
        (body("x" * 2000), "MaximumMessageSize"),
        (body().decode().encode("utf-16"), "not UTF-8"),
    ],
    ids=["character", "size", "the queue's size", "encoding"],
)
def test_a_body_that_sqs_cannot_take_parks_with_the_reason(sqs, raw, reason):
    url = create(sqs, "cards", MaximumMessageSize="1024")
    with pytest.raises(GiveUp, match=reason):
        call(forward.sqs(url), raw)
    assert not received(sqs, url)


def test_a_missing_queue_is_a_failure_that_is_retried(sqs):
    with pytest.raises(ClientError):
        call(forward.sqs(create(sqs, "cards") + "-typo"))


def test_a_bus_in_another_region_gets_the_event(sqs):
    events = boto3.client("events", region_name="ap-southeast-2")
    arn = events.create_event_bus(Name="team")["EventBusArn"]
    with patch.object(
        EventsBackend, "put_events", autospec=True, side_effect=EventsBackend.put_events
    ) as put:
        call(forward.eventbridge(arn))
    assert put.call_args.args[1] == [
        {
            "EventBusName": arn,
            "Source": "sursa",
            "DetailType": "card.updated",
            "Detail": body().decode(),
            "Time": Event.from_body(body()).created_at.replace(tzinfo=None),
        }
    ]


def test_a_missing_bus_fails_before_an_event_can_be_dropped(sqs):
    with pytest.raises(ClientError, match=r"ResourceNotFound.*DescribeEventBus"):
        call(forward.eventbridge("typo"))


def test_a_denied_check_of_the_bus_is_a_failure_unless_the_bus_is_in_another_account(sqs, monkeypatch):
    def deny(*_):
        raise JsonRESTError("AccessDeniedException", "Not authorized.")

    monkeypatch.setattr(EventsBackend, "describe_event_bus", deny)
    monkeypatch.setattr(EventsBackend, "put_events", lambda *_: [{"EventId": "1"}])
    own = boto3.client("sts", region_name="us-east-1").get_caller_identity()["Account"]
    call(forward.eventbridge("arn:aws:events:us-east-1:999999999999:event-bus/team"))
    with pytest.raises(ClientError, match="AccessDenied"):
        call(forward.eventbridge(f"arn:aws:events:us-east-1:{own}:event-bus/team"))


def test_a_failed_entry_is_a_failure(sqs, monkeypatch):
    failed = [{"ErrorCode": "ThrottlingException", "ErrorMessage": "Rate exceeded."}]
    monkeypatch.setattr(EventsBackend, "put_events", lambda *_: failed)
    with pytest.raises(ForwardError, match="ThrottlingException"):
        call(forward.eventbridge("default"))


def test_an_event_too_large_for_eventbridge_parks(sqs):
    with pytest.raises(GiveUp, match="too large for EventBridge"):
        call(forward.eventbridge("default"), body("x" * (2**20 - len(body("")) - 20)))


def test_importing_the_package_loads_no_forwarder():
    code = (
        "import sys, sursa_inbox; assert not {'sursa_inbox.forward', 'urllib3', 'boto3'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("header", "seconds"), [("120.0", 120), (" 2.5 ", 2.5), ("0.2", 1), ("120, 120", 120)]
)
def test_a_retry_after_with_a_fraction_is_a_wait(server, header, seconds):
    server.answers.append((429, {"Retry-After": header}))
    with pytest.raises(RetryLater) as raised:
        call(server.forward)
    assert raised.value.seconds == seconds


def test_the_final_status_counts_and_not_the_hints_before_it(server):
    server.answers += [(200, {"early": [103, 102, 100]}), (500, {"early": [103]})]
    call(server.forward)
    with pytest.raises(ForwardError, match="answered 500"):
        call(server.forward)


def test_a_refusal_keeps_the_start_of_its_explanation(server):
    server.answers.append((422, {"said": b'{"error":\n "no title"} \x1b' + b"x" * 5000}))
    with pytest.raises(ForwardError, match=r"""answered 422: '{"error": "no title"} \\x1bx{200,300}'$"""):
        call(server.forward)


@pytest.mark.parametrize(
    ("status", "reply"),
    [
        (422, {"retry-after": "5", "said": b"no title"}),
        (429, {"retry-after": "soon", "said": b"no title"}),
        (422, {"transfer-encoding": "chunked", "said": b"2\r\nno\r\n6\r\n title\r\n0\r\n\r\n"}),
    ],
)
def test_any_refusal_that_is_no_wait_keeps_its_explanation_and_its_connection(server, status, reply):
    server.answers.append((status, dict(reply)))
    with pytest.raises(ForwardError, match=f"answered {status}: 'no title'$"):
        call(server.forward)
    call(server.forward)
    assert len({address for *_, address in server.requests}) == 1


def test_a_reply_that_repeats_the_address_does_not_put_it_into_the_error(server):
    server.answers.append((404, {"said": b"Cannot POST /hooks/s3cr3t-token?key=an0ther one"}))
    with pytest.raises(ForwardError, match=r"Cannot POST /hooks/…\?key=…'"):
        call(forward.http(f"{server.url}/hooks/s3cr3t-token?key=an0ther%20one", secret="TEAM_SECRET"))


@pytest.mark.parametrize("connection", ["close", "keep-alive"])
def test_an_explanation_that_never_comes_is_not_waited_for(server, monkeypatch, connection):
    monkeypatch.setattr("sursa_inbox.forward.webhook.EXPLANATION_SECONDS", 0.01)
    server.answers.append((410, {"said": b"", "connection": connection, "content-length": "999999"}))
    monkeypatch.setattr(Endpoint, "finish", lambda self: self.rfile.read())
    with pytest.raises(GiveUp):
        call(server.forward)
