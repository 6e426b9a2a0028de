"""The consumers' processes, for real. Their deadlines are real too, so they are short."""

import json
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest

from sursa_inbox import clock
from sursa_inbox.consumers import memory
from sursa_inbox.consumers.build import build_digest
from sursa_inbox.consumers.calls import Done, Failed, GaveUp, Later
from sursa_inbox.consumers.pool import IMPORT_SECONDS, ProcessPool
from sursa_inbox.model.consumers.spec import MOST_CONSUMERS
from tests.support.real_processes import BODY, HANG, PID, call, module, started

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Memory is measured as in Lambda.")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "consumers").mkdir()
    return tmp_path / "consumers"


@pytest.fixture
def start(folder):
    pools = []

    def write(import_seconds=30, **modules):
        for name, text in modules.items():
            (folder / f"{name}.py").write_text(text)
        pools.append(ProcessPool(folder, import_seconds=import_seconds))
        return pools[-1]

    yield write
    for pool in pools:
        pool.close()


def pid(pool, name, **options):
    return int(call(pool, name, **options).reason)


def gone(process):
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False


def test_what_a_handler_raises_becomes_its_reply(start):
    bodies = {"a": "pass", "b": "raise RetryLater(7)", "c": "raise GiveUp('no')", "d": "sys.exit('bye')"}
    pool = start(**{name: module(name, body) for name, body in bodies.items()})
    assert [call(pool, name) for name in "abc"] == [Done(), Later(7), GaveUp("no")]
    assert call(pool, "d") == Failed("SystemExit at d.py:6", "SystemExit: bye\n  at d.py:6 in handle")


def test_current_is_answered_by_the_processor(start):
    pool = start(a=module("a", "raise GiveUp([context.current(), context.current()])"))
    answers = [None, {"id": 7}]
    assert call(pool, "a", ask=lambda question: answers.pop()) == GaveUp("[{'id': 7}, None]")
    assert call(pool, "a", ask=lambda question: Later(int(question.object_id))) == Later(7)
    assert call(pool, "a", ask=lambda question: Failed("", "No key.")).cause == "No key."


def test_a_handler_that_catches_everything_is_really_stopped_and_no_other_is(start):
    stubborn = f"""
        while event.data:
            try:
                {HANG}
            except BaseException:
                pass
        {PID}
    """
    pool = start(a=module("a", stubborn), b=module("b", PID))
    a, b = pid(pool, "a"), pid(pool, "b")
    assert call(pool, "a", 0.1, body=BODY[:-1] + b', "data": {"hang": 1}}') is None
    assert gone(a)
    assert (pid(pool, "a") != a, pid(pool, "b")) == (True, b)


def test_a_handler_that_kills_its_process_is_a_failure_each_time(start):
    pool = start(a=module("a", "os._exit(3)"))
    assert [call(pool, "a").cause for _ in range(2)] == ["its process ended with code 3"] * 2


def test_calls_at_once_and_consumers_of_one_module_each_get_a_process(start):
    pool = start(a=module("a", PID, after="Consumer('b', late='skip').on('*')(handle)"))
    pool.catalog(complete=True)
    runners = [started(pool, name) for name in "aab"]
    assert len({runner.wait(30).reason for runner in runners}) == 3
    assert pool.reserve("unknown", 30) is None


def test_a_module_is_imported_once_for_its_first_process(start, capfd):
    call(start(a=module("a", after="print('imported')")), "a")
    assert capfd.readouterr().err.count("imported") == 1


def test_the_pool_goes_on_when_its_fork_server_is_killed(start):
    pool = start(a=module("a", "raise GiveUp(os.getppid())"))
    server = pid(pool, "a")
    os.kill(server, signal.SIGKILL)
    os.waitpid(server, 0)
    assert pid(pool, "a", failed_at=clock.now()) != server


def test_a_closed_pool_ends_its_calls_and_starts_no_other(start):
    pool = start(a=module("a", HANG), b=module("b", PID))
    idle, runner = pid(pool, "b"), started(pool, "a")
    pool.close()
    assert isinstance(runner.wait(30), Failed)
    runner.release()
    assert gone(idle)
    assert pool.reserve("a", 30) is None


