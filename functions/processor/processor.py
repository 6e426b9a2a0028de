"""Both queues call this with a batch of messages. Your own code goes in consumers/."""

# ruff: noqa: E402 (the consumers start before the slow imports)

import os
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

from sursa_inbox.consumers.calls import Catalog, Processes
from sursa_inbox.consumers.fork_server import IS_FORKED
from sursa_inbox.consumers.pool import ProcessPool


@cache
def handlers() -> Processes:
    return ProcessPool(Path(__file__).parent / "consumers")


if "AWS_LAMBDA_FUNCTION_NAME" in os.environ and IS_FORKED not in os.environ:
    handlers()  # their processes load while this one does

from aws_lambda_powertools.utilities.typing import LambdaContext
from pydantic import TypeAdapter

from sursa_inbox import clock
from sursa_inbox.consumers.cpus import keep_to_one_cpu
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.messages import Received, Slot, read_message
from sursa_inbox.processing.process import describe, process
from sursa_inbox.processing.reach import unreachable

keep_to_one_cpu()


@cache
def inbox() -> Inbox:
    return Inbox.from_environment()


@cache
def catalog_format() -> TypeAdapter[Catalog]:
    return TypeAdapter(Catalog)


def handle(batch: dict[str, Any], context: LambdaContext) -> Any:
    deadline = clock.now() + timedelta(milliseconds=context.get_remaining_time_in_millis())
    if batch.get("reach"):  # `doctor` asks what it can reach from its network
        return unreachable(inbox())
    processes = handlers()
    if batch.get("describe"):  # the command asks which consumers are deployed
        return catalog_format().dump_python(describe(inbox(), processes, deadline), mode="json")
    records = batch["Records"]
    messages = [Received(read_message(record["body"]), record.get("receiptHandle")) for record in records]
    process(inbox(), processes, messages, deadline, slot=slot_of(records))
    return None


def slot_of(records: list[dict[str, Any]]) -> Slot | None:
    queue = records[0].get("eventSourceARN") if records else None
    return None if not queue else Slot.NOTICES if queue.endswith(".fifo") else Slot.WAKE_UPS
