import json
from pathlib import Path

import pytest

from sursa_inbox.consumers.calls import Failed
from sursa_inbox_tools.simulator import Response
from tests.support.command import run


@pytest.fixture
def healthy(world):
    world.connect(events=("card.*",), collections=("support",))
    world.consumer("app", "card.updated")
    world.mirror()
    for _ in range(2):
        world.sursa.emit("card.updated")
    world.sursa.deliver()
    return world


def findings(world, code):
    lines = world.cli("doctor", "--json", code=code).splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


def test_a_healthy_stack_passes_and_nothing_changes(healthy):
    healthy.invoke("Processor", {"describe": True})  # the first run after a deploy records the consumers
    before = healthy.items()
    found = findings(healthy, 0)
    assert [each["check"] for each in found if each["status"] != "ok"] == ["assumed: Rotation"]
    assert (healthy.items(), {method for method, _ in healthy.sursa.requests}) == (before, {"GET"})
    assert not any(secret in repr(found) for secret in (healthy.endpoint.secret, *healthy.sursa.keys))


FAULTS = {
    "signing secret": (lambda w: w.inbox.signing_secret.write("abc"), "does not start with `whsec_`"),
    "admin key": (lambda w: w.sursa.revoke_key(w.sursa.admin_key), "wrong or revoked"),
    "reader key": (lambda w: w.inbox.reader_key.write(w.sursa.admin_key), "manages webhooks"),
    "endpoint": (lambda w: vars(w.endpoint).update(tags=["faq"]), "tags: faq, not (any)"),
    "scope": (
        lambda w: Path("samconfig.toml").write_text(
            '[default.sursa-inbox.scope]\nevents="*"\ncollections="support"'
        ),
        "events: *, not card.*",
    ),
    "recovery": (lambda w: w.time.advance(hours=3), "3 h old"),
    "assumed: Delivery": (lambda w: w.sursa.fail("deliveries", Response(200, body=b"[]")), '"Lists"'),
    "assumed: Errors": (lambda w: w.sursa.fail("wh_0000", Response(404)), "error format"),
    "assumed: Object card": (lambda w: w.sursa.fail("/v1/cards", Response(404)), "--object-path card=PATH"),
    "consumer typo": (lambda w: w.consumer("typo", "card.updatd"), "Did you mean card.updated?"),
    "consumer far": (lambda w: w.consumer("far", "question.*"), "outside the scope"),
    "consumer mirror": (lambda w: w.inbox.reader_key.write(" "), "set SURSA_READER_KEY"),
    "consumers.a": (
        lambda w: w.broken.update({"consumers.a": Failed("SyntaxError", "hunter2")}),
        "does not import: SyntaxError",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_fails_its_own_check_with_the_fix(healthy, name):
    spoil, words = FAULTS[name]
    spoil(healthy)
    failed = {each["check"]: each["text"] for each in findings(healthy, 1) if each["status"] == "fail"}
    assert list(failed) == [name]
    assert words in failed[name]


def finding(world, name, code=0):
    [found] = [each for each in findings(world, code) if each["check"] == name]
    return found["status"], found["text"]


def list_deliveries(world, *times):
    items = [{"id": n, "event_id": "e", "status": "succeeded"} | fields for n, fields in enumerate(times)]
    page = json.dumps({"data": items, "next_cursor": None}).encode()
    world.sursa.fail("deliveries", Response(200, body=page), times=9)


@pytest.mark.in_memory
@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_deliveries_may_be_sorted_either_way(healthy, order):
    healthy.sursa.delivery_order, healthy.sursa.page_size = order, 2
    healthy.time.advance(5)
    healthy.sursa.emit("card.updated")
    healthy.sursa.deliver()
    assert f"{order} first" in finding(healthy, "assumed: Delivery")[1]


@pytest.mark.in_memory
@pytest.mark.parametrize(
    ("items", "words"),
    [
        ([{}], "`created_at`: field required"),
        ([{"created_at": f"2026-10-0{n}"} for n in (1, 3, 2)], "not sorted"),
    ],
)
def test_deliveries_without_a_time_or_an_order_fail(healthy, items, words):
    list_deliveries(healthy, *items)
    status, text = finding(healthy, "assumed: Delivery", 1)
    assert (status, words in text) == ("fail", True)


SCOPE = "reader key's scope"


@pytest.mark.in_memory
def test_a_reader_key_from_before_the_endpoints_data_profile_is_named(healthy):
    healthy.endpoint.data_profile = "public"
    assert "has changed since the reader key" in finding(healthy, SCOPE, 1)[1]
    healthy.cli("connect", "--events", "card.*", "--collection", "support", "--data-profile", "public", "-y")
    healthy.sursa.hide("public", "card", "salaries")
    hidden = healthy.event(object_id="salaries")
    healthy.reconcile()
    status, text = finding(healthy, SCOPE)
    assert (healthy.row(hidden).state, status) == ("withheld", "warn")
    assert "more than the endpoint: it reads card salaries" in text

    healthy.inbox.reader_key.write(healthy.sursa.issue_key(collections=["support"], data_profile="public"))
    assert finding(healthy, SCOPE) == ("ok", "it agrees with the endpoint on 2 cards")


@pytest.mark.in_memory
def test_a_reader_key_with_other_collections_is_named(healthy):
    healthy.event(object_id="budget", collection="finance")
    healthy.inbox.reader_key.write(healthy.sursa.issue_key())
    assert "sees the collection finance" in finding(healthy, SCOPE, 1)[1]
    healthy.inbox.reader_key.write(healthy.sursa.issue_key(collections=["sales"]))
    assert "less than the endpoint: it cannot read card c1" in finding(healthy, SCOPE)[1]


@pytest.mark.in_memory
def test_masks_tags_moves_and_deletions_are_not_held_against_the_reader_key(world):
    world.connect(events=("card.updated", "card.deleted"), collections=("support",), tags=("faq",))
    world.event(object_id="untagged")
    world.event("card.verified", "unmasked", tags=["faq"])
    for card in ("kept", "moved", "deleted"):
        world.event(object_id=card, tags=["faq"])
    world.event(object_id="moved", tags=["faq"], collection="finance")
    world.event("card.deleted", "deleted", tags=["faq"], gap=0)
    world.reconcile()
    assert finding(world, SCOPE)[0] == "ok"


def test_offline_checks_the_consumers_against_samconfig(tmp_path):
    (tmp_path / "c").mkdir()
    (tmp_path / "c/a.py").write_text(
        'from sursa_inbox import *\nConsumer("a", late="skip").on("card.*")(print)'
    )
    assert run("doctor", "--offline", "--consumers", "c", cwd=tmp_path).returncode == 0
    (tmp_path / "samconfig.toml").write_text(
        '[default.sursa-inbox.scope]\nevents = ["question.*"]\nall_collections = true'
    )
    result = run("doctor", "--offline", "--consumers", "c", cwd=tmp_path)
    assert (result.returncode, "outside the scope" in result.stdout) == (1, True)


def test_doctor_and_status_say_when_no_one_would_hear_an_alarm(healthy, monkeypatch):
    sns = healthy.clients["sns"]
    topic = sns.create_topic(Name="alarms")["TopicArn"]
    outputs = healthy.template.outputs() | {"AlarmTopic": topic}
    monkeypatch.setattr(healthy.template, "outputs", lambda: outputs)
    for command in ("doctor", "status"):
        assert "no confirmed subscriber" in healthy.cli(command)
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint="arn:aws:sqs:us-east-1:123456789012:pager")
    for command in ("doctor", "status"):
        assert "no confirmed subscriber" not in healthy.cli(command)
