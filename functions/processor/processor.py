"""The queue calls this with a batch of notices. Your own code goes in consumers/."""

from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext
from pydantic import TypeAdapter

from sursa_inbox import clock
from sursa_inbox.aws.queue import read_notice
from sursa_inbox.consumers.calls import Catalog, Handlers
from sursa_inbox.consumers.worker import Worker
from sursa_inbox.inbox import Inbox
from sursa_inbox.processing.process import process


@cache
def inbox() -> Inbox:
    return Inbox.from_environment()


@cache
def handlers() -> Handlers:
    return Worker(Path(__file__).parent / "consumers")


def handle(batch: dict[str, Any], context: LambdaContext) -> Any:
    if batch.get("describe"):  # the command asks which consumers are deployed
        return TypeAdapter(Catalog).dump_python(handlers().catalog().printable(), mode="json")
    deadline = clock.now() + timedelta(milliseconds=context.get_remaining_time_in_millis())
    partitions = filter(None, (read_notice(record["body"]) for record in batch["Records"]))
    process(inbox(), handlers(), partitions, deadline)
    return None