@pytest.mark.parametrize(
    "leak",
    [
        "kept.extend(socket.socket() for _ in range(20))",
        "kept.append(b'x' * 8_000_000)",
        "[threading.Thread(target=threading.Event().wait).start() for _ in range(10)]",
        "signal.alarm(300)",
        "signal.setitimer(signal.ITIMER_VIRTUAL, 300)",
    ],
)
def test_a_consumer_that_leaks_goes_on_in_a_fresh_process_and_another_is_untouched(start, leak):
    pool = start(a=module("a", f"{leak}\n{PID}", after="kept = []"), b=module("b", PID))
    healthy = pid(pool, "b")
    processes = {pid(pool, "a") for _ in range(12)}
    assert len(processes) > 1
    assert pid(pool, "b") == healthy
    assert healthy not in processes


def test_the_first_retry_succeeds_after_a_server_closed_a_connection_made_at_import(start):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"link = socket.create_connection({server.getsockname()})"
        pool = start(a=module("a", "assert link.recv(1)", after=connect))
        pool.catalog(complete=True)
        server.accept()[0].close()
        assert isinstance(call(pool, "a"), Failed)

        def answer():
            with server.accept()[0] as link:
                link.sendall(b"!")

        Thread(target=answer, daemon=True).start()
        assert call(pool, "a", failed_at=clock.now()) == Done()


def test_a_retry_keeps_a_process_that_has_had_a_success_since_the_failure(start):
    pool = start(a=module("a", f"if event.data: return\n{PID}"))
    first, failed_at = pid(pool, "a"), clock.now()
    call(pool, "a", body=BODY[:-1] + b', "data": {"good": 1}}')
    assert pid(pool, "a", failed_at=failed_at) == first
    assert pid(pool, "a", failed_at=clock.now() + timedelta(minutes=1)) != first


def test_a_handler_that_closes_stdout_is_done_and_the_next_can_print(start):
    pool = start(a=module("a", "print('hello')\nsys.stdout.close()"))
    assert [call(pool, "a"), call(pool, "a")] == [Done(), Done()]


@pytest.mark.parametrize(
    "setup", ["logging.basicConfig(level=logging.INFO)", "logging.getLogger().setLevel(logging.INFO)"]
)
def test_a_modules_logging_setup_takes_effect(start, capfd, setup):
    call(start(a=module("a", "logging.getLogger('mine').info('hello')", after=setup)), "a")
    assert capfd.readouterr().err.count("INFO:mine:hello") == 1


def test_a_secret_stays_out_of_a_log_at_debug(start, capfd, monkeypatch):
    class SecretsManager(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"SecretString": "hunter2"}).encode())

    with HTTPServer(("127.0.0.1", 0), SecretsManager) as server:
        Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setenv("INBOX_AWS_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        for name in ("INBOX_STACK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "testing")
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        setup = "from sursa_inbox import secret\nlogging.basicConfig()\nlogging.getLogger().setLevel('DEBUG')"
        assert call(start(a=module("a", "raise GiveUp(secret('KEY'))", setup)), "a") == GaveUp("hunter2")
    log = capfd.readouterr().err
    assert "DEBUG" in log
    assert "hunter2" not in log


def test_dumping_an_event_with_odd_fields_quotes_nothing_in_the_log(start, capfd):
    odd = BODY[:-1] + b', "data": ["private"], "org_id": "private", "api_version": ["private"]}'
    reply = call(
        start(a=module("a", "event.model_dump()\nraise GiveUp(event.model_dump_json())")), "a", body=odd
    )
    assert json.loads(reply.reason)["data"] == ["private"]
    assert "private" not in capfd.readouterr().err


@pytest.mark.parametrize(
    "odd",
    [
        "class Odd(Exception):\n    operation_name, response = 'Put', 'text'",
        "class Odd(GiveUp):\n    def __init__(self, text): pass",
        "class Odd(RetryLater):\n    def __init__(self, text): self.seconds = text",
        "class Odd(Exception):\n    def __getattr__(self, name): raise KeyError(self.args)",
        "class Odd(Exception):\n    def __str__(self): raise ValueError(self.args)",
    ],
)
def test_an_odd_exception_is_an_ordinary_failure_with_nothing_quoted(start, capfd, odd):
    reply = call(start(a=module("a", "raise Odd('private'.upper())", after=odd)), "a")
    assert reply.cause == "Odd at a.py:6"
    assert "PRIVATE" not in capfd.readouterr().err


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
    catalog = start(a=text, b=module("b")).catalog(complete=True)
    assert (list(catalog.specs), list(catalog.broken)) == (["b"], ["consumers.a"])
    assert cause in catalog.broken["consumers.a"].cause
    assert "hunter2" not in catalog.broken["consumers.a"].cause


