"""Exporting events, sending an export again, and erasing and replaying many at once."""

import json

import pytest

from sursa_inbox_tools import stack_lookup
from sursa_inbox_tools.cli import trigger as trigger_command
from sursa_inbox_tools.operations import replay_tasks, trigger
from tests.support.console import Browser
from tests.support.crashes import ran_before_a_crash
from tests.support.world import ids

pytestmark = pytest.mark.in_memory

PERSON = "ana@example.com"


@pytest.fixture
def send(world, monkeypatch):
    """`trigger --file -`, with this world as the running `dev`. Its `bodies` are what was posted."""

    def post(url, headers, body):
        run.bodies.append(body)
        return world.request(headers, body)

    def run(content, code=0):
        output = world.cli("trigger", "--file", "-", input=content, code=code)
        world.process()
        return output

    run.bodies = []
    monkeypatch.setattr(trigger, "post", post)
    monkeypatch.setattr(trigger_command, "local_stack", lambda _: stack_lookup.deployed_stack("default"))
    return run


def erased(world, *events):
    return [world.row(event).erased for event in events]


@pytest.mark.parametrize(
    "title", ["Grüße \u2028 \\u00e9".encode(), b"\xff\\xff", b"x" * 50_000], ids=["text", "binary", "large"]
)
def test_a_body_survives_export_and_trigger_byte_for_byte(world, send, title):
    body = json.dumps(world.event(title="@"), indent=1).encode().replace(b"@", title) + b"\r\n"
    world.request(world.signed(body), body)
    exported = world.cli("events", "--json", "--bodies")
    send(exported)
    send(json.dumps(json.loads(world.cli("show", json.loads(exported)["id"], "--json")), indent=2))
    assert send.bodies == [body, body]


@pytest.mark.parametrize("late", ["skip", "deliver"])
def test_a_file_runs_oldest_first_and_runs_again_when_sent_again(world, send, late):
    app, events = world.consumer(late=late), [world.event() for _ in range(3)]
    lines = "".join(json.dumps(event) + "\n" for event in reversed(events))
    send(lines)
    assert app.done == ids(*events)
    assert "running 3 events again" in send(lines.encode("utf-16"))
    assert app.done == ids(*events, *events)


def test_an_event_whose_result_is_only_on_the_lane_runs_again_when_sent_again(world, send):
    app, event = ran_before_a_crash(world)
    assert "running 1 event again" in send(json.dumps(event))
    world.wait(minutes=5)
    assert app.done.count(event["id"]) == 2


def test_an_event_that_is_sent_again_in_its_first_pass_says_why_it_does_not_run_again(world, send):
    world.consumer()
    world.post(event := world.event())
    assert "still being processed" in send(json.dumps(event))


def test_a_replay_checks_in_the_table_what_a_lagging_index_makes_it_leave_out(world, monkeypatch):
    monkeypatch.setattr(replay_tasks, "FEW_OBJECTS", 0)
    world.consumer("app", "card.updated")
    first, last, missed = world.event(), world.event(gap=5), world.event("card.published", gap=5)
    world.deliver(first, missed, last)
    world.consumer("app", "*")
    world.wait(minutes=3)
    history, key = type(world.inbox.history), world.row(last).key
    received = history.received
    monkeypatch.setattr(
        history, "received", lambda *a, **k: (each for each in received(*a, **k) if each.key != key)
    )
    assert "Replay 3 events" in world.cli("replay", "--consumer", "app", "--since", "1h", "--dry-run")


def test_sending_a_failed_event_again_retries_it_with_the_edited_body(world, send):
    app, event = world.consumer(), world.event(title="Before")
    app.on(event, ValueError("no"))
    send(json.dumps(event))
    assert app.done == []
    edited = json.dumps(event).replace("Before", "After")
    assert "retrying" in send(edited)
    assert (app.done, world.row(event).body) == (ids(event), edited.encode())


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ('{"id": ', "cannot be read as JSON"),
        ('{"id": "e", "received_at": "", "consumers": {}}', "Line 2 cannot be sent: it was listed without"),
        ('{"id": "e"}', "the event has no type"),
    ],
)
def test_nothing_is_sent_from_a_file_with_a_bad_line(world, send, tail, message):
    assert message in send(json.dumps(world.event()) + "\n" + tail, code=1)
    assert send.bodies == []


def test_erasing_by_text_covers_every_object_and_lets_a_stuck_lane_go_on(world):
    app = world.consumer()
    done, stuck = world.event(title=PERSON * 3000), world.event(object_id="c2", title=PERSON.upper())
    behind = world.event(object_id="c2", title="Other")
    app.on(stuck, ValueError(PERSON))
    world.deliver(done, stuck, behind)
    assert "Erased 2 events" in world.cli("erase", "--text", PERSON, "--yes")
    world.process()
    assert (erased(world, done, stuck, behind), app.done) == ([True, True, False], ids(done, behind))
    assert PERSON not in repr(world.items()).lower()
    assert not world.aws.objects


@pytest.mark.parametrize(("stored", "typed"), [("Jose\u0301", "JOS\u00c9"), ("Jos\u00e9", "jose\u0301")])
def test_erasing_by_text_finds_a_name_however_its_accent_is_encoded(world, stored, typed):
    named, other = world.event(title=stored), world.event(object_id="c2", title="Joseph")
    world.deliver(named, other)
    world.cli("erase", "--text", typed, "--yes")
    assert erased(world, named, other) == [True, False]


