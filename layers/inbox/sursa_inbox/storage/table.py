"""DynamoDB calls on plain dictionaries.

In an expression, `#name` is the attribute of that name, and `:name` is the keyword argument.
"""

import re
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeVar

from boto3.dynamodb.types import TypeDeserializer, TypeSerializer
from botocore.exceptions import ClientError

from sursa_inbox import clock
from sursa_inbox.aws.clients import Clients, error_code
from sursa_inbox.errors import InboxError

Item = dict[str, Any]
Key = tuple[str, str]
T = TypeVar("T")

FORMAT = 3
BATCH_TRIES = 6

_SERIALIZER, _DESERIALIZER = TypeSerializer(), TypeDeserializer()

ABSENT = "attribute_not_exists(#pk)"
# botocore may repeat a write that succeeded, and then finds its own version there.
UNCHANGED_SINCE_READ = "(#version = :read OR #version = :version)"
ABSENT_OR_OWN = f"({ABSENT} OR #version = :version)"


class ConditionFailed(InboxError):
    def __init__(self, found: Item | None) -> None:
        super().__init__("Another writer changed the row first.")
        self.found = found


def new_version() -> str:
    return secrets.token_hex(6)


def compare_and_swap(
    read: T,
    step: Callable[[T], T],
    write: Callable[[T, T], T],
    parse: Callable[[Item | None], T],
    *,
    force: bool = False,
) -> T:
    """Write `step` of a row, unless that changes nothing. If another writer came first, start from its row."""
    while (changed := step(read)) != read or force:
        try:
            return write(read, changed)
        except ConditionFailed as failure:
            read = parse(failure.found)
    return read


class Table:
    def __init__(self, clients: Clients, name: str) -> None:
        self._clients = clients
        self._name = name

    def get(self, key: Key) -> Item | None:
        reply = self._clients["dynamodb"].get_item(TableName=self._name, Key=_key(key), ConsistentRead=True)
        return decode(reply["Item"]) if "Item" in reply else None

    def get_many(
        self, keys: Sequence[Key], attributes: str | None = None, *, consistent: bool = True
    ) -> dict[Key, Item]:
        found: dict[Key, Item] = {}
        unique = list(dict.fromkeys(keys))
        options = _expressions({}, ProjectionExpression=attributes) | {"ConsistentRead": consistent}
        for start in range(0, len(unique), 100):
            request: dict[str, Any] = {
                self._name: options | {"Keys": [_key(key) for key in unique[start : start + 100]]}
            }
            stalls = 0
            while True:
                reply = self._clients["dynamodb"].batch_get_item(RequestItems=request)
                items = map(decode, reply["Responses"].get(self._name, []))
                found |= {(item["pk"], item["sk"]): item for item in items}
                if not (rest := reply.get("UnprocessedKeys")):
                    break
                # A reply is also cut short by its size, so only a round that reads nothing counts as a try.
                stalls = 0 if len(rest[self._name]["Keys"]) < len(request[self._name]["Keys"]) else stalls + 1
                if stalls == BATCH_TRIES:
                    raise InboxError("DynamoDB keeps throttling a batch read. Try again in a moment.")
                clock.sleep(0.05 * 2**stalls)
                request = rest
        return found

    def put(self, item: Item, condition: str | None = None, /, **values: Any) -> None:
        """Write a whole row. Attributes that are None or an empty set are left out."""
        row = {name: value for name, value in item.items() if not _empty(value)} | {"format": FORMAT}
        self._write("put_item", Item=_encode(row), **_expressions(values, ConditionExpression=condition))

    def replace(self, item: Item, read: str, version: str) -> None:
        """Put a row in the place of the version that was read, or of none if `read` is empty."""
        condition = UNCHANGED_SINCE_READ if read else ABSENT_OR_OWN
        self.put(item | {"version": version}, condition, read=read, version=version)

    def update(
        self,
        key: Key,
        changes: Item,
        condition: str | None = None,
        /,
        *,
        add: Item | None = None,
        discard: Item | None = None,
        return_row: bool = True,
        **values: Any,
    ) -> Item:
        """Set attributes, remove None or empty ones, add to and discard from sets.

        Returns the row, or without `return_row` an empty one, which saves sending and parsing it.
        """
        names: dict[str, str] = {}
        clauses: dict[str, list[str]] = {}
        for verb, group in (("SET", changes), ("ADD", add or {}), ("DELETE", discard or {})):
            for attribute, value in group.items():
                alias = f"a{len(names)}"
                names[f"#{alias}"], values[alias] = attribute, value
                if _empty(value):
                    clauses.setdefault("REMOVE", []).append(f"#{alias}")
                else:
                    clauses.setdefault(verb, []).append(f"#{alias} {'= ' if verb == 'SET' else ''}:{alias}")
        expression = " ".join(f"{verb} {', '.join(parts)}" for verb, parts in clauses.items())
        request = _expressions(values, UpdateExpression=expression, ConditionExpression=condition)
        request["ExpressionAttributeNames"] |= names
        request |= {"ReturnValues": "ALL_NEW"} if return_row else {}
        reply = self._write("update_item", Key=_key(key), **request)
        return decode(reply["Attributes"]) if return_row else {}

    def delete(self, key: Key, condition: str | None = None, /, **values: Any) -> None:
        self._write("delete_item", Key=_key(key), **_expressions(values, ConditionExpression=condition))

    def query(
        self,
        condition: str,
        /,
        *,
        index: str | None = None,
        only: str | None = None,
        page: int = 100,
        newest_first: bool = False,
        consistent: bool = True,
        after: Item | None = None,
        **values: Any,
    ) -> Iterator[Item]:
        """Rows in key order, read a page at a time as they are asked for."""
        request = _expressions(values, KeyConditionExpression=condition, FilterExpression=only)
        request |= {"Limit": page, "ScanIndexForward": not newest_first, "ConsistentRead": consistent}
        request |= {"ExclusiveStartKey": _encode(after)} if after else {}
        for reply in self._pages(request, index):
            yield from map(decode, reply["Items"])

    def count(
        self,
        condition: str,
        /,
        *,
        index: str,
        only: str | None = None,
        consistent: bool = True,
        **values: Any,
    ) -> int:
        request = _expressions(values, KeyConditionExpression=condition, FilterExpression=only)
        request |= {"Select": "COUNT", "ConsistentRead": consistent}
        return sum(reply["Count"] for reply in self._pages(request, index))

    def scan(self, only: str, start: Key | None, /, **values: Any) -> tuple[list[Item], Key | None]:
        """One page of the whole table, and the key to go on from."""
        request = _expressions(values, FilterExpression=only) | (
            {"ExclusiveStartKey": _key(start)} if start else {}
        )
        reply = self._clients["dynamodb"].scan(TableName=self._name, **request)
        last = decode(reply.get("LastEvaluatedKey", {}))
        return [decode(item) for item in reply["Items"]], (last["pk"], last["sk"]) if last else None

    def _pages(self, request: dict[str, Any], index: str | None) -> Iterator[Any]:
        request |= {"IndexName": index} if index else {}
        while True:
            yield (reply := self._clients["dynamodb"].query(TableName=self._name, **request))
            if "LastEvaluatedKey" not in reply:
                return
            request["ExclusiveStartKey"] = reply["LastEvaluatedKey"]

    def _write(self, operation: str, **request: Any) -> Any:
        if "ConditionExpression" in request:
            request["ReturnValuesOnConditionCheckFailure"] = "ALL_OLD"
        try:
            return getattr(self._clients["dynamodb"], operation)(TableName=self._name, **request)
        except ClientError as error:
            if error_code(error) != "ConditionalCheckFailedException":
                raise
            found: Any = error.response.get("Item")
            raise ConditionFailed(decode(found) if found else None) from None


