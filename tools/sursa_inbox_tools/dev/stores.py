"""The local stack's table and queues. moto would slow down with every row and message, so they are in memory_aws."""

import json
import time
from base64 import b64encode
from collections.abc import Callable
from threading import Condition
from types import SimpleNamespace
from typing import Any

from werkzeug import Request, Response

from sursa_inbox.aws.clients import Clients
from sursa_inbox.aws.shortcuts import with_bytes
from sursa_inbox_tools.dev.template import STACK
from sursa_inbox_tools.memory_aws import MemoryAws, Refusal, lambda_event
from sursa_inbox_tools.memory_aws.expressions import Json
from sursa_inbox_tools.memory_aws.queues import Queue


class Stores:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._aws = MemoryAws(time.monotonic)
        self._aws.long_poll = self._wait_for
        self._changed = Condition()
        self._closed = False

    def attach(self, clients: Clients) -> None:
        """Answer these clients in this process, which saves most of a call's time."""

        def keep(params: Json, context: Json, **_: Any) -> None:
            context["params"] = params

        def answer(model: Any, context: Json, **_: Any) -> tuple[object, Json]:
            status, reply = self._call(model.name, context["params"])
            return SimpleNamespace(status_code=status), reply

        for service in ("dynamodb", "sqs"):
            clients[service].meta.events.register("before-parameter-build", keep)
            clients[service].meta.events.register("before-call", answer)

    def over_http(self, request: Request) -> Response | None:
        """None if the request is not for the stack's own table or queues."""
        service, _, operation = request.headers.get("X-Amz-Target", "").partition(".")
        if not service.startswith(("DynamoDB_", "AmazonSQS")):
            return None
        params = json.loads(request.get_data(), object_hook=with_bytes)
        is_own = STACK in (params.get("TableName"), *params.get("RequestItems", ()))
        if not (is_own or params.get("QueueUrl") in self._aws.queues):
            return None
        status, reply = self._call(operation, params)
        if error := reply.pop("Error", None):
            reply["__type"] = error["Code"]
        text = json.dumps(reply, default=lambda raw: b64encode(raw).decode())
        return Response(text, status, mimetype="application/x-amz-json-1.0")

    def invoke_with_batches(self, url: str, invoke: Callable[[Json], None]) -> None:
        """One slot of Lambda's event source mapping, until `close`."""
        queue = self._aws.queues[url]
        while True:
            with self._changed:
                if not (batch := self._wait_for(queue, lambda: queue.receive(10), None)):
                    return
                event, handles = lambda_event(queue, batch), [message.handle for message in batch]
            invoke(event)
            with self._changed:
                for handle in handles:
                    queue.delete_by_handle(handle)
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _call(self, operation: str, params: Json) -> tuple[int, Json]:
        with self._changed:
            try:
                return 200, self._aws.call(operation, params)
            except Refusal as refusal:
                return 400, {"Error": {"Code": refusal.code}, **refusal.fields}
            finally:
                if operation.startswith(("SendMessage", "DeleteMessage")):  # a delete frees a FIFO group
                    self._changed.notify_all()

    def _wait_for(self, queue: Queue, receive: Callable[[], list[Any]], seconds: float | None) -> list[Any]:
        ends = time.monotonic() + (seconds or float("inf"))
        while not self._closed:
            if (messages := receive()) or (now := time.monotonic()) >= ends:
                return messages
            self._changed.wait(min(ends, queue.next_visible_at(), now + 60) - now)
        return []
