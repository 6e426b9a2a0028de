"""The template, deployed by `sam deploy` to MiniStack with each function held to its IAM policy."""

import json
from collections import Counter

import pytest

from sursa_inbox_tools.simulator import Endpoint, Sursa, new_secret, post, sign
from tests.acceptance.harness.ministack import MiniStack, Stack
from tests.acceptance.harness.processes import eventually
from tests.acceptance.harness.project import Project


def answers(endpoint: Endpoint) -> Counter[int]:
    return Counter(status for delivery in endpoint.deliveries for status in delivery.answers)


def test_new_stack_answers_503_until_its_secret_is_set(
    ministack: MiniStack, built: Project, sursa: Sursa
) -> None:
    stack = ministack.deploy(built, "unconnected", RetentionDays=35)
    secret, event = new_secret(), sursa.emit("card.updated", "first") | {"sequence": 1}
    body = json.dumps(event).encode()
    headers = sign([secret], event["id"], int(sursa.now().timestamp()), body)

    refusal = post(stack.webhook_url, headers, body)

    assert (refusal.status, refusal.headers["retry-after"]) == (503, "30")
    eventually(lambda: "The signing secret is not set" in stack.logs("Receiver"), "the reason in the log")

    stack.set_signing_secret(secret)

    eventually(lambda: post(stack.webhook_url, headers, body).status == 204, "a 204", seconds=15, every=0.5)
    built.wait_for_runs(1, consumer="recorder", id=event["id"])
    assert stack.outputs["RetentionDays"] == "35"


def test_fifty_events_with_duplicates_each_run_once_and_in_order(
    stack: Stack, sursa: Sursa, endpoint: Endpoint
) -> None:
    cards = [f"ordered-{number}" for number in range(5)]
    for number in range(50):
        event = sursa.emit("card.updated", cards[number % 5])
        sursa.deliver()
        if number % 3 == 0:  # 17 duplicates that race with the processor
            sursa.redeliver(endpoint, event["id"])
    for card in cards:
        stack.project.wait_for_runs(10, consumer="recorder", object=card)
    for event in sursa.events[:10]:  # and 10 of events long since handled
        sursa.redeliver(endpoint, event["id"])
    sursa.deliver()
    eventually(stack.queues_are_empty, "the processor to finish")

    assert answers(endpoint) == {204: 77}
    for card in cards:
        sent = [event["id"] for event in sursa.events if event["object"]["id"] == card]
        runs = stack.project.runs(consumer="recorder", object=card)
        assert [run["id"] for run in runs] == sent
        assert {(run["order"], run["attempt"]) for run in runs} == {("next", 1)}


def test_delivery_signed_with_another_secret_is_refused(
    stack: Stack, sursa: Sursa, endpoint: Endpoint
) -> None:
    endpoint.secret = new_secret()

    sursa.emit("card.updated", "forged")
    sursa.deliver()

    assert answers(endpoint) == {400: 1}


def test_body_too_large_for_the_table_reaches_its_consumer(
    stack: Stack, sursa: Sursa, endpoint: Endpoint
) -> None:
    text = sursa.rng.randbytes(250_000).hex()

    event = sursa.emit("card.updated", "large", data={"text": text})
    sursa.deliver()

    (run,) = stack.project.wait_for_runs(1, consumer="recorder", id=event["id"])
    assert run["text_length"] == 500_000
    assert stack.aws.client("s3").list_objects_v2(Bucket=stack.outputs["Bucket"])["KeyCount"] > 0


@pytest.mark.usefixtures("endpoint")
def test_a_failed_handler_is_retried_and_no_other(stack: Stack, sursa: Sursa) -> None:
    event = sursa.emit("flaky.updated", "retried")
    sursa.deliver()

    stack.project.wait_for_runs(2, consumer="flaky", id=event["id"])
    eventually(stack.queues_are_empty, "the processor to finish")
    assert [run["attempt"] for run in stack.project.runs(consumer="flaky", id=event["id"])] == [1, 2]
    assert len(stack.project.runs(consumer="recorder", id=event["id"])) == 1


@pytest.mark.usefixtures("endpoint")
def test_a_handler_that_asks_for_a_short_wait_runs_again_without_the_sweeper(
    stack: Stack, sursa: Sursa
) -> None:
    with stack.schedules_stopped():
        event = sursa.emit("patient.updated", "waited")
        sursa.deliver()
        first, second = stack.project.wait_for_runs(2, consumer="patient", id=event["id"])

    assert second["at"] - first["at"] >= 2
    assert (first["attempt"], second["attempt"]) == (1, 1)


@pytest.mark.usefixtures("endpoint")
def test_consumer_may_read_its_own_secrets_but_not_the_signing_secret(stack: Stack, sursa: Sursa) -> None:
    own = f"{stack.name}/consumers/token"
    stack.aws.client("secretsmanager").create_secret(Name=own, SecretString="example")

    for secret_id in (own, stack.outputs["SigningSecret"]):
        sursa.emit("secret.requested", "permissions", data={"secret_id": secret_id})
    sursa.deliver()

    runs = stack.project.wait_for_runs(2, consumer="secret-reader", object="permissions")
    assert [run["answer"] for run in runs] == ["allowed", "AccessDeniedException"]
