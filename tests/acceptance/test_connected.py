"""One stack on MiniStack with IAM enforced, from `connect` to `disconnect`. The tests run in this order."""

import json
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import pytest

from sursa_inbox_tools.simulator import Endpoint, Sursa, serve
from tests.acceptance.harness.ministack import MiniStack, Stack
from tests.acceptance.harness.processes import eventually
from tests.acceptance.harness.project import Project


@dataclass
class Connected:
    stack: Stack
    sursa: Sursa
    api_url: str

    @property
    def endpoint(self) -> Endpoint:
        return next(iter(self.sursa.endpoints.values()))

    def cli(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        """As a role that has the stack's policies and no other, and the one for set-up only if need be."""
        setup = arguments[0] in ("connect", "disconnect", "doctor")
        return self.stack.cli(*arguments, **self.credentials[setup], **variables)

    @cached_property
    def credentials(self) -> list[dict[str, str]]:
        return [self.stack.role_with("OperatorPolicy"), self.stack.role_with("OperatorPolicy", "SetupPolicy")]

    def secrets(self) -> list[str]:
        client = self.stack.aws.client("secretsmanager")
        return client.get_secret_value(SecretId=self.stack.outputs["SigningSecret"])["SecretString"].split()


@pytest.fixture(scope="module")
def it(ministack: MiniStack, built: Project) -> Iterator[Connected]:
    sursa = Sursa()
    sursa.event_types |= {
        "flaky.updated",
        "limited.updated",
        "patient.updated",
        "secret.requested",
        "troubled.stuck",
    }  # which the test consumers take
    with serve(sursa) as url:
        it = Connected(ministack.deploy(built, "connected", SursaApiUrl=url), sursa, url)
        flags = ("--events", "*", "--collection", "support", "--url", it.stack.webhook_url, "--yes")
        reader_key = sursa.issue_key(collections=["support"])
        it.cli("connect", *flags, SURSA_ADMIN_KEY=sursa.admin_key, SURSA_READER_KEY=reader_key)
        yield it


def test_the_reconciler_recovers_what_was_never_delivered_and_resumes_the_endpoint(it: Connected) -> None:
    start = datetime.now(UTC) - timedelta(hours=1)
    missed = [
        it.sursa.emit(
            "card.updated", "missed", created_at=start + timedelta(seconds=n), deliver=False, text="x" * size
        )
        for n, size in enumerate((1, 100_000, 1))
    ]
    it.sursa.emit("card.updated", "elsewhere", collection="finance", created_at=start)
    it.sursa.hide_from_role("reader", "card", "draft")
    hidden = it.sursa.emit("card.updated", "draft", created_at=start)
    it.sursa.show_to_role("reader", "card", "draft")  # so that only the list of deliveries can tell
    it.sursa.feed_order, it.sursa.page_size = "newest", 2

    assert "3 recovered, 1 out of scope, 1 withheld" in it.cli("reconcile", "--since", "2h").stdout

    runs = it.stack.project.wait_for_runs(3, consumer="recorder", object="missed")
    assert [(run["id"], run["source"]) for run in runs] == [(event["id"], "feed") for event in missed]
    eventually(lambda: ("GET", "/v1/cards/missed") in it.sursa.requests, "the mirror to read the card")
    assert hidden["id"] in it.cli("events", "--state", "withheld").stdout
    assert it.stack.project.runs(object="draft") == []
    it.endpoint.status = "paused"
    it.stack.invoke("Reconciler", {})
    assert it.endpoint.status == "active"


def test_an_audit_under_the_operators_policy_fails_only_while_an_event_is_missing(it: Connected) -> None:
    def audit() -> tuple[int, set[tuple[str, str]]]:
        done = it.stack.cli("audit", "--since", "2h", "--json", check=False, **it.credentials[False])
        lines = [json.loads(line) for line in done.stdout.splitlines()]
        assert lines, done.stderr
        return done.returncode, {(line["finding"], line["id"]) for line in lines if "finding" in line}

    [hidden] = [event for event in it.sursa.events if event["object"]["id"] == "draft"]
    earlier = datetime.now(UTC) - timedelta(minutes=50)
    lost = it.sursa.emit("card.updated", "lost", created_at=earlier, deliver=False)
    code, findings = audit()
    assert (code, {("missing", lost["id"]), ("withheld", hidden["id"])} - findings) == (1, set())

    it.cli("reconcile", "--since", "2h")
    eventually(lambda: audit() == (0, {("withheld", hidden["id"])}), "a clean audit", every=1)


def test_the_state_machine_rotates_while_deliveries_flow_and_none_is_refused(it: Connected) -> None:
    old = it.endpoint.secret
    with ThreadPoolExecutor() as pool:
        rotation = pool.submit(it.cli, "rotate", "--yes")
        while not rotation.done():
            it.sursa.emit("card.updated", "flowing")
            it.sursa.deliver()
    rotation.result()
    it.sursa.emit("card.updated", "flowing")
    it.sursa.deliver()

    assert {answer for delivery in it.endpoint.deliveries for answer in delivery.answers} == {204}
    assert it.secrets() == [it.endpoint.secret, old]

    machine = it.stack.aws.client("stepfunctions")
    [waiting] = machine.list_executions(stateMachineArn=it.stack.outputs["Rotation"])["executions"]
    history = machine.get_execution_history(executionArn=waiting["executionArn"])["events"]
    assert not any(secret[6:] in repr(history) for secret in it.secrets())
    # The same state again, with the overlap over.
    [state] = [
        json.loads(event["stateEnteredEventDetails"]["input"])
        for event in history
        if event["type"] == "WaitStateEntered"
    ]
    assert state["wait_seconds"] > 24 * 3600
    machine.start_execution(
        stateMachineArn=it.stack.outputs["Rotation"], input=json.dumps(state | {"wait_seconds": 0})
    )
    eventually(lambda: it.secrets() == [it.endpoint.secret], "the old secret to be removed")


def test_a_second_deploy_undoes_nothing(it: Connected) -> None:
    it.stack.aws.deploy(it.stack.project, "connected", SursaApiUrl=it.api_url, RetentionDays=60)

    assert "Nothing was changed" in it.cli("connect").stdout
    assert "4 known, 0 recovered" in it.cli("reconcile", "--since", "2h").stdout
    event = it.sursa.emit("card.updated", "redeployed")
    it.sursa.deliver()
    it.stack.project.wait_for_runs(1, consumer="recorder", id=event["id"])


def test_the_operators_policy_is_enough_for_every_command_and_does_not_open_the_admin_key(
    it: Connected,
) -> None:
    failing, large = (
        it.sursa.emit("broken.updated", "stuck"),
        it.sursa.emit("card.updated", "big", text="x" * 100_000),
    )
    it.sursa.deliver()
    eventually(lambda: "parked on" in it.cli("lanes").stdout, "the lane to park")
    commands = {
        "status": "gives-up",
        "events --text xxxx --since 10m": large["id"],
        f"show {failing['id']}": "GiveUp: never",
        "pause recorder -y": "Paused",
        f"replay {large['id']} --consumer recorder -y": "Sent",
        "resume recorder -y": "Resumed",
        "retry --all --consumer gives-up -y": "has ended",
        f"skip {failing['id']} --consumer gives-up -y": "Sent",
        "sync help-center -y": "has ended",
        "retire removed -y": "Nothing waits",
        "cancel replay-0 -y": "not running",
    }
    for command, words in commands.items():
        assert words in it.cli(*command.split()).stdout
    it.stack.project.wait_for_runs(2, consumer="recorder", id=large["id"])
    assert "Erased 1 event" in it.cli("erase", large["id"], "-y").stdout
    eventually(lambda: not it.cli("lanes").stdout, "every lane to clear")

    doctor = it.stack.cli("doctor", check=False, **it.credentials[True])
    assert "fail " not in doctor.stdout, doctor.stdout
    assert "SetupPolicy" in it.stack.cli("doctor", check=False, **it.credentials[False]).stdout


def test_disconnect_recovers_what_still_waits_and_removes_the_endpoint(it: Connected) -> None:
    waiting = it.sursa.emit("card.updated", "last")
    assert it.stack.outputs["Table"] in it.cli("disconnect", "--yes").stdout
    it.stack.project.wait_for_runs(1, consumer="recorder", id=waiting["id"], source="feed")
    assert it.sursa.endpoints == {}
