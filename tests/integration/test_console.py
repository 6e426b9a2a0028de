"""The console's guards and pages, through Flask's test client."""

import html
import json
import re
import socket
from unittest.mock import patch
from urllib.parse import urlencode

import pytest
from botocore.exceptions import ClientError
from moto import mock_aws

from sursa_inbox import GiveUp
from sursa_inbox.aws import alarms
from sursa_inbox.aws.clients import Clients
from sursa_inbox_tools.console import connection
from sursa_inbox_tools.console.changes import PLANNERS
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.stack_lookup import Stack
from tests.support.console import ORIGIN, ROOT, TOKEN, Browser, words

pytestmark = pytest.mark.in_memory

MARKUP = "<script>alert(1)</script>'\"\u202e{{7*7}}"


def park(world, app, object_id="c1", why="the index is down", **fields):
    event = world.event(object_id=object_id, **fields)
    app.on(event, GiveUp(why))
    world.deliver(event)
    return event


@pytest.fixture
def app(world):
    return world.consumer()


@pytest.fixture
def browser(world, app):
    return Browser(world)


@pytest.mark.parametrize("path", ["/", "/events", "/nowhere", "/?token=wrong", "/?token=é", "/plan/pause"])
def test_without_the_token_nothing_is_shown_or_read(world, path):
    stranger = Browser(world, signed_in=False)
    assert "Open the link" in stranger.text(path, 403)
    assert stranger.lookups == 0


def test_the_token_is_traded_for_a_cookie_and_leaves_the_address(world):
    reply = Browser(world, signed_in=False).get(f"/events?state=parked&token={TOKEN}")
    assert reply.location == f"{ORIGIN}{ROOT}/events?state=parked"
    cookie = reply.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie and TOKEN not in cookie


