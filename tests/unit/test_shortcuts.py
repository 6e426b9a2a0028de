"""Our clients send and return what a stock client does."""

import io
import json
import zlib
from datetime import datetime

import boto3
import botocore
import pytest
from boto3.dynamodb.types import TypeSerializer
from botocore.auth import AUTH_TYPE_MAPS, SigV4Auth
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ClientError
from urllib3 import HTTPResponse

from sursa_inbox.aws import shortcuts
from sursa_inbox.aws.clients import DEFAULT_TIMEOUTS, Clients
from sursa_inbox.storage import table

ACCOUNT = {
    "aws_access_key_id": "id",
    "aws_secret_access_key": "key",
    "aws_session_token": "a  token",
    "aws_account_id": "123456789012",
    "region_name": "eu-west-1",
}
KEY = {"pk": {"S": 'é😀"'}, "sk": {"B": b"\x00"}}


def row(binary):
    nested = {"L": [{"B": binary}, {"NULL": True}, {"M": {"B": {"BS": [binary]}}}]}
    return {"B": {"B": binary}, "BS": {"SS": ["AP8="]}, "n": {"N": "1"}, "no": {"BOOL": False}, "l": nested}


ROW, SENT_ROW = row(b"\x00\xff"), row("AP8=")
ONE = {"TableName": "one"}
ELSEWHERE = {"TableName": "arn:aws:dynamodb:eu-west-1:210987654321:table/two"}
REFUSED = {"__type": "x#ConditionalCheckFailedException", "message": "No.", "Item": SENT_ROW}
UNREAD = {"one": {"Keys": [{"pk": {"B": "AA=="}}], "ExpressionAttributeNames": {"#B": "B"}}}
CALLS = {
    "dynamodb": [
        ("put_item", ONE | {"Item": ROW}, 200, {"Unknown": 1}),
        ("put_item", ELSEWHERE | {"Item": ROW}, 200, {}),
        ("put_item", ONE | {"Item": ROW, "ConditionExpression": "a"}, 400, REFUSED),
        ("get_item", ONE | {"Key": KEY, "ConsistentRead": True}, 200, {"Item": SENT_ROW}),
        ("update_item", ONE | {"Key": KEY, "ExpressionAttributeValues": ROW}, 200, {"Attributes": SENT_ROW}),
        ("delete_item", ONE | {"Key": KEY}, 200, {}),
        ("query", ONE | {"Limit": 1}, 200, {"Items": [SENT_ROW], "Count": 1, "LastEvaluatedKey": None}),
        ("scan", ONE, 200, {"Items": [], "LastEvaluatedKey": SENT_ROW}),
        (
            "batch_get_item",
            {"RequestItems": {"one": {"Keys": [KEY]}}},
            200,
            {"Responses": {"one": [SENT_ROW]}, "UnprocessedKeys": UNREAD},
        ),
        ("describe_table", ONE, 200, {"Table": {"CreationDateTime": 1.7e9}}),
    ],
    "sqs": [("send_message", {"QueueUrl": "q", "MessageBody": "é"}, 200, {"MessageId": "m"})],
}


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    monkeypatch.setitem(AUTH_TYPE_MAPS, "v4", SigV4Auth)  # as in Lambda, which has no awscrt
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2026, 1, 1))  # noqa: DTZ001
    monkeypatch.setattr("botocore.endpoint.uuid.uuid4", lambda: "invocation")
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)


def exchange(client, method, parameters, status, reply, damaged=0):
    """The requests and the result. None leaves the process. The first `damaged` replies fail their checksum."""
    sent, body = [], json.dumps(reply).encode()

    def answer(request, **_):
        sent.append((request.url, dict(request.headers), request.body))
        headers = {"x-amzn-requestid": "r", "x-amz-crc32": str(zlib.crc32(body) + (len(sent) <= damaged))}
        return AWSResponse(
            request.url, status, headers, HTTPResponse(io.BytesIO(body), preload_content=False)
        )

    client.meta.events.register("before-send", answer)
    try:
        return sent, getattr(client, method)(**parameters)
    except ClientError as error:
        return sent, (type(error).__name__, error.response)
    finally:
        client.meta.events.unregister("before-send", answer)


def both(service, url=None):
    stock = boto3.Session(**ACCOUNT).client(service, config=DEFAULT_TIMEOUTS, endpoint_url=url)
    return Clients(endpoint_url=url, **ACCOUNT)[service], stock


@pytest.mark.parametrize("url", [None, "http://127.0.0.1:1/under/"])
@pytest.mark.parametrize("service", CALLS)
def test_each_request_its_signature_and_its_result_are_those_of_a_stock_client(service, url):
    ours, stock = both(service, url)
    for call in CALLS[service] * 2:
        assert exchange(ours, *call) == exchange(stock, *call)


def test_a_damaged_reply_is_asked_for_again_as_by_a_stock_client():
    ours, stock = (exchange(each, *CALLS["dynamodb"][3], damaged=1) for each in both("dynamodb"))
    assert ours == stock
    assert (len(ours[0]), ours[1]["Item"]) == (2, ROW)


def test_a_misspelt_parameter_is_refused():
    with pytest.raises(KeyError, match="Consistent"):
        exchange(Clients(**ACCOUNT)["dynamodb"], "get_item", ONE | {"Key": KEY, "Consistent": True}, 200, {})


@pytest.mark.parametrize(("version", "taken"), [(botocore.__version__, True), ("1.450.0", False)])
def test_the_shortcuts_are_taken_with_the_locked_botocore_and_no_other(monkeypatch, version, taken):
    """When the lock moves on and the tests above pass, change TESTED_WITH."""
    monkeypatch.setattr(botocore, "__version__", version)
    client, chosen = Clients(**ACCOUNT)["dynamodb"], []
    client.meta.events.register(
        "before-sign", lambda signature_version, **_: chosen.append(signature_version)
    )
    assert exchange(client, *CALLS["dynamodb"][3])[1]["Item"] == ROW
    assert chosen == [shortcuts.SIGNATURE if taken else "v4"]


def test_a_row_is_encoded_as_boto3_would_and_comes_back_the_same():
    plain = {"s": "", "n": -7, "yes": True, "b": b"\x00", "ss": {"a"}, "none": None, "m": {"l": ["a", 1]}}
    encoded = table._encode(plain)
    assert encoded == TypeSerializer().serialize(plain)["M"]
    assert table.decode(encoded) == plain
    assert table.decode({"n": {"N": "1E+2"}}) == {"n": 100}
