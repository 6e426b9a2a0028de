import boto3
import journal
from botocore.exceptions import ClientError

from sursa_inbox import Consumer, Context, Event

secret_reader = Consumer("secret-reader", late="deliver")


@secret_reader.on("secret.requested")
def read(event: Event, context: Context) -> None:
    try:
        boto3.client("secretsmanager").get_secret_value(SecretId=event.data["secret_id"])
        answer = "allowed"
    except ClientError as error:
        answer = error.response["Error"]["Code"]
    journal.record("secret-reader", event, context, answer=answer)