@pytest.mark.parametrize("host", ["console.example:9000", "127.0.0.1:9001", "127.0.0.1"])
def test_another_host_is_refused_even_with_the_token(world, browser, host):
    browser.get("/")
    reply = browser.get(f"/?token={TOKEN}", Host=host)
    assert reply.status_code == 403
    assert world.resources.stack not in reply.text


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:9001"},
        {"Origin": ORIGIN, "Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_change_needs_the_consoles_own_origin(world, browser, headers):
    path = "/plan/pause?consumer=app"
    assert browser.post(path, headers, ticket=browser.ticket(path)).status_code == 403
    assert not world.inbox.pauses.all()


def test_a_page_on_another_port_cannot_load_the_console_but_can_link_to_it(browser):
    assert browser.get("/", **{"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "image"}).status_code == 403
    assert (
        browser.get("/", **{"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}).status_code == 200
    )


def test_read_only_offers_no_change_and_refuses_each(world, app):
    event, viewer = park(world, app), Browser(world, read_only=True)
    for page in ("/", "/failures", f"/event?id={event['id']}"):
        assert "/plan/" not in viewer.get(page).text
    for verb in PLANNERS:
        reply = viewer.post(f"/plan/{verb}?consumer=app&id={event['id']}")
        assert reply.status_code == 403 and "read-only" in reply.text


def test_every_page_keeps_text_as_text_and_needs_only_its_own_files(world, app, browser):
    event = park(world, app, MARKUP, MARKUP, title=MARKUP)
    browser.agree("/plan/pause?consumer=app", reason=MARKUP)
    one = f"/event?id={event['id']}"
    hostile = [
        one,
        browser.link(one, "/object"),
        "/failures",
        "/audit",
        "/events?" + urlencode({"text": MARKUP}),
    ]
    for page in [*hostile, "/", "/events", "/plan/resume?consumer=app"]:
        reply = browser.get(page)
        assert reply.status_code == 200
        assert ("<script>alert(1)" in html.unescape(reply.text)) == (page in hostile), page
        assert not re.search(r"<script>|<style| style=|\son\w+=|\u202e", reply.text), page
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]
        assert reply.headers["Cache-Control"] == "no-store"
    for asset in re.findall(r'<(?:link|script)[^>]* (?:href|src)="([^"]+)"', reply.text):
        with browser.get(asset) as found:
            assert asset.startswith("/") and found.status_code == 200


def test_empty_pages_say_what_to_do(browser):
    assert "sursa-inbox connect" in browser.text("/")
    assert "sursa-inbox trigger" in browser.text("/events")
    assert "Nothing is failing" in browser.text("/failures")
    assert "sursa-inbox audit" in browser.text("/audit")
    assert "matched exactly" in browser.text("/object?type=card&id=c9")


@pytest.mark.parametrize(
    "path",
    [
        "/events?since=soon",
        "/events?state=odd",
        "/events?after=x",
        "/audit?day=x",
        "/audit?day=9999-12-31",
        "/event",
        "/plan/skip",
        "/failures?consumer=typo",
    ],
)
def test_a_bad_address_gets_a_page_and_no_traceback(browser, path):
    assert browser.get(path).status_code in (400, 409)


def test_events_are_filtered_and_paged(world, browser):
    events = [world.event(object_id=f"c{n}") for n in range(52)] + [world.event("card.verified")]
    for event in events:
        world.time.advance(1)
        world.post(event)
    first = "/events?type=card.updated&since="
    pages = browser.get(first).text, browser.get(browser.link(first, "/events?after")).text
    shown = [found for page in pages for found in re.findall(r"/event\?id=(\w+)", page)]
    assert shown == [event["id"] for event in reversed(events[:-1])]


def test_the_overview_counts_what_was_handled_and_what_is_parked(world, app, browser):
    world.deliver(*(world.event(object_id=f"c{n}") for n in range(2, 5)))
    park(world, app)
    assert "running 1 3 0 ms / 0 ms 0 ms / 0 ms 0 1 Pause" in browser.text("/")
    assert "4 events in the last 24 hours" in browser.text("/")


def test_a_list_tells_the_event_that_failed_from_those_behind_it(world, app, browser):
    event = park(world, app)
    world.time.advance(1)
    world.deliver(world.event())
    assert re.findall("app (waiting|parked)", browser.text("/events")) == ["waiting", "parked"]
    assert re.findall("app (waiting|parked)", browser.text("/events?state=parked")) == ["parked"]
    assert "<summary>GiveUp: the index is down" in browser.get(f"/event?id={event['id']}").text


def test_sursa_is_asked_about_an_id_that_is_not_stored(world, browser):
    world.connect(reader=False)
    assert "unknown to Sursa" in browser.text(browser.get("/find?q=+evt_0+").location, 404)


def test_a_change_is_planned_first_then_made_once_and_recorded(world, app, browser):
    event = world.event()
    world.deliver(event)
    path = browser.link(f"/event?id={event['id']}", "/plan/replay")
    assert "Replay 1 event on 1 object in app" in browser.text(path)
    assert browser.post(path).status_code == 409
    ticket = browser.ticket(path)
    assert [browser.post(path, ticket=ticket, reason="a fix").status_code for _ in "12"] == [303, 409]
    world.process()
    assert app.tried == [event["id"]] * 2
    [action] = map(json.loads, world.cli("actions", "--json").splitlines())
    assert (action["what"], action["face"], action["reason"]) == ("replay", "console", "a fix")
    assert "a fix" in browser.text("/audit") and "a fix" in browser.text(f"/event?id={event['id']}")


@pytest.mark.parametrize(("verb", "outcome"), [("retry", "done"), ("skip", "skipped"), ("erase", "skipped")])
def test_a_parked_event_is_repaired_from_its_page(world, app, browser, verb, outcome):
    event = park(world, app, title="Payroll")
    page = browser.agree(browser.link(f"/event?id={event['id']}", f"/plan/{verb}"))
    world.process()
    assert world.outcome(event) == outcome
    assert ("Payroll" in browser.text(page)) == (verb != "erase")


def test_a_consumer_is_resumed_though_its_backlog_grows_meanwhile(world, browser):
    browser.agree(browser.link("/", "/plan/pause"))
    world.time.advance(5)
    path = browser.link("/", "/plan/resume")
    ticket = browser.ticket(path)
    world.deliver(event := world.event())
    assert browser.post(path, ticket=ticket).status_code == 303
    world.wait(seconds=60)
    assert world.outcome(event) == "done"


def test_a_group_that_has_grown_is_shown_again_and_its_job_can_be_cancelled(world, app, browser):
    park(world, app, "c1")
    path = browser.link("/failures", "/plan/retry-group")
    ticket = browser.ticket(path)
    park(world, app, "c2")
    park(world, app, "c3", "another cause")
    refused = browser.post(path, ticket=ticket)
    assert "has grown" in words(refused) and "Retry 2 lanes" in words(refused)
    assert not world.inbox.jobs.running()
    assert "0 objects ran, 2 waiting" in browser.text(browser.agree(path))
    assert "[removed]" not in browser.text("/audit"), "the record says which cause was retried"
    assert "the index is down" not in browser.text("/audit"), (
        "an error may quote a person, and a record is never erased"
    )
    browser.agree(browser.link("/", "/plan/cancel"))
    assert not world.inbox.jobs.running()


def test_a_days_receipt_shows_its_findings(world, app, browser):
    world.connect(reader=False)
    event = park(world, app)
    world.reconcile(24 * 60)
    text = browser.text("/audit")
    assert "1 failing" in text and "waits for app" in text and event["id"] in text


def test_expired_credentials_say_to_sign_in_and_are_then_read_anew(world, browser, monkeypatch):
    def expired(call):
        raise ClientError({"Error": {"Code": "ExpiredTokenException"}}, call.operation)

    with monkeypatch.context() as patch:
        patch.setattr(world, "answer", expired)
        for page in ("/", "/events", "/failures", "/audit"):
            text = browser.text(page, 502)
            assert "aws sso login" in text and world.resources.stack in text
    before = browser.lookups
    browser.text("/")
    assert browser.lookups == before + 1


def test_only_the_stacks_own_alarms_are_listed():
    with mock_aws():
        clients = Clients(region_name="us-east-1")
        for name in ("inbox-ParkedAlarm-A1b2", "inbox-AuditAlarm-C3", "inbox-staging-ParkedAlarm-D4"):
            clients["cloudwatch"].put_metric_alarm(AlarmName=name, MetricName="m", Namespace="n")
        clients["cloudwatch"].set_alarm_state(
            AlarmName="inbox-ParkedAlarm-A1b2", StateValue="ALARM", StateReason="-"
        )
        found = alarms.of_stack(clients, "inbox")
    assert {alarm.name: alarm.ringing for alarm in found} == {"Parked": True, "Audit": False}


@pytest.mark.parametrize("object_id", ["c<b>7", "ț" * 300], ids=["encoded", "shortened"])
def test_the_search_finds_an_object_by_its_printed_name(world, browser, object_id):
    world.post(event := world.event(object_id=object_id))
    printed = json.loads(world.cli("events", "--json"))["object"]
    assert event["id"] in browser.text(browser.get("/find?" + urlencode({"q": printed})).location)


def test_a_list_that_is_not_in_time_order_has_no_older_page(world, browser):
    for number in range(51):
        world.post(world.event(object_id=f"c{number}"))
    assert "Older" in browser.text("/events")
    by_state = browser.text("/events?state=new")
    assert "Next" in by_state and "Older" not in by_state


def test_a_ringing_alarm_is_at_the_top_and_a_change_bears_the_callers_name(world, browser, monkeypatch):
    name, own = f"{world.resources.stack}-ParkedAlarm-A1", type(world.clients).__getitem__
    with mock_aws():
        real = {service: Clients(region_name="us-east-1")[service] for service in ("cloudwatch", "sts")}
        monkeypatch.setattr(
            type(world.clients), "__getitem__", lambda self, key: real.get(key) or own(self, key)
        )
        browser.status = "UPDATE_COMPLETE"
        monkeypatch.setattr(connection, "describe_stack", lambda *_: None)
        real["cloudwatch"].put_metric_alarm(AlarmName=name, MetricName="m", Namespace="n")
        real["cloudwatch"].set_alarm_state(AlarmName=name, StateValue="ALARM", StateReason="-")
        assert "Parked began to ring" in browser.text("/").partition("Last delivery")[0]
        browser.agree("/plan/pause?consumer=app")
        assert f"By: {real['sts'].get_caller_identity()['Arn']}" in browser.text("/audit")


def test_no_cookie_is_for_a_path_that_another_server_could_know(world, browser):
    replies = (
        browser.get(f"/?token={TOKEN}"),
        browser.post(path := "/plan/pause?consumer=app", ticket=browser.ticket(path)),
    )
    assert [re.search("Path=([^;]*)", each.headers["Set-Cookie"])[1] for each in replies] == [f"{ROOT}/"] * 2
    assert ROOT not in browser.client.get("/", base_url=ORIGIN).text


@pytest.mark.parametrize("path", ["/", "/audit", "/alive"])
def test_a_dev_that_has_stopped_is_named_and_aws_is_not(world, monkeypatch, path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        stack = Stack(
            "local",
            world.template.outputs(),
            world.clients,
            local_aws=f"http://127.0.0.1:{closed.getsockname()[1]}",
        )
        monkeypatch.setattr(Browser, "find_stack", lambda _: stack)
        text = Browser(world).text(path, 502)
    assert "sursa-inbox dev does not answer" in text and "AWS" not in text


def test_the_overview_does_not_blame_the_admin_key_for_a_stack_that_was_disconnected(world, browser):
    world.connect()
    world.cli("disconnect", "--yes")
    assert world.inbox.admin_key.read().strip()
    assert "no admin key" not in browser.text("/")


def test_the_reason_why_a_job_waits_keeps_its_letter_case(world, app, browser):
    event = world.event()
    world.deliver(event)
    world.inbox.pauses.pause("app")
    world.cli("replay", "--consumer", "app", "--yes", "--detach")
    why = "it is held until 2030-01-31T12:00:00Z, as Sursa answered 429"
    with patch.object(Waits, "obstacle", return_value=why):
        assert "It is held until 2030-01-31T12:00:00Z, as Sursa answered 429" in browser.text("/")
