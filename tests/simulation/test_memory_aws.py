import json
from itertools import count

import boto3
from botocore import xform_name
from botocore.exceptions import ClientError
from moto import mock_aws

from sursa_inbox_tools.memory_aws import MemoryAws, Refusal
from sursa_inbox_tools.memory_aws.services import TABLE_CALLS
from tests.simulation.schedule import play


def comparable(reply):
    """Without what DynamoDB leaves open: the order in a set, and that of rows with one index key."""

    def row(item):
        ordered = {name: sorted(value["SS"]) if "SS" in value else value for name, value in item.items()}
        return json.dumps(ordered, sort_keys=True, default=repr)

    batch = [item for items in reply.get("Responses", {}).values() for item in items]
    rows = [
        *reply.get("Items", ()),
        *batch,
        *(reply[name] for name in ("Item", "Attributes") if name in reply),
    ]
    keys = [item.get("open_key") or item.get("due_at") for item in reply.get("Items", ())]
    return sorted(map(row, rows)), reply.get("Count"), keys


def test_it_answers_a_schedules_calls_as_moto_does(monkeypatch):
    calls, call = [], MemoryAws.call
    with monkeypatch.context() as recording:
        recording.setattr(
            MemoryAws, "call", lambda self, *request: calls.append(request) or call(self, *request)
        )
        for seed in count():  # the first schedule that makes every kind of call
            calls.clear()
            play(seed, events=12, pace=(0,), expires=False)
            if {operation for operation, _ in calls} >= set(TABLE_CALLS):
                break
    memory, compared = MemoryAws(), set()
    with mock_aws():
        moto = boto3.client("dynamodb")
        for operation, params in calls:
            if operation not in (*TABLE_CALLS, "BatchGetItem", "CreateTable"):
                continue
            try:
                ours = None, memory.call(operation, params)
            except Refusal as refusal:
                ours = refusal.code, refusal.fields
            try:
                theirs = None, getattr(moto, xform_name(operation))(**params)
            except ClientError as error:
                theirs = error.response["Error"]["Code"], error.response
            if params.get("Limit") != 1:
                assert (ours[0], comparable(ours[1])) == (theirs[0], comparable(theirs[1])), params
            compared.add(ours[0] or operation)
    assert compared >= {*TABLE_CALLS, "BatchGetItem", "ConditionalCheckFailedException"}


def test_writes_are_charged_by_size_and_by_index():
    aws, schema = MemoryAws(), [{"AttributeName": "pk"}, {"AttributeName": "sk"}]
    index = {
        "IndexName": "i",
        "KeySchema": [{"AttributeName": "due"}],
        "Projection": {"ProjectionType": "KEYS_ONLY"},
    }
    aws.CreateTable("t", KeySchema=schema, GlobalSecondaryIndexes=[index])
    charged = []
    for fields in ({"due": "1", "text": "x" * 1100}, {"due": "2"}, {"due": "2", "text": "x"}, {}):
        aws.meter.clear()
        item = {name: {"S": value} for name, value in ({"pk": "a", "sk": "b"} | fields).items()}
        aws.call("PutItem", {"TableName": "t", "Item": item})
        charged.append(aws.meter["write units"])
    assert charged == [2 + 1, 2 + 2, 1, 1 + 1]
