"""`dev`, `trigger` and `demo`, as a person runs them."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import Mock

import pytest
import urllib3
from moto import mock_aws

from sursa_inbox.errors import InboxError
from sursa_inbox_tools.demo.story import Story
from sursa_inbox_tools.dev.consumers import DebuggedPool
from sursa_inbox_tools.dev.stack import LocalStack
from sursa_inbox_tools.dev.template import Template
from sursa_inbox_tools.project import SHIPPED
from sursa_inbox_tools.simulator import Sursa, new_secret, post, serve, sign
from tests.support.command import dev, run
from tests.support.real_processes import module

MIRROR = """
from sursa_inbox import Mirror
mirror = Mirror("copy", "card")
@mirror.sync
def sync(card_id, card):
    print("copied", card["title"])
"""
CONSUMER = """
from sursa_inbox import Consumer, secret
app = Consumer("app", late="skip")
@app.on("card.*")
def handle(event, context):
    print("{version} saw", event.data, secret("TOKEN"))
    if event.type == "card.verified":
        raise ValueError("\\x1b[2Jbad card")
"""


def test_a_developers_round(tmp_path):
    secret, app = new_secret(), tmp_path / "app.py"
    app.write_text(CONSUMER.format(version="one"))
    with dev("--consumers", tmp_path, env={"SURSA_WEBHOOK_SECRET": f'"{secret}"\n', "TOKEN": "t0"}) as stack:
        assert "in memory" in stack.seen[-1]
        body = json.dumps(Sursa().emit("card.updated", "own", data={"n": 1})).encode()
        assert post(stack.url, sign([secret], "evt_1", int(time.time()), body), body).status == 204
        stack.expect("one saw {'n': 1} t0")

        answers = stack.run("trigger", "Card.Updated", "--duplicate", "--thin").stdout.splitlines()
        assert [line.split()[0] for line in answers] == ["204", "204"]
        stack.expect("one saw None")
        stack.run("trigger", "card.updated", "--late")
        stack.expect(r"skipped +card.updated card:c1 evt_\w+ in app, late")
        stack.run("trigger", "card.verified", "--object", "card:c2")
        stack.expect(r"failed +card.verified card:c2 .* attempt 1: ValueError at app.py:8")
        stack.expect(r"ValueError: \\x1b\[2Jbad card")

        app.write_text("def broken(")
        stack.expect("broken +consumers.app does not import")
        stack.run("trigger", "card.updated", "--object", "c3", "--data", '{"n": 3}')
        app.write_text(CONSUMER.format(version="two"))
        stack.expect("two saw {'n': 3}")

        aws = urllib3.request("GET", stack.url.replace("/sursa", "/stack")).json()["aws"]
        assert urllib3.request("GET", aws, headers={"Origin": "http://127.0.0.1:1"}).status == 403
    assert sum("one saw None" in line for line in stack.seen) == 1
    assert secret[6:] not in "".join(stack.seen)


def test_dev_runs_a_delayed_retry_and_a_reload_beside_a_call_that_goes_on(tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    (tmp_path / "slow.py").write_text(module("slow", f"print('waiting')\nopen({str(gate)!r}).read()"))
    once = "if not os.path.exists(tried):\n    os.mkdir(tried)\n    raise RetryLater(1)"
    with dev("--consumers", tmp_path) as stack:
        stack.run("trigger", "card.updated", "--object", "c1")
        stack.expect("waiting")
        (tmp_path / "slow.py").write_text(module("slow"))
        (tmp_path / "quick.py").write_text(module("quick", once, after="tried = __file__ + '.tried'"))
        stack.expect("consumers +quick")
        stack.run("trigger", "card.updated", "--object", "c2")
        stack.expect("waits .* card:c2 .* in quick")
        stack.expect("done .* card:c2 .* in quick")
        gate.write_text("")
        stack.expect("done .* card:c1 .* in slow$")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lets `kill` choose the thread.")
def test_dev_stops_whichever_thread_gets_the_signal(tmp_path):
    with dev("--consumers", tmp_path) as stack:
        stack.run("trigger", "card.updated")  # by now the main thread is waiting
        threads = {int(task.name) for task in Path(f"/proc/{stack.process.pid}/task").iterdir()}
        os.kill(min(threads - {stack.process.pid}), signal.SIGTERM)
        assert stack.process.wait(30) == 0


def test_mistakes_get_a_message_and_no_traceback():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        results = {"Choose another with --port": run("dev", "--port", port)}
    results["Start one"] = run("trigger", "card.updated", "--local", port)
    results["not an event type"] = run("trigger", "card.*", "--local", port)
    results["not base64"] = run("dev", "--port", 0, env={"SURSA_WEBHOOK_SECRET": "whsec_abc!"})
    for message, result in results.items():
        assert (result.returncode != 0, message in result.stderr, "Traceback" in result.stderr) == (
            True,
            True,
            False,
        )


def test_the_demo_plays_to_its_end():
    result = run("demo")
    assert result.returncode == 0, result.stderr
    for outcome in (
        "skipped as late",
        "done, flagged late",
        "done on attempt 2",
        "recovers 2 events",
        "keeps to its rate",
        "the 4 events in 1 call",
        "embeds it in 1 call",
        "pages for q2.",
        "2 attempts, and 1 translation",
        "18 events, and nothing is wrong",
        "none lost",
        "To open the console",
    ):
        assert outcome in result.stdout


@pytest.mark.parametrize("seen", [[0], [0, 1, 1], [1, 0]], ids=["lost", "repeated", "reordered"])
def test_the_demos_check_can_fail(seen):
    sursa = Sursa()
    sent = [sursa.emit("card.updated")["id"] for _ in range(2)]
    journal = [("audit", each) for each in sent] + [("search", sent[n]) for n in seen]
    with pytest.raises(InboxError, match="`search` saw"):
        Story(Mock(sursa=sursa), print).check(journal)


def test_dev_recovers_from_the_sursa_that_its_environment_names(tmp_path):
    (tmp_path / "app.py").write_text(CONSUMER.format(version="it"))
    sursa, long_ago = Sursa(), datetime.now(UTC) - timedelta(hours=1)
    endpoint = sursa.register("https://tunnel.example/sursa", collections=["support"])
    for collection in ("support", "finance"):
        sursa.emit("card.updated", collection, collection=collection, created_at=long_ago, deliver=False)
    with serve(sursa) as url:
        env = {
            "SURSA_API_URL": url,
            "SURSA_WEBHOOK_ID": endpoint.id,
            "SURSA_ADMIN_KEY": sursa.admin_key,
            "TOKEN": "t",
        }
        assert "repeat the endpoint's settings" in run("dev", env=env).stderr
        with dev("--consumers", tmp_path, "--events", "*", "--collection", "support", env=env) as stack:
            assert "1 recovered, 1 out of scope" in stack.run("reconcile", "--since", "2h").stdout
            stack.expect("it saw .*'collection': 'support'")


def test_under_dev_a_leaked_secret_is_refused_at_once(tmp_path):
    secret = new_secret()
    with dev("--consumers", tmp_path, env={"SURSA_WEBHOOK_SECRET": secret}) as stack:
        answers = []
        for flags in (["--overlap", "2d"], ["--now"]):
            assert "Rotated" in stack.run("rotate", "--yes", *flags).stdout
            answers.append(post(stack.url, sign([secret], "e", int(time.time()), b"{}"), b"{}").status)
        assert answers == [204, 400]
        assert stack.run("trigger", "card.updated").returncode == stack.run("doctor").returncode == 0


def test_a_mirror_finds_the_object_of_an_event_that_comes_from_a_file(tmp_path):
    (tmp_path / "titles.py").write_text(MIRROR)
    body = json.dumps(Sursa().emit("card.updated", "far", title="From production"))
    with dev("--consumers", tmp_path) as stack:
        assert stack.run("trigger", "--file", "-", input=body).stdout.startswith("204")
        stack.expect("copied From production")


def test_dev_follows_a_helper_and_a_triggers_data_on_a_latin_1_terminal(tmp_path):
    (tmp_path / "processor.py").touch()
    (folder := tmp_path / "consumers").mkdir()
    (helper := tmp_path / "wording.py").write_text("VERB = 'copied'")
    (folder / "titles.py").write_text("from wording import VERB" + MIRROR.replace('"copied"', "VERB"))
    latin = {"PYTHONIOENCODING": "latin-1"}
    with dev("--consumers", folder, env=latin) as stack:
        helper.write_text("VERB = 'mirrored'")
        stack.expect("consumers +copy")
        sent = stack.run(
            "trigger", "card.updatd", "--object", "ț", "--data", '{"card": {"title": "Prețuri"}}', env=latin
        )
        assert "Did you mean card.updated?" in sent.stderr
        assert "card:\\u021b" in sent.stdout
        stack.expect(r"mirrored Pre\\u021buri")
        assert "card.updatd" in stack.run("events", "--object", "card:%C8%9B").stdout


def test_doctor_offline_suggests_the_near_match_for_a_mask(tmp_path):
    (tmp_path / "app.py").write_text(CONSUMER.replace("card.*", "card.publshed"))
    (tmp_path / "app.old.py").write_text("import missing")
    result = run("doctor", "--offline", "--consumers", tmp_path, cwd=tmp_path)
    assert "ending in .py: app.old.py" in result.stdout
    assert (result.returncode, "Did you mean card.published?" in result.stdout) == (0, True)


def test_debug_gives_a_breakpoint_a_prompt_and_no_timeout(tmp_path):
    source = module("app", "print('stopping')\nbreakpoint()\nprint('went on')")
    (tmp_path / "app.py").write_text(source.replace('late="skip"', 'late="skip", timeout=1'))
    with dev("--consumers", tmp_path, "--debug") as stack:
        stack.run("trigger", "card.updated", "--object", "c7")
        stack.expect("stopping")
        stack.run("trigger", "card.updated", "--object", "c8")
        stack.type("p event.object_id, __import__('time').sleep(1.5)")
        stack.expect(r"\('c7', None\)")
        assert sum("stopping" in line for line in stack.seen) == 1, "two prompts would share the terminal"
        stack.type("c")
        stack.expect(r"done +card.updated card:c7 \w+ in app$")


@pytest.mark.parametrize("stop", ["breakpoint()", "import pdb; pdb.set_trace()"])
def test_without_debug_a_breakpoint_names_the_flag(tmp_path, stop):
    (tmp_path / "app.py").write_text(module("app", f"{stop}\nprint('went on')"))
    with dev("--consumers", tmp_path) as stack:
        stack.run("trigger", "card.updated")
        stack.expect("with --debug")
        if stop == "breakpoint()":
            stack.expect(r"done .* in app$")


def test_cards_are_there_to_be_synced_and_one_that_is_moved_away_is_hidden(tmp_path):
    (tmp_path / "copy.py").write_text(MIRROR)
    with dev(
        "--consumers", tmp_path, "--cards", 120, "--events", "card.*", "--collection", "support"
    ) as stack:
        assert stack.run("events").stdout.count("evt_") == 0
        assert "120 objects ran" in stack.run("sync", "copy", "--yes").stdout
        for data in (["--data", '{"card": {"collection": "finance"}}'], []):
            assert "Not sent" in stack.run("trigger", "card.updated", *data).stdout
        assert "outside the endpoint's scope" in stack.run("why", "card:c1").stdout


def test_a_late_event_is_late_behind_one_that_is_minutes_old(tmp_path):
    (tmp_path / "app.py").write_text(module("app"))
    event = Sursa().emit("card.updated", created_at=datetime.now(UTC) - timedelta(minutes=8)) | {
        "sequence": 0
    }
    with dev("--consumers", tmp_path) as stack:
        stack.run("trigger", "--file", "-", input=json.dumps(event))
        stack.expect("done .* in app")
        stack.run("trigger", "card.updated", "--late")
        assert stack.expect(r"(done|skipped) .* in app")[1] == "skipped"


def test_dev_takes_the_parameters_of_an_environment(tmp_path):
    (tmp_path / "app.py").write_text(module("app", "print('keeps', os.environ['INBOX_RETENTION_DAYS'])"))
    (tmp_path / "samconfig.toml").write_text(
        "[live.deploy.parameters]\nparameter_overrides = 'RetentionDays=\"45\"'"
    )
    with dev("--consumers", tmp_path, "--config-env", "live", cwd=tmp_path) as stack:
        stack.run("trigger", "card.updated")
        assert stack.expect(r"keeps (\d+)")[1] == "45"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_a_module_in_another_encoding_is_named_with_the_remedy(tmp_path, encoding):
    (folder := tmp_path / "consumers").mkdir()
    (folder / "app.py").write_text(module("app", "print('Grüße')"), encoding)
    assert "consumers/app.py: save it as UTF-8" in run("doctor", "--offline", "--consumers", folder).stdout


def test_help_imports_no_command():
    script = "import sys; from sursa_inbox_tools.cli.main import main\n"
    script += "main(['-h'], standalone_mode=False); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "accept-loss" in output and "botocore" not in output and "cli.status" not in output


def test_a_helper_package_in_utf_16_is_named(tmp_path):
    (folder := tmp_path / "consumers").mkdir()
    (shared := tmp_path / "shared").mkdir()
    (shared / "db.py").write_text("NAME = 1\n", "utf-16")
    (folder / "app.py").write_text(module("app", after="import shared.db"))
    assert "db.py: save it as UTF-8" in run("doctor", "--offline", "--consumers", folder).stdout


def test_a_reservation_that_fails_gives_the_terminal_back(tmp_path, monkeypatch):
    def no_process(*_, **__):
        raise OSError("no process is left")

    (tmp_path / "app.py").write_text(module("app"))
    pool = DebuggedPool(tmp_path, print)
    try:
        pool.catalog(complete=True)
        with monkeypatch.context() as patched, pytest.raises(OSError, match="no process"):
            patched.setattr("sursa_inbox.consumers.pool.ProcessPool.reserve", no_process)
            pool.reserve("app", 1)
        assert pool.reserve("app", 3)
    finally:
        pool.close()


def test_data_with_a_collection_or_tags_of_another_shape_is_sent_as_before(tmp_path):
    (tmp_path / "app.py").write_text(module("app"))
    with dev("--consumers", tmp_path) as stack:
        shapes = ['{"collection": {"id": "support"}}', '{"tags": [{"name": "faq"}]}', '{"tags": 3}']
        results = {
            each: stack.run("trigger", "card.updated", "--object", f"c{n}", "--data", f'{{"card": {each}}}')
            for n, each in enumerate(shapes)
        }
    assert {
        each: done.stdout + done.stderr for each, done in results.items() if done.stdout[:3] != "204"
    } == {}


def test_doctor_calls_a_triggered_delivery_exhausted_only_if_it_was_missed(tmp_path):
    def deliveries(stack):
        return next(line for line in stack.run("doctor").stdout.splitlines() if "assumed: Delivery" in line)

    with dev("--consumers", tmp_path) as stack:
        stack.run("trigger", "card.updated", "--late", "--duplicate")
        assert deliveries(stack).startswith("ok")
        stack.run("trigger", "card.updated", "--missed")
        assert "2 succeeded, 1 exhausted" in deliveries(stack)


def start_and_stop(template):
    """moto keeps the secrets of a whole process, and forgets them around `mock_aws`."""
    with (
        mock_aws(config={"core": {"reset_boto3_session": False}}),
        LocalStack(template, template.parent, print).running(),
    ):
        pass


def edited_template(folder, pattern, replacement=""):
    edited, changes = re.subn(pattern, replacement, (SHIPPED / "template.yaml").read_text())
    assert changes
    (folder / "template.yaml").write_text(edited)
    return folder / "template.yaml"


def test_dev_passes_over_what_a_user_adds_to_the_table(tmp_path):
    added = (
        "      TableName: !Sub ${AWS::StackName}-events\n"
        "      Tags: [{Key: stack, Value: !Ref AWS::StackName}]\n"
        "      DeletionProtectionEnabled: !If [HasKey, true, false]\n"
    )
    billing = "      BillingMode: PAY_PER_REQUEST\n"
    start_and_stop(edited_template(tmp_path, billing, billing + added))


def test_dev_takes_aws_defaults_for_settings_that_a_template_leaves_out(tmp_path):
    path = edited_template(tmp_path, r" +(Timeout|VisibilityTimeout|ScalingConfig): .*\n")
    assert set(Template(path).timeouts().values()) == {3}
    assert Template(path).event_sources() == {"Queue": 5, "WakeQueue": 5}
    start_and_stop(path)


def test_dev_works_out_a_timeout_that_is_a_parameter(tmp_path):
    template = Template(edited_template(tmp_path, "      Timeout: 900", "      Timeout: !Ref RetentionDays"))
    template.override({"RetentionDays": "45"})
    assert template.timeouts()["Processor"] == 45


@pytest.mark.parametrize("name", ["Table", "Queue", "WakeQueue", "Processor"])
def test_dev_names_a_resource_that_the_template_lacks(tmp_path, name):
    path = edited_template(tmp_path, f"\n  {name}:\n", "\n  Renamed:\n")
    with pytest.raises(InboxError, match=f"lacks the resource {name} "):
        start_and_stop(path)
