"""Replies that AWS documents, and that the emulators never give."""

import pytest
from botocore.stub import Stubber

from sursa_inbox.aws.clients import Clients
from sursa_inbox.aws.machines import Execution
from sursa_inbox.aws.topic import Topic
from sursa_inbox.errors import InboxError
from sursa_inbox.storage.table import Table

KEYS = [(f"p{number}", "s") for number in range(20)]
ROWS = [{"pk": {"S": pk}, "sk": {"S": sk}} for pk, sk in KEYS]


def batch_reply(read, left):
    return {"Responses": {"table": read}, "UnprocessedKeys": {"table": {"Keys": left}} if left else {}}


def test_a_batch_read_goes_on_while_it_makes_progress(time):
    clients = Clients()
    with Stubber(clients["dynamodb"]) as stub:
        for number, row in enumerate(ROWS):
            stub.add_response("batch_get_item", batch_reply([row], ROWS[number + 1 :]))
        assert list(Table(clients, "table").get_many(KEYS)) == KEYS


def test_a_batch_read_that_makes_no_progress_ends(time):
    clients = Clients()
    with Stubber(clients["dynamodb"]) as stub:
        for _ in range(20):
            stub.add_response("batch_get_item", batch_reply([], ROWS))
        with pytest.raises(InboxError, match="throttling"):
            Table(clients, "table").get_many(KEYS)


def test_an_execution_that_is_not_known_yet_has_not_failed(time):
    clients = Clients()
    with Stubber(clients["stepfunctions"]) as stub:
        stub.add_response("start_execution", {"executionArn": "arn:one", "startDate": time.now()})
        stub.add_client_error("describe_execution", "ExecutionDoesNotExist")
        assert Execution(clients, "arn:machine", "one", {}).failure() is None


def test_a_pending_subscriber_is_not_a_confirmed_one():
    clients = Clients()
    with Stubber(clients["sns"]) as stub:
        pending = [{"SubscriptionArn": each, "Endpoint": each} for each in ("PendingConfirmation", "Deleted")]
        stub.add_response("list_subscriptions_by_topic", {"Subscriptions": pending})
        assert Topic(clients, "arn:topic").subscribers() == {"PendingConfirmation": False}
