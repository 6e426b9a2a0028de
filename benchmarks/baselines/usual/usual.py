"""A receiver as it is usually written: with Powertools' resolver, parser, parameters and idempotency."""

import base64
import hmac
import os
from typing import Any

import boto3
from aws_lambda_powertools import Logger
from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.utilities import parameters
from aws_lambda_powertools.utilities.idempotency import (
    DynamoDBPersistenceLayer,
    IdempotencyConfig,
    idempotent_function,
)
from aws_lambda_powertools.utilities.parser import BaseModel, parse

app, logger, sqs = APIGatewayHttpResolver(), Logger(), boto3.client("sqs")
config = IdempotencyConfig(event_key_jmespath="id")


class Event(BaseModel):
    id: str
    type: str
    object: dict[str, str]
    data: dict[str, Any]


@idempotent_function(
    data_keyword_argument="event",
    config=config,
    persistence_store=DynamoDBPersistenceLayer(os.environ["INBOX_TABLE"]),
)
def enqueue(event: Event) -> None:
    sqs.send_message(
        QueueUrl=os.environ["INBOX_QUEUE"],
        MessageBody=event.model_dump_json(),
        MessageGroupId=event.object["id"],
        MessageDeduplicationId=event.id,
    )


@app.post("/sursa")
def receive() -> Response[str]:
    headers, body = app.current_event.headers, app.current_event.body or ""
    secret = str(parameters.get_secret(os.environ["INBOX_SIGNING_SECRET"], max_age=30))
    key = base64.urlsafe_b64decode(secret.removeprefix("whsec_") + "==")
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.{body}".encode()
    expected = "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    if not hmac.compare_digest(expected, headers["webhook-signature"]):
        return Response(400)
    enqueue(event=(event := parse(body, Event)))
    logger.info("stored", event_id=event.id)
    return Response(204)


def handle(request: dict[str, Any], context: Any) -> dict[str, Any]:
    config.register_lambda_context(context)
    return app.resolve(request, context)
