"""ViewerPolicy and the record of changes, on MiniStack with IAM enforced."""

import json
import re
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import boto3
import pytest
from botocore.exceptions import ClientError

from sursa_inbox_tools.simulator import Endpoint, Sursa
from tests.acceptance.harness.ministack import Stack
from tests.acceptance.harness.processes import REGION, environment, eventually, free_ports, serving


@pytest.fixture(scope="module")
def viewer(stack: Stack) -> dict[str, str]:
    return stack.role_with("ViewerPolicy")


def test_a_viewer_sees_an_event_and_who_replayed_it_and_cannot_change_it(
    stack: Stack, sursa: Sursa, endpoint: Endpoint, viewer: dict[str, str]
) -> None:
    event = sursa.emit("card.updated", "viewed", text="x" * 100_000)["id"]
    sursa.deliver()
    stack.project.wait_for_runs(1, consumer="recorder", object="viewed")
    replay = ("replay", event, "--consumer", "recorder", "--yes")
    stack.cli(*replay, "--reason", "lost downstream", **stack.role_with("OperatorPolicy"))

    for change in (replay, ("erase", event, "--yes"), ("pause", "recorder", "--yes"), ("reconcile",)):
        refused = stack.cli(*change, check=False, **viewer)
        assert refused.returncode == 1 and "OperatorPolicy" in refused.stderr

    def look(*command: str) -> list[dict]:
        return [json.loads(line) for line in stack.cli(*command, "--json", **viewer).stdout.splitlines()]

    [shown], [status] = look("show", event), look("status")
    [action] = shown["actions"]
    assert "x" * 100_000 in shown["body"]
    assert "OperatorPolicy" in action["who"] and action["reason"] == "lost downstream"
    assert look("actions")[0] == action
    assert {each["name"]: each["state"] for each in status["consumers"]}["recorder"] == "running"
    assert status["not_shown"]
    assert [each["id"] for each in look("events", "--object", "card:viewed")] == [event]
    look("lanes", "--consumer", "recorder")
    assert "may not invoke the reconciler" in stack.cli("show", "evt_none", check=False, **viewer).stderr
    assert "only the daily receipts" in stack.cli("audit", check=False, **viewer).stderr


def test_a_viewer_opens_each_page_of_the_console(
    stack: Stack, sursa: Sursa, endpoint: Endpoint, viewer: dict[str, str], tmp_path: Path
) -> None:
    event = sursa.emit("card.updated", "browsed")["id"]
    sursa.deliver()
    stack.project.wait_for_runs(1, consumer="recorder", object="browsed")
    (port,), log = free_ports(1), tmp_path / "console.log"
    command = [stack.project.command, "console", "--port", str(port), "--stack-name", stack.name]
    env = environment(tmp_path, AWS_ENDPOINT_URL=stack.aws.url, **viewer)
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())

    with serving(command, port=port, cwd=stack.project.directory, env=env, log=log):
        with browser.open(
            eventually(lambda: re.search(r"http://\S+", log.read_text()), "the link")[0]
        ) as first:
            root = first.url.rstrip("/")
        for path, expected in {
            "/": "recorder",
            "/events": event,
            f"/event?id={event}": "recorder",
            "/object?type=card&id=browsed": event,
            "/failures": "Failures",
            "/audit": "Audit",
        }.items():
            with browser.open(root + path) as response:
                page = response.read().decode()
            assert expected in page and "AccessDenied" not in page, path


def test_aws_refuses_a_viewer_each_write_and_the_secrets(stack: Stack, viewer: dict[str, str]) -> None:
    session = boto3.Session(**{name.lower(): value for name, value in viewer.items()}, region_name=REGION)
    outputs = stack.outputs
    table, key = {"TableName": outputs["Table"]}, {"pk": {"S": "viewer"}, "sk": {"S": "viewer"}}
    body = {"Bucket": outputs["Bucket"], "Key": "viewer"}
    for service, call, request in [
        ("dynamodb", "put_item", table | {"Item": key}),
        ("dynamodb", "update_item", table | {"Key": key}),
        ("dynamodb", "delete_item", table | {"Key": key}),
        ("s3", "put_object", body),
        ("s3", "delete_object", body),
        ("sqs", "send_message", {"QueueUrl": outputs["WakeQueue"], "MessageBody": "{}"}),
        ("lambda", "invoke", {"FunctionName": outputs["Processor"]}),
        ("lambda", "invoke", {"FunctionName": outputs["Reconciler"]}),
        ("stepfunctions", "start_execution", {"stateMachineArn": outputs["Rotation"]}),
        ("secretsmanager", "get_secret_value", {"SecretId": outputs["ReaderKey"]}),
    ]:
        with pytest.raises(ClientError, match="AccessDenied"):
            getattr(session.client(service, endpoint_url=stack.aws.url), call)(**request)
