"""The calls that the inbox makes, on boto3's own parameters and replies."""

import io
import re
from collections import Counter
from dataclasses import dataclass

from tests.support.memory_aws.table import Refusal, Table

TABLE_CALLS = ("GetItem", "PutItem", "UpdateItem", "DeleteItem", "Query")


@dataclass(eq=False)
class Message:
    group: str
    body: str
    visible_at: float = 0


class MemoryAws:
    def __init__(self, now=lambda: 0, index_lag=lambda: 0):
        self.now, self.index_lag = now, index_lag
        self.tables, self.objects, self.secrets, self.messages = {}, {}, {}, []
        self.meter = Counter()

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

    def CreateQueue(self, QueueName, **_):
        return {"QueueUrl": f"http://127.0.0.1/0/{QueueName}"}

    def SendMessage(self, MessageBody, MessageGroupId, **_):
        if not re.fullmatch(r"[!-~]{1,128}", MessageGroupId):
            raise Refusal("InvalidParameterValue")
        self.messages.append(Message(MessageGroupId, MessageBody))
        return {"MessageId": str(len(self.messages))}

    def SendMessageBatch(self, Entries, **_):
        return {
            "Successful": [{"Id": entry["Id"]} | self.SendMessage(**entry) for entry in Entries],
            "Failed": [],
        }

    def GetQueueAttributes(self, **_):
        return {"Attributes": {"ApproximateNumberOfMessages": str(len(self.messages))}}

    def receive(self, most, visibility):
        """As Lambda's poller gets them: nothing of a group that has a message in flight or delayed."""
        blocked = {message.group for message in self.messages if message.visible_at > self.now()}
        batch = [message for message in self.messages if message.group not in blocked][:most]
        for message in batch:
            message.visible_at = self.now() + visibility
        return batch

    def delete(self, batch):
        self.messages = [message for message in self.messages if message not in batch]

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

    def CreateSecret(self, Name, **_):
        return {"ARN": f"{Name}-a1b2c3"}

    def PutSecretValue(self, SecretId, SecretString, **_):
        self.secrets[SecretId] = SecretString
        return {}

    def GetSecretValue(self, SecretId, **_):
        if SecretId not in self.secrets:
            raise Refusal("ResourceNotFoundException")
        return {"SecretString": self.secrets[SecretId]}