def test_a_slow_import_loads_and_holds_back_no_other_consumer_even_one_that_crashes(
    start, tmp_path, monkeypatch
):
    monkeypatch.setattr("sursa_inbox.consumers.pool.FIRST_WAIT_SECONDS", 0.01)
    os.mkfifo(gate := tmp_path / "gate")
    pool = start(a=module("a", after=f"open({str(gate)!r}).read()"), b=module("b", "os._exit(1)"))
    while pool.catalog().loading != ("consumers.a",):
        os.sched_yield()
    for _ in range(2):
        runner = started(pool, "b")
        assert "code 1" in runner.wait(30).cause
        runner.release()
    gate.write_text("")
    assert call(pool, "a") == Done()
    assert pool.catalog().loading == ()


def test_an_import_past_the_limit_is_told_the_limit_and_what_helps(start):
    failure = (
        start(import_seconds=0.2, a=module("a", after=HANG)).catalog(complete=True).broken["consumers.a"]
    )
    assert "limit of 0.2 s" in failure.cause
    assert "into the handler" in failure.cause
    assert IMPORT_SECONDS >= 60


def test_a_failed_import_is_tried_again_after_five_minutes(time, start, folder):
    pool = start(a="import nowhere", b=module("b", PID))
    healthy = pid(pool, "b")
    (folder / "a.py").write_text(module("a"))
    time.advance(minutes=4)
    assert list(pool.catalog(complete=True).broken) == ["consumers.a"]
    time.advance(minutes=2)
    assert list(pool.catalog(complete=True).specs) == ["a", "b"]
    assert pid(pool, "b") == healthy


def test_a_module_that_can_be_imported_only_once_at_a_time_goes_on_in_one_process(start):
    lock = "import fcntl\nfcntl.flock(held := open(__file__), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    pool = start(a=module("a", after=lock))
    pool.catalog(complete=True)
    first = pool.reserve("a", 30)
    assert pool.reserve("a", 0.3) is None
    first.release()
    assert call(pool, "a") == Done()


def test_a_repeated_name_stops_both_and_names_both_modules(start):
    catalog = start(a=module("same"), b=module("Same"), c=module("c")).catalog(complete=True)
    assert (list(catalog.specs), catalog.modules) == (["c"], ("consumers.c",))
    assert "consumers.a and consumers.b" in catalog.broken["consumers.a"].cause


def test_each_consumer_belongs_to_the_module_that_declares_it_or_first_imports_its_helper(start, folder):
    (folder.parent / "helper.py").write_text(module("helped"))
    pool = start(__init__=module("top"), a="import helper\nfrom . import b", b=module("b"), c="import helper")
    catalog = pool.catalog(complete=True)
    homes = {name: spec.module for name, spec in catalog.specs.items()}
    assert homes == {"top": "consumers", "helped": "consumers.a", "b": "consumers.b"}
    assert catalog.modules == ("consumers", "consumers.a", "consumers.b", "consumers.c")
    assert [call(pool, name) for name in homes] == [Done()] * 3


def test_a_package_that_does_not_import_breaks_each_of_its_modules(start):
    catalog = start(__init__="import nowhere", a=module("a")).catalog(complete=True)
    assert list(catalog.broken) == ["consumers", "consumers.a"]


def test_consumers_past_the_limit_are_refused(start):
    more = f"for n in range({MOST_CONSUMERS - 1}): Consumer(f'a{{n}}', late='skip').on('*')(handle)"
    catalog = start(a=module("a", after=more), b=module("b")).catalog(complete=True)
    assert len(catalog.specs) == MOST_CONSUMERS
    assert f"at most {MOST_CONSUMERS}" in catalog.broken["consumers.b"].cause


