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
