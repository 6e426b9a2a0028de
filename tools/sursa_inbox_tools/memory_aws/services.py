"""The calls that the inbox makes, on boto3's own parameters and replies."""

import io
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from sursa_inbox_tools.memory_aws.expressions import Json
from sursa_inbox_tools.memory_aws.queues import Message, Queue, attributes
from sursa_inbox_tools.memory_aws.table import Refusal, Table

TABLE_CALLS = ("GetItem", "PutItem", "UpdateItem", "DeleteItem", "Query")


def _check_batch(entries: list[Json]) -> None:
    if not 1 <= len(entries) <= 10:
        raise Refusal("TooManyEntriesInBatchRequest" if entries else "EmptyBatchRequest")
    if len({entry["Id"] for entry in entries}) < len(entries):
        raise Refusal("BatchEntryIdsNotDistinct")


class MemoryAws:
    def __init__(
        self, now: Callable[[], float] = lambda: 0, index_lag: Callable[[], float] = lambda: 0
    ) -> None:
        self.now, self.index_lag = now, index_lag
        self.tables: dict[str, Table] = {}
        self.queues: dict[str, Queue] = {}
        self.objects: dict[str, bytes] = {}
        self.secrets: dict[str, str] = {}
        self.on_send: Callable[[Queue, Message], object] = lambda queue, message: None
        # Set by the owner of the clock, to wait for messages. By default a long poll ends at once.
        self.long_poll: Callable[[Queue, Callable[[], list[Json]], int], list[Json]] = lambda *_: []
        self.queue_delay = 0.0  # from a send until the message can be received
        self.meter: Counter[str] = Counter()  # calls by operation, and totals such as "read units"
        self.caller = "arn:aws:sts::123456789012:assumed-role/operators/on-call"

    @property
    def calls(self) -> int:
        return sum(number for name, number in self.meter.items() if " " not in name)

    def call(self, operation: str, params: Json) -> Any:
        self.meter[operation] += 1
        if operation in TABLE_CALLS:
            request = dict(params)
            return getattr(self.tables[request.pop("TableName")], operation)(**request)
        return getattr(self, operation)(**params)

    def CreateTable(self, TableName: str, **shape: Any) -> Json:
        self.tables[TableName] = Table(self, **shape)
        return {}

    def Scan(self, TableName: str, **request: Any) -> Json:
        return self.tables[TableName].Scan(**request)

    def BatchGetItem(self, RequestItems: Json) -> Json:
        [(name, request)] = RequestItems.items()
        options = {option: value for option, value in request.items() if option != "Keys"}
        replies = (self.tables[name].GetItem(key, **options) for key in request["Keys"])
        return {"Responses": {name: [reply["Item"] for reply in replies if reply]}, "UnprocessedKeys": {}}

    def CreateQueue(self, QueueName: str, Attributes: Json) -> Json:
        url = f"http://127.0.0.1/0/{QueueName}"
        self.queues[url] = Queue(
            self.now, QueueName, "FifoQueue" in Attributes, int(Attributes["VisibilityTimeout"])
        )
        return {"QueueUrl": url}

    def SendMessage(
        self,
        QueueUrl: str,
        MessageBody: str,
        MessageGroupId: str | None = None,
        DelaySeconds: int = 0,
        **_: Any,
    ) -> Json:
        queue = self.queues[QueueUrl]
        if queue.fifo and (DelaySeconds or not re.fullmatch(r"[!-~]{1,128}", MessageGroupId or "")):
            raise Refusal("InvalidParameterValue")
        if not isinstance(DelaySeconds, int) or not 0 <= DelaySeconds <= 900:
            raise Refusal("InvalidParameterValue")
        message = Message(
            MessageGroupId, MessageBody, self.now(), self.now() + DelaySeconds + self.queue_delay
        )
        queue.messages.append(message)
        self.on_send(queue, message)
        queue.on_change(message.sent_at + DelaySeconds + self.queue_delay)
        return {"MessageId": str(message.number)}

    def SendMessageBatch(self, QueueUrl: str, Entries: list[Json]) -> Json:
        _check_batch(Entries)
        sent = [{"Id": entry["Id"]} | self.SendMessage(QueueUrl, **entry) for entry in Entries]
        return {"Successful": sent, "Failed": []}

    def ReceiveMessage(
        self,
        QueueUrl: str,
        MaxNumberOfMessages: int = 1,
        VisibilityTimeout: int | None = None,
        WaitTimeSeconds: int = 0,
        **_: Any,
    ) -> Json:
        limits = (MaxNumberOfMessages, 1, 10), (VisibilityTimeout or 0, 0, 43200), (WaitTimeSeconds, 0, 20)
        if not all(isinstance(value, int) and least <= value <= most for value, least, most in limits):
            raise Refusal("InvalidParameterValue")
        queue = self.queues[QueueUrl]

        def receive() -> list[Json]:
            return [
                {
                    "MessageId": str(message.number),
                    "ReceiptHandle": message.handle,
                    "Attributes": attributes(message),
                    "Body": message.body,
                }
                for message in queue.receive(MaxNumberOfMessages, VisibilityTimeout)
            ]

        messages = receive() or (WaitTimeSeconds and self.long_poll(queue, receive, WaitTimeSeconds))
        return {"Messages": messages} if messages else {}

    def DeleteMessageBatch(self, QueueUrl: str, Entries: list[Json]) -> Json:
        _check_batch(Entries)
        reply: Json = {"Successful": [], "Failed": []}
        for entry in Entries:
            if self.queues[QueueUrl].delete_by_handle(entry["ReceiptHandle"]):
                reply["Successful"].append({"Id": entry["Id"]})
            else:
                reply["Failed"].append(
                    {"Id": entry["Id"], "SenderFault": True, "Code": "ReceiptHandleIsInvalid"}
                )
        return reply

    def GetQueueAttributes(self, QueueUrl: str, **_: Any) -> Json:
        visible = sum(message.visible_at <= self.now() for message in self.queues[QueueUrl].messages)
        return {"Attributes": {"ApproximateNumberOfMessages": str(visible)}}

    def CreateBucket(self, **_: Any) -> Json:
        return {}

    def PutObject(self, Key: str, Body: io.BytesIO | bytes, **_: Any) -> Json:
        self.objects[Key] = Body.getvalue() if isinstance(Body, io.BytesIO) else Body
        return {}

    def GetObject(self, Key: str, **_: Any) -> Json:
        if Key not in self.objects:
            raise Refusal("NoSuchKey")
        return {"Body": io.BytesIO(self.objects[Key])}

    def DeleteObject(self, Key: str, **_: Any) -> Json:
        self.objects.pop(Key, None)
        return {}

    def GetCallerIdentity(self) -> Json:
        return {"Arn": self.caller}

    def CreateSecret(self, Name: str, **_: Any) -> Json:
        return {"ARN": f"{Name}-a1b2c3"}

    def PutSecretValue(self, SecretId: str, SecretString: str, **_: Any) -> Json:
        self.secrets[SecretId] = SecretString
        return {}

    def GetSecretValue(self, SecretId: str, **_: Any) -> Json:
        if SecretId not in self.secrets:
            raise Refusal("ResourceNotFoundException")
        return {"SecretString": self.secrets[SecretId]}
