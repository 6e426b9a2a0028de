"""The least that a receiver can do with boto3: read a secret once, put, and send. It verifies nothing."""

import os
from typing import Any

import boto3

dynamodb, sqs = boto3.client("dynamodb"), boto3.client("sqs")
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