@pytest.mark.parametrize(
    ("flag", "first", "last"),
    [("--text", "bob", PERSON), ("--object", "card:c2", "card:c1"), ("--since", "1h", "1d")],
)
def test_erase_refuses_a_filter_that_is_given_twice(world, flag, first, last):
    world.deliver(event := world.event(title=PERSON))
    assert "only once" in world.cli("erase", flag, first, flag, last, "--yes", code=2)
    assert erased(world, event) == [False]


@pytest.mark.parametrize(
    "filters",
    [(), ("",), ("--text", ""), ("--text", " ", "--since", "1d"), ("--consumer", ""), ("--ids-from", "ids")],
)
def test_erase_refuses_to_run_with_no_filter(world, tmp_path, monkeypatch, filters):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ids").write_text("id\n\n")
    world.consumer()
    world.deliver(event := world.event())
    assert "Error" in world.cli("erase", *filters, "--yes", code=None)
    assert erased(world, event) == [False]


def test_a_file_names_events_and_whole_objects_and_an_unknown_id_is_an_error(world, tmp_path):
    world.consumer()
    named, kept, missed, whole = (world.event(object_id=name) for name in ("c1", "c1", "c2", "c2"))
    world.deliver(named, kept, whole)
    (path := tmp_path / "ids").write_text(f"Event ID\n{named['id'].upper()}\nCard:c2\nevt_gone\n")
    assert "No event matches" in world.cli("erase", "--ids-from", path, "--type", "question.*", "-y", code=1)
    assert "Not stored: evt_gone" in world.cli("erase", "--ids-from", path, "--yes", code=1)
    world.deliver(missed)
    assert erased(world, named, kept, missed, whole) == [True, False, True, True]


def test_an_object_with_another_filter_loses_only_the_matching_events(world):
    world.consumer()
    world.deliver(first := world.event(title=PERSON), second := world.event(title="Other"))
    world.cli("erase", "--object", "card:c1", "--text", PERSON, "--yes")
    assert erased(world, first, second) == [True, False]


@pytest.mark.parametrize("few", [0, 100], ids=["in bulk", "object by object"])
def test_a_replay_is_planned_alike_in_bulk_and_object_by_object(world, monkeypatch, few):
    monkeypatch.setattr(replay_tasks, "FEW_OBJECTS", few)
    app = world.consumer()
    pairs = [(world.event("card.created", name), world.event(object_id=name)) for name in ("c1", "c2", "c3")]
    world.deliver(*(event for pair in pairs for event in pair))
    world.cli("erase", pairs[1][1]["id"], "--yes")
    world.inbox.table.delete(world.row(pairs[2][1]).key)
    output = world.cli("replay", "--consumer", "app", "--type", "card.created", "--yes", code=1)
    assert "Replay 2 events on 1 object in app" in output and "1 chosen, and 1 newer" in output
    assert "was erased" in output
    assert "has expired" in output
    world.process()
    assert app.done[6:] == ids(*pairs[0])


@pytest.mark.parametrize(
    "joined",
    [lambda texts: f"[\n{', '.join(texts)}\n]", lambda texts: "".join(f"\ufeff{each}\r\n" for each in texts)],
    ids=["array", "each with a BOM"],
)
def test_an_array_and_joined_files_are_sent(world, send, joined):
    app, events = world.consumer(), [world.event() for _ in range(2)]
    send(joined(list(map(json.dumps, events))).encode())
    assert app.done == ids(*events)


def test_one_id_twice_in_a_file_is_not_passed_over_in_silence(world, send):
    event = world.event()
    assert event["id"] in send(json.dumps([event, event | {"data": {}}]), code=1)
    assert send.bodies == []
    assert "sent once" in send(json.dumps([event, event]))


def test_a_body_is_shown_with_its_numbers_as_they_came(world):
    data = '{"price": 10.50, "big": 1234567890123456789012.0, "e": 1E3, "a": [], "a": [{}, "\\u00e9,\\"}"]}'
    event = world.event(data={"x": "@"})
    world.deliver(json.dumps(event).replace('"@"', data).encode())
    for text in (world.cli("show", event["id"]), Browser(world).text(f"/event?id={event['id']}")):
        assert "".join(data.replace("\\u00e9", "é").split()) in "".join(text.split())


@pytest.mark.parametrize(
    ("sent", "kept"), [("1", 1), (1.0, 1), (" 7.0 ", 7), (1.5, None), (True, None), ("x", None)]
)
def test_a_sequence_is_read_however_its_number_is_written(world, sent, kept):
    app, event = world.consumer(), world.event() | {"sequence": sent}
    world.deliver(event)
    assert (world.row(event).sequence, app.calls[0][0].sequence) == (kept, kept)


def test_files_of_ids_may_be_utf_16(world, tmp_path):
    world.connect(admin=True)
    world.mirror()
    world.deliver(event := world.event())
    (path := tmp_path / "ids.txt").write_text("c1\r\nc2\r\n", "utf-16")
    assert "(c1, c2)" in world.cli("sync", "mirror", "--ids-from", path, "--dry-run")
    path.write_text(event["id"], "utf-16")
    assert "Erase 1 event" in world.cli("erase", "--ids-from", path, "--dry-run")


def test_sync_of_a_plain_consumer_says_what_brings_existing_objects_in(world):
    world.consumer()
    assert 'Mirror("NAME", "card")' in world.cli("sync", "app", code=1)


@pytest.mark.parametrize("choice", [("",), (" ", "--since", "1d"), ("--text", "")])
def test_an_empty_id_or_text_does_not_replay_everything(world, choice):
    app = world.consumer()
    world.deliver(event := world.event())
    output = world.cli("replay", *choice, "--consumer", "app", "--yes", "--detach", code=None)
    world.process()
    assert (app.done, world.inbox.jobs.running()) == (ids(event), [])
    assert "is empty" in output
