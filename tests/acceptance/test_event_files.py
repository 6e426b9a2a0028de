"""The files in events/, on the built functions, in the runtime emulator that `sam local invoke` uses."""

import json
from collections.abc import Iterator
from pathlib import Path

import boto3
import pytest

from sursa_inbox_tools.dev.template import Template
from tests.acceptance.harness.processes import REGION, ROOT, SURSA_INBOX, environment, free_ports, serving
from tests.acceptance.harness.project import Project
from tests.acceptance.harness.runtime import emulated

EXAMPLE_SECRET = "whsec_YW4gZXhhbXBsZSwgbm90IGEgc2VjcmV0"  # signed events/delivery.json


@pytest.fixture(scope="module")
def dev_port(built: Project, tmp_path_factory: pytest.TempPathFactory) -> Iterator[int]:
    """`sursa-inbox dev` with no consumers, so that whatever runs has run in the emulator."""
    (port,) = free_ports(1)
    command = [SURSA_INBOX, "dev", "--port", str(port), "--consumers", tmp_path_factory.mktemp("none")]
    env = environment(built.scratch, SURSA_WEBHOOK_SECRET=EXAMPLE_SECRET)
    with serving(command, port=port, cwd=built.directory, env=env, log=built.scratch / "dev.log"):
        yield port


@pytest.fixture(scope="module")
def events(built: Project, dev_port: int) -> Path:
    built.cli("trigger", "card.updated", "--object", "c1", "--local", str(dev_port), "--write", "events")
    return built.directory / "events"


@pytest.fixture(scope="module")
def variables(events: Path) -> dict[str, str]:
    """env.json, but with a queue that `dev` does not read: its processor would take the event first."""
    written = json.loads((events / "env.json").read_text())["Parameters"]
    template = Template(ROOT / "template.yaml").document
    functions = [
        template["Globals"]["Function"],
        *(each.get("Properties", {}) for each in template["Resources"].values()),
    ]
    declared = {name for each in functions for name in each.get("Environment", {}).get("Variables", {})}
    assert set(written) <= declared, "SAM drops the rest"
    moto = written["INBOX_AWS_ENDPOINT"].replace("host.docker.internal", "127.0.0.1")
    session = boto3.Session("test", "test", region_name=REGION)
    sqs = session.client("sqs", endpoint_url=moto)
    unread = sqs.create_queue(QueueName="unread.fifo", Attributes={"FifoQueue": "true"})
    return {**written, "INBOX_QUEUE": unread["QueueUrl"], "INBOX_AWS_ENDPOINT": moto}


def test_committed_delivery_is_refused_as_outdated(
    built: Project, events: Path, variables: dict[str, str]
) -> None:
    with emulated(built, "Receiver", variables) as receiver:
        assert receiver(events / "delivery.json") == {"statusCode": 400}

    assert "outdated by" in (built.scratch / "Receiver.log").read_text()


def test_schedule_runs_the_sweeper(built: Project, events: Path, variables: dict[str, str]) -> None:
    """Before any event is stored: the paced mirror would then have work for it to wake."""
    with emulated(built, "Sweeper", variables) as sweeper:
        assert sweeper(events / "schedule.json") == {"notices": 0}


def test_fresh_delivery_is_stored_and_a_notice_runs_the_consumer_once(
    built: Project, events: Path, variables: dict[str, str]
) -> None:
    event = json.loads(json.loads((events / "delivery.fresh.json").read_text())["body"])

    with emulated(built, "Receiver", variables) as receiver:
        assert receiver(events / "delivery.fresh.json") == {"statusCode": 204}
    assert built.runs(id=event["id"]) == []

    with emulated(built, "Processor", variables) as processor:
        for notice in ("notice.json", "notice.fresh.json"):
            processor(events / notice)
            assert [run["consumer"] for run in built.runs(id=event["id"])] == ["recorder"]
