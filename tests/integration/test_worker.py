"""The child process, for real. Its deadlines are real too, so they are short."""

import os
from multiprocessing.connection import Connection
from textwrap import dedent

import pytest

from sursa_inbox.consumers.calls import Call, Done, Failed, GaveUp, Later
from sursa_inbox.consumers.context import Context
from sursa_inbox.consumers.worker import Worker

BODY = (
    b'{"id": "e1", "type": "card.updated", "created_at": "2026-01-01", "object": {"type": "card", "id": 7}}'
)
CONTEXT = Context(order="next", source="delivery", attempt=1, replay=None, idempotency_key="k")


def module(name, body="pass", after=""):
    header = "import os, sys, threading\nfrom sursa_inbox import *\n"
    declaration = f'app = Consumer("{name}", late="skip")\n@app.on("*")\ndef handle(event, context):\n'
    return header + declaration + "".join(f"    {line}\n" for line in dedent(body).splitlines()) + after


@pytest.fixture
def start(tmp_path):
    worker = Worker(tmp_path)

    def write(**modules):
        for name, text in modules.items():
            (tmp_path / f"{name}.py").write_text(text)
        return worker

    yield write
    worker.stop()


def call(worker, name, timeout=30, ask=None):
    return worker.call(Call(name, BODY, None, CONTEXT, timeout), ask)


def test_what_a_handler_raises_becomes_its_reply(start):
    bodies = {"a": "pass", "b": "raise RetryLater(7)", "c": "raise GiveUp('no')", "d": "sys.exit('bye')"}
    worker = start(**{name: module(name, body) for name, body in bodies.items()})
    assert [call(worker, name) for name in "abc"] == [Done(), Later(7), GaveUp("no")]
    assert call(worker, "d") == Failed("SystemExit at d.py:6", "SystemExit: bye\n  at d.py:6 in handle")


def test_a_handler_that_catches_everything_is_really_stopped(start):
    stubborn = """
        while True:
            try:
                threading.Event().wait()
            except BaseException:
                pass
    """
    worker = start(a=module("a", stubborn), b=module("b", "raise GiveUp(os.getpid())"))
    process = int(call(worker, "b").reason)
    assert int(call(worker, "b").reason) == process
    assert call(worker, "a", timeout=0.2).timed_out
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)
    assert int(call(worker, "b").reason) != process


def test_a_handler_that_kills_its_process_is_a_failure_and_the_next_one_runs(start):
    worker = start(a=module("a", "os._exit(3)"), b=module("b"))
    assert call(worker, "a").cause == "its process ended with code 3"
    assert call(worker, "b") == Done()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (module("a", after="import nowhere"), "No module named 'nowhere'"),
        (module("a", after="def broken("), "SyntaxError"),
        (module("a", after="os._exit(9)"), "ended with code 9"),
        (module("a", after="raise ValueError('password hunter2')"), "ValueError at a.py:7"),
        ("from sursa_inbox import Consumer\nConsumer('a', late='skip')", "has no handler"),
        ("from .b import app\napp.on('card.*')(lambda e, c: None)", "Register its handlers there too"),
    ],
)
def test_a_module_that_does_not_import_leaves_the_others_running(start, text, cause):
    catalog = start(a=text, b=module("b")).catalog()
    assert (list(catalog.specs), list(catalog.broken)) == (["b"], ["consumers.a"])
    assert cause in catalog.broken["consumers.a"].cause
    assert "hunter2" not in catalog.broken["consumers.a"].cause


def test_imports_that_hang_are_stopped_and_get_less_and_less_time(start, monkeypatch, tmp_path):
    hung, poll, waits = tmp_path / "hung", Connection.poll, []
    hang = f"import threading; open({str(hung)!r}, 'w').close(); threading.Event().wait()"
    worker = start(**dict.fromkeys("abc", hang), d=module("d"))

    def time_out_once_hung(pipe, seconds):
        while not hung.exists():
            if poll(pipe, 0.01):
                return True
        if poll(pipe, 0):  # sent before it hung
            return True
        hung.unlink()
        waits.append(seconds)
        return False

    monkeypatch.setattr(Connection, "poll", time_out_once_hung)
    catalog = worker.catalog()
    assert (list(catalog.specs), len(catalog.broken), waits) == (["d"], 3, [20, 10, 5])


def test_current_is_answered_by_the_processor(start):
    worker = start(a=module("a", "raise GiveUp([context.current(), context.current()])"))
    answers = [None, {"id": 7}]
    assert call(worker, "a", ask=lambda question: answers.pop()) == GaveUp("[{'id': 7}, None]")
    assert call(worker, "a", ask=lambda question: Later(int(question.object_id))) == Later(7)
    assert call(worker, "a", ask=lambda question: Failed("", "No key.")).cause == "No key."


def test_a_closed_worker_starts_no_other_process(start):
    worker = start(a=module("a"))
    worker.catalog()
    worker.close()
    assert "ended with code -9" in call(worker, "a").cause
    with pytest.raises(RuntimeError, match="closed"):
        worker.catalog()


def test_a_repeated_name_stops_both_and_names_both_modules(start):
    catalog = start(a=module("same"), b=module("Same"), c=module("c")).catalog()
    assert list(catalog.specs) == ["c"]
    assert "consumers.a and consumers.b" in catalog.broken["consumers.a"].cause


def test_a_failed_import_is_tried_again_after_a_while(time, start):
    worker = start(a="import nowhere")
    assert worker.catalog().broken
    start(a=module("a"))
    time.advance(minutes=6)
    assert list(worker.catalog().specs) == ["a"]