def _empty(value: Any) -> bool:
    return value is None or (isinstance(value, (set, frozenset)) and not value)


def _expressions(values: Mapping[str, Any], **expressions: str | None) -> dict[str, Any]:
    request: dict[str, Any] = {name: text for name, text in expressions.items() if text}
    names, used = _placeholders(" ".join(request.values()))
    if names:
        request["ExpressionAttributeNames"] = {f"#{name}": name for name in names}
    if used:
        request["ExpressionAttributeValues"] = _encode({f":{name}": values[name] for name in used})
    return request


@lru_cache
def _placeholders(text: str) -> tuple[list[str], list[str]]:
    return re.findall(r"#(\w+)", text), re.findall(r":(\w+)", text)


def _key(key: Key) -> Item:
    return {"pk": {"S": key[0]}, "sk": {"S": key[1]}}


def _encode(item: Item) -> Item:
    return {name: _tagged(value) for name, value in item.items()}


def _tagged(value: Any) -> Any:
    # The usual types come first, since boto3 tries each value as every type in turn.
    if isinstance(value, str):
        return {"S": value}
    if type(value) is int:
        return {"N": str(value)}
    return {"B": value} if type(value) is bytes else _SERIALIZER.serialize(value)


def decode(raw: Item) -> Item:
    item = {name: value["S"] if "S" in value else _plain(value) for name, value in raw.items()}
    if item.get("format", FORMAT) > FORMAT:
        raise InboxError("A newer sursa-inbox wrote this table. Upgrade to the version that is deployed.")
    return item


def _plain(tagged: Any) -> Any:
    if "N" in tagged:
        return int(Decimal(tagged["N"]))
    return tagged["B"] if "B" in tagged else _DESERIALIZER.deserialize(tagged)