@linux_only
def test_when_memory_is_short_idle_processes_go_and_each_consumer_still_gets_one(start, monkeypatch):
    pool = start(a=module("a", PID), b=module("b", PID))
    idle, _ = pid(pool, "b"), call(pool, "a")
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "1")
    only = pool.reserve("a", 30)
    assert pool.reserve("a", 0.3) is None
    assert not gone(idle)
    only.release()
    call(pool, "a", failed_at=clock.now())
    assert gone(idle)
    assert pid(pool, "b") != idle


@linux_only
def test_a_first_process_waits_for_room_and_a_busy_consumer_then_gives_way(start, monkeypatch):
    pool = start(a=module("a"), b=module("b"))
    pool.catalog(complete=True)
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "1")
    busy = pool.reserve("a", 30)
    assert pool.reserve("b", 0.3) is None
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(pool.reserve, "b", 30)
        while not pool._waiting["b"]:
            os.sched_yield()
        busy.release()
        assert pool.reserve("a", 0) is None
        waiting.result().release()
    assert call(pool, "a") == Done()


def exact_memory(process):
    try:
        return int(Path(f"/proc/{process}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) * 1024
    except (OSError, IndexError):
        return 0


@linux_only
@pytest.mark.parametrize(
    ("count", "megabytes", "exact"), [(12, 512, True), (12, 200, False), (50, 512, True)]
)
def test_consumers_that_each_make_a_boto3_client_stay_within_the_memory(
    start, monkeypatch, count, megabytes, exact
):
    """The test's own process counts as the processor, at 80 MB."""
    own, read = exact_memory(os.getpid()) // memory.MB, memory._read
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", str(megabytes + int((own - 80) / 0.8)))
    if not exact:
        monkeypatch.setattr(memory, "_read", lambda pid, name: "" if "smaps" in name else read(pid, name))
    body = "kept.append(boto3.client('s3', 'us-east-1'))\nraise GiveUp(os.getppid())"
    names = [f"c{number}" for number in range(count)]
    pool = start(**{name: module(name, body, "import boto3\nkept = []") for name in names})
    assert len(pool.catalog(complete=True).specs) == count

    def total_after_a_call(name):
        runner = started(pool, name)
        server = runner.wait(30).reason
        forks = Path(f"/proc/{server}/task/{server}/children").read_text().split()
        total = sum(map(exact_memory, [server, *forks]))
        runner.release()
        return total // memory.MB + 80

    with ThreadPoolExecutor(count) as threads:
        peak = max(threads.map(total_after_a_call, names))
    assert peak < megabytes


def test_boto3_is_loaded_before_the_fork_only_if_a_consumer_uses_it(start):
    probe = module("a", "raise GiveUp('boto3' in sys.modules)")
    assert call(start(a=probe), "a") == GaveUp("False")
    user = module("b", "boto3.client('sqs', 'us-east-1').send_message", "import boto3  # client('unknown')")
    pool = start(b=user)
    assert [call(pool, name) for name in "ab"] == [GaveUp("True"), Done()]


@linux_only
def test_without_smaps_a_fork_counts_for_what_it_has_allocated(start, monkeypatch):
    process = pid(start(a=module("a", PID, after="kept = b'x' * 50 * 2**20")), "a")
    read = memory._read
    monkeypatch.setattr(memory, "_read", lambda pid, name: "" if "smaps" in name else read(pid, name))
    assert 50 <= memory.memory_of(process, is_fork=True) / memory.MB < 70


def test_the_build_changes_with_code_packages_and_settings_but_not_with_the_instance(folder, monkeypatch):
    root, builds = folder.parent, [build_digest(folder)]
    for path in ("consumers/a.py", "helper.py", "lib/db.py", "redis-5.0.dist-info/RECORD"):
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text("redis/client.py,,region_of_shop,OTEL_RESOURCE_ATTRIBUTES")
        builds.append(build_digest(folder))
    monkeypatch.setenv("REGION_OF_SHOP", "eu")
    builds.append(build_digest(folder))
    assert len(set(builds)) == 6

    (root / "redis").mkdir()
    (root / "redis/client.py").touch()
    for name in ("AWS_SESSION_TOKEN", "OTEL_RESOURCE_ATTRIBUTES", "ANY_AGENTS_INSTANCE"):
        monkeypatch.setenv(name, "another")
    assert build_digest(folder) == builds[-1]
