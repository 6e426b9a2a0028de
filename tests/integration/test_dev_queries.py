"""A query in `dev` does not cost more as other objects' rows pile up."""

from uuid import uuid4

import boto3
import pytest
from boto3.dynamodb.conditions import Key
from moto.dynamodb.models.table import Table

from sursa_inbox_tools.dev import servers


def schema(partition):
    return [{"AttributeName": partition, "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}]


@pytest.fixture(scope="module")
def table():
    index = {"IndexName": "due", "KeySchema": schema("due"), "Projection": {"ProjectionType": "ALL"}}
    with servers.serving(servers.aws(print, lambda _: None)) as url:
        table = boto3.resource("dynamodb", "us-east-1", endpoint_url=url).create_table(
            TableName=uuid4().hex,
            KeySchema=schema("pk"),
            AttributeDefinitions=[{"AttributeName": n, "AttributeType": "S"} for n in ("pk", "sk", "due")],
            GlobalSecondaryIndexes=[index],
            BillingMode="PAY_PER_REQUEST",
        )
        with table.batch_writer() as writer:
            for pk, sk, due in ["b2x", "a3y", "a2x", "a1x", "c1y"]:
                writer.put_item({"pk": pk, "sk": sk, "due": due})
            writer.put_item({"pk": "d", "sk": "1"})
        yield table
        table.delete()


@pytest.mark.parametrize(
    ("index", "condition", "rows"),
    [
        ({}, Key("pk").eq("a"), ["a1", "a2", "a3"]),
        ({}, Key("pk").eq("none"), []),
        ({"IndexName": "due"}, Key("due").eq("x"), ["a1", "a2", "b2"]),
    ],
)
def test_a_query_sorts_only_its_own_partition(table, monkeypatch, index, condition, rows):
    sizes, all_items = [], Table.all_items

    def counting(self):
        sizes.append(len(items := all_items(self)))
        return items

    monkeypatch.setattr(Table, "all_items", counting)
    found, start = [], {}
    while True:
        page = table.query(KeyConditionExpression=condition, Limit=2, **index, **start)
        found += [item["pk"] + item["sk"] for item in page["Items"]]
        if "LastEvaluatedKey" not in page:
            break
        start = {"ExclusiveStartKey": page["LastEvaluatedKey"]}
    assert found == rows
    assert set(sizes) == {len(rows)}
