"""Plain boto3 that reads a secret once, puts and sends. It verifies nothing."""

import json
import os
from typing import Any

import boto3
from botocore.config import Config

config = Config(**json.loads(os.environ.get("FLOOR_CONFIG", "{}")))
dynamodb, sqs = boto3.client("dynamodb", config=config), boto3.client("sqs", config=config)
secret = boto3.client("secretsmanager").get_secret_value(SecretId=os.environ["INBOX_SIGNING_SECRET"])


def handle(request: dict[str, Any], _context: object) -> dict[str, int]:
    name = request["headers"]["webhook-id"]
    dynamodb.put_item(
        TableName=os.environ["INBOX_TABLE"],
        Item={"pk": {"S": name}, "body": {"B": request["body"].encode()}},
        ConditionExpression="attribute_not_exists(pk)",
    )
    sqs.send_message(
        QueueUrl=os.environ["INBOX_QUEUE"], MessageBody=name, MessageGroupId=name, MessageDeduplicationId=name
    )
    return {"statusCode": 204}
