"""Batch handlers, async handlers and `on_failure`, in real processes."""

import gzip
import json
import os
from dataclasses import replace
from textwrap import dedent
from threading import Thread

import pytest
from werkzeug import Response

from sursa_inbox.consumers.calls import BatchCall, BatchItem, Call, Done, Failed, GaveUp, Later, ReadRequest
from sursa_inbox.consumers.pool import ProcessPool
from sursa_inbox_tools.dev.servers import serving
from tests.support.real_processes import BODY, CONTEXT, HANG, call, module, started

HEADER = """
import asyncio, os, socket, sys, threading
from sursa_inbox import Consumer, GiveUp, Mirror, RetryLater
app = Consumer("a", late="skip")
"""
RECORDING_HOOK = """
@app.on_failure
async def report(error, event, context):
    await asyncio.sleep(0)
    with open(os.environ["REPORTS"], "a") as file:
        print(type(error).__name__, event.id, context.idempotency_key, file=file)
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    (folder := tmp_path / "consumers").mkdir()
    monkeypatch.setenv("REPORTS", str(tmp_path / "reports"))
    made = []

    def write(*parts):
        (folder / "a.py").write_text("".join(map(dedent, parts)))
        made.append(ProcessPool(folder))
        assert made[-1].catalog(complete=True).broken == {}
        return made[-1]

    yield write
    for pool in made:
        pool.close()


@pytest.fixture
def reports(tmp_path):
    (path := tmp_path / "reports").touch()
    return lambda: path.read_text().splitlines()


def item(number, current=None):
    body = json.loads(BODY) | {"id": f"e{number}", "object": {"type": "card", "id": f"c{number}"}}
    return BatchItem(json.dumps(body).encode(), None, replace(CONTEXT, idempotency_key=f"k{number}"), current)


def call_batch(pool, *items):
    runner = pool.reserve("a", 30)
    runner.start(BatchCall("a", items))
    try:
        while isinstance(reply := runner.wait(30), ReadRequest):
            runner.answer({"read": [reply.item, reply.object_id]})
        return reply
    finally:
        runner.release()


def test_a_batch_fails_its_events_one_by_one_and_reports_those_that_do_not_merely_wait(start, reports):
    handler = """
        @app.batch("*")
        async def handle(batch):
            batch.fail(batch[1][0], ValueError("bad"))
            batch.fail(batch[2][0].model_copy(), RetryLater("1m", whole_consumer=True))
            batch.fail(batch[-1][0], GiveUp([len(batch), batch[3][1].current()]))
    """
    failures = call_batch(start(HEADER, handler, RECORDING_HOOK), *map(item, range(4))).failures
    assert failures.pop(1).message == "ValueError: bad"
    assert failures == {2: Later(60, whole_consumer=True), 3: GaveUp("[4, {'read': [3, 'c3']}]")}
    assert reports() == ["ValueError e1 k1", "GiveUp e3 k3"]


def test_what_a_batch_raises_is_reported_once_its_event_stands_alone(start, reports):
    pool = start(HEADER, 'app.batch("*")(lambda batch: 1 / 0)', RECORDING_HOOK)
    assert call_batch(pool, item(1), item(2)).cause.startswith("ZeroDivisionError")
    assert reports() == []
    call_batch(pool, item(2))
    assert reports() == ["ZeroDivisionError e2 k2"]


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        ("batch[0], ValueError()", "batch.fail(event, error)"),
        ("make_event('a.b'), 'no'", "not in this batch"),
    ],
)
def test_a_wrong_use_of_fail_never_passes_for_success(start, arguments, fix):
    handler = (
        f'from sursa_inbox.testing import make_event\napp.batch("*")(lambda batch: batch.fail({arguments}))'
    )
    assert fix in call_batch(start(HEADER, handler), item(1)).message


def test_a_mirrors_batch_is_given_the_states_that_were_read_beforehand(start):
    text = """
        from sursa_inbox import GiveUp, Mirror
        @Mirror("renamed", "card", formerly="a").sync_batch(size=2)
        async def write(cards):
            raise GiveUp(cards)
    """
    assert call_batch(start(text), item(1, {"n": 1}), item(2)) == GaveUp("{'c1': {'n': 1}, 'c2': None}")


def test_a_connection_made_at_import_still_works_on_the_thousandth_event(start):
    text = """
        near, far = socket.socketpair()
        reader, writer = asyncio.get_event_loop().run_until_complete(asyncio.open_connection(sock=near))
        calls = []

        @app.on("*")
        async def handle(event, context):
            asyncio.get_running_loop().call_soon(far.sendall, b"pong\\n")
            calls.append(await reader.readline())
            if len(calls) == 1000:
                raise GiveUp(set(calls))
    """
    pool = start(HEADER, text)
    assert [call(pool, "a") for _ in range(1000)] == [Done()] * 999 + [GaveUp("{b'pong\\n'}")]


def test_an_async_handler_has_the_body_and_reads_current_state_in_place_or_in_a_thread(start):
    text = """
        @app.on("*")
        async def handle(event, context):
            raise GiveUp([context.body, context.current(), await asyncio.to_thread(context.current)])
    """
    assert call(start(HEADER, text), "a", ask=lambda _: {"n": 1}) == GaveUp(str([BODY, {"n": 1}, {"n": 1}]))


def test_the_tasks_of_a_failed_call_never_go_on_during_a_later_one(start):
    text = """
        async def refuse():
            raise GiveUp(os.getpid())

        @app.on("*")
        async def handle(event, context):
            await asyncio.gather(refuse(), asyncio.Event().wait())
    """
    with pytest.raises(ProcessLookupError):
        os.kill(int(call(start(HEADER, text), "a").reason), 0)


@pytest.mark.parametrize("hook", ["raise RetryLater(5)", "raise KeyError(event.id)", "os._exit(1)", HANG])
def test_nothing_that_on_failure_does_changes_the_outcome(start, monkeypatch, capfd, hook):
    monkeypatch.setattr("sursa_inbox.consumers.runner.REPORT_SECONDS", 0.2)
    pool = start(module("a", "1 / 0", f"@app.on_failure\ndef report(error, event, context):\n    {hook}\n"))
    for _ in range(2):
        reply = call(pool, "a")
        assert (reply.cause, reply.timed_out) == ("ZeroDivisionError at a.py:6", False)
    assert "e1" not in capfd.readouterr().err


def test_a_broken_on_failure_is_logged_and_keeps_its_process(start, capfd):
    pool = start(module("a", "raise GiveUp(os.getpid())", "app.on_failure(lambda *_: 1 / 0)"))
    assert call(pool, "a") == call(pool, "a")
    assert 'on_failure of "a" raised ZeroDivisionError at a.py:7' in capfd.readouterr().err


@pytest.mark.parametrize("body", ["pass", "raise RetryLater(1)"])
def test_on_failure_hears_of_no_success_or_wait(start, reports, body):
    call(start("import asyncio\n", module("a", body, RECORDING_HOOK)), "a")
    assert reports() == []


ONE_EVENT = [Call("a", BODY, None, CONTEXT), BatchCall("a", (BatchItem(BODY, None, CONTEXT),))]
TIMED_OUT = Failed("stopped after 30 s", "It was stopped after 30 s.", timed_out=True)


@pytest.mark.parametrize("lost", ONE_EVENT)
def test_on_failure_hears_of_a_crash_and_a_timeout_in_a_new_process(start, reports, lost):
    pool = start("import asyncio\n", module("a", "os._exit(1)", RECORDING_HOOK))
    crash = call(pool, "a")
    assert (crash.process_lost, TIMED_OUT.process_lost, Failed("", "").process_lost) == (True, True, False)
    pool.report_failure(lost, crash)
    pool.report_failure(lost, TIMED_OUT)
    assert reports() == ["ChildProcessError e1 k", "TimeoutError e1 k"]


@pytest.mark.parametrize("hook", ["os._exit(1)", HANG, "context.current()"])
def test_the_consumer_goes_on_whatever_on_failure_does_about_a_timeout(start, monkeypatch, hook):
    monkeypatch.setattr("sursa_inbox.consumers.runner.REPORT_SECONDS", 0.2)
    pool = start(module("a", after=f"@app.on_failure\ndef report(error, event, context):\n    {hook}\n"))
    pool.report_failure(ONE_EVENT[0], TIMED_OUT)
    assert call(pool, "a") == Done()


def test_a_timeout_starts_no_process_for_a_consumer_without_on_failure(start, capfd):
    start(module("a", after="print('imported')")).report_failure(ONE_EVENT[0], TIMED_OUT)
    assert capfd.readouterr().err.count("imported") == 1


def test_an_answer_that_comes_after_the_release_reaches_no_later_call(start):
    pool = start(module("a", "raise GiveUp(context.current())"))
    for answered in (True, False):
        runner = started(pool, "a")
        assert isinstance(runner.wait(30), ReadRequest)
        if answered:
            Thread(target=runner.answer, args=({"id": 1},)).start()
            assert runner.wait(30) == GaveUp("{'id': 1}")
        runner.release()
        runner.answer({"id": 2})
        assert call(pool, "a", ask=lambda _: {"id": 3}) == GaveUp("{'id': 3}")


@pytest.mark.parametrize("argument", ["error", ""])
def test_sentry_has_the_report_by_the_time_that_the_process_is_given_back(start, argument):
    envelopes = []

    def sentry(request):
        envelopes.append(gzip.decompress(request.data))
        return Response()

    with serving(sentry) as url:
        hook = f"""
            import sentry_sdk
            sentry_sdk.init(
                "{url.replace("//", "//key@")}/1",
                data_collection={{"stack_frame_variables": False}},
                auto_enabling_integrations=False,
                _experiments={{"transport_compression_algo": "gzip"}},
            )

            @app.on_failure
            def report(error, event, context):
                sentry_sdk.capture_exception({argument or None}, tags={{"event": event.id}})
                sentry_sdk.flush()
        """
        pool = start(module("a", "1 / 0", hook))
        runner = started(pool, "a")
        assert runner.wait(30).cause.startswith("ZeroDivisionError")
        runner.release()
        pool.close()  # as final as a freeze
    (report,) = (json.loads(envelope.splitlines()[2]) for envelope in envelopes)
    (exception,) = report["exception"]["values"]
    assert (exception["type"], report["tags"]) == ("ZeroDivisionError", {"event": "e1"})
    assert exception["stacktrace"]["frames"][-1]["function"] == "handle"
    assert not any(frame.get("vars") for frame in exception["stacktrace"]["frames"])


def test_a_retry_after_a_rename_has_the_same_idempotency_key(world):
    old, event = world.consumer("old"), world.event()
    old.always = ConnectionError()
    world.deliver(event)
    del world.consumers["old"]
    new = world.consumer("new", formerly="old")
    world.wait(minutes=5)
    assert [context.idempotency_key for _, context in old.calls + new.calls] == [f"old:{event['id']}"] * 2
    assert new.done == [event["id"]]
