"""A processor as it is usually written: Powertools' FIFO batch processor, with idempotency."""

import os
from collections.abc import Callable
from typing import Any

from aws_lambda_powertools.utilities.batch import SqsFifoPartialProcessor, process_partial_response
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.idempotency import (
    DynamoDBPersistenceLayer,
    IdempotencyConfig,
    idempotent_function,
)


def processor_for(handler: Callable[[dict[str, Any]], None]) -> Callable[[dict[str, Any], Any], object]:
    """One instance of the function."""
    processor = SqsFifoPartialProcessor(skip_group_on_error=True)
    config = IdempotencyConfig(event_key_jmespath="id")
    store = DynamoDBPersistenceLayer(os.environ["INBOX_TABLE"])

    @idempotent_function(data_keyword_argument="event", config=config, persistence_store=store)
    def once(event: dict[str, Any]) -> None:
        handler(event)

    def on_record(record: SQSRecord) -> None:
        once(event=record.json_body)

    def handle(batch: dict[str, Any], context: Any) -> object:
        config.register_lambda_context(context)
        return process_partial_response(batch, on_record, processor, context)

    return handle
