"""The calls that the inbox makes, on boto3's own parameters and replies."""

import io
import re
from collections import Counter

from tests.support.memory_aws.queues import Message, Queue, attributes
from tests.support.memory_aws.table import Refusal, Table

TABLE_CALLS = ("GetItem", "PutItem", "UpdateItem", "DeleteItem", "Query")


def _check_batch(entries):
    if not 1 <= len(entries) <= 10:
        raise Refusal("TooManyEntriesInBatchRequest" if entries else "EmptyBatchRequest")
    if len({entry["Id"] for entry in entries}) < len(entries):
        raise Refusal("BatchEntryIdsNotDistinct")


class MemoryAws:
    def __init__(self, now=lambda: 0, index_lag=lambda: 0):
        self.now, self.index_lag = now, index_lag
        self.tables, self.objects, self.secrets, self.queues = {}, {}, {}, {}
        self.on_send = lambda queue, message: None
        self.long_poll = lambda queue, receive, seconds: []  # a world with a clock waits here
        self.queue_delay = 0  # from a send until the message can be received
        self.meter = Counter()
        self.caller = "arn:aws:sts::123456789012:assumed-role/operators/on-call"

    @property
    def calls(self):
        return sum(number for name, number in self.meter.items() if " " not in name)

    def call(self, operation, params):
        self.meter[operation] += 1
        if operation in TABLE_CALLS:
            request = dict(params)
            return getattr(self.tables[request.pop("TableName")], operation)(**request)
        return getattr(self, operation)(**params)

    def CreateTable(self, TableName, **shape):
        self.tables[TableName] = Table(self, **shape)
        return {}

    def Scan(self, TableName, **request):
        return self.tables[TableName].Scan(**request)

    def BatchGetItem(self, RequestItems):
        [(name, request)] = RequestItems.items()
        options = {option: value for option, value in request.items() if option != "Keys"}
        replies = (self.tables[name].GetItem(key, **options) for key in request["Keys"])
        return {"Responses": {name: [reply["Item"] for reply in replies if reply]}, "UnprocessedKeys": {}}

    def CreateQueue(self, QueueName, Attributes):
        url = f"http://127.0.0.1/0/{QueueName}"
        self.queues[url] = Queue(
            self.now, QueueName, "FifoQueue" in Attributes, int(Attributes["VisibilityTimeout"])
        )
        return {"QueueUrl": url}

    def SendMessage(self, QueueUrl, MessageBody, MessageGroupId=None, DelaySeconds=0, **_):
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

    def SendMessageBatch(self, QueueUrl, Entries):
        _check_batch(Entries)
        sent = [{"Id": entry["Id"]} | self.SendMessage(QueueUrl, **entry) for entry in Entries]
        return {"Successful": sent, "Failed": []}

    def ReceiveMessage(self, QueueUrl, MaxNumberOfMessages=1, VisibilityTimeout=None, WaitTimeSeconds=0, **_):
        limits = (MaxNumberOfMessages, 1, 10), (VisibilityTimeout or 0, 0, 43200), (WaitTimeSeconds, 0, 20)
        if not all(isinstance(value, int) and least <= value <= most for value, least, most in limits):
            raise Refusal("InvalidParameterValue")
        queue = self.queues[QueueUrl]

        def receive():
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

    def DeleteMessageBatch(self, QueueUrl, Entries):
        _check_batch(Entries)
        reply = {"Successful": [], "Failed": []}
        for entry in Entries:
            if self.queues[QueueUrl].delete_by_handle(entry["ReceiptHandle"]):
                reply["Successful"].append({"Id": entry["Id"]})
            else:
                reply["Failed"].append(
                    {"Id": entry["Id"], "SenderFault": True, "Code": "ReceiptHandleIsInvalid"}
                )
        return reply

    def GetQueueAttributes(self, QueueUrl, **_):
        visible = sum(message.visible_at <= self.now() for message in self.queues[QueueUrl].messages)
        return {"Attributes": {"ApproximateNumberOfMessages": str(visible)}}

    def CreateBucket(self, **_):
        return {}

    def PutObject(self, Key, Body, **_):
        self.objects[Key] = Body.getvalue() if isinstance(Body, io.BytesIO) else Body
        return {}

    def GetObject(self, Key, **_):
        if Key not in self.objects:
            raise Refusal("NoSuchKey")
        return {"Body": io.BytesIO(self.objects[Key])}

    def DeleteObject(self, Key, **_):
        self.objects.pop(Key, None)
        return {}

    def GetCallerIdentity(self):
        return {"Arn": self.caller}

    def CreateSecret(self, Name, **_):
        return {"ARN": f"{Name}-a1b2c3"}

    def PutSecretValue(self, SecretId, SecretString, **_):
        self.secrets[SecretId] = SecretString
        return {}

    def GetSecretValue(self, SecretId, **_):
        if SecretId not in self.secrets:
            raise Refusal("ResourceNotFoundException")
        return {"SecretString": self.secrets[SecretId]}
