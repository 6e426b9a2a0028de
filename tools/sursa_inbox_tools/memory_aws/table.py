"""One DynamoDB table with its indexes, charged by AWS's rules."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import Any, Protocol

from sursa_inbox_tools.memory_aws.expressions import Json, Tree, holds, parse, updated

LARGEST_ITEM = 400 * 1024
LARGEST_PAGE = 1024 * 1024
LAST = "\U0010ffff"

Key = tuple[str, ...]
Entry = tuple[str, Key, Json]


class Account(Protocol):
    now: Callable[[], float]
    index_lag: Callable[[], float]
    meter: Any


class Refusal(Exception):
    def __init__(self, code: str, **fields: Any) -> None:
        self.code, self.fields = code, fields


def size(item: Json | None) -> int:
    total = 0
    for name, value in (item or {}).items():
        total += len(name) + (len(value["S"]) if "S" in value else _size(value))
    return total


def _size(value: Json) -> int:
    [(kind, content)] = value.items()
    match kind:
        case "S" | "B":
            return len(content)
        case "N":
            return len(content) // 2 + 2
        case "SS":
            return sum(map(len, content))
        case "M":
            return 3 + len(content) + size(content)
        case "L":
            return 3 + sum(1 + _size(each) for each in content)
    return 1


class Index:
    def __init__(
        self, schema: list[Json], projection: Json | None = None, table_keys: Sequence[str] = ()
    ) -> None:
        self.keys = [each["AttributeName"] for each in schema]
        self.projected = projection and {*table_keys, *self.keys, *projection.get("NonKeyAttributes", ())}
        self.lists: defaultdict[str, list[Key]] = defaultdict(list)
        self.items: dict[Key, Json] = {}

    def entry(self, key: Key, item: Json | None) -> Entry | None:
        """The item's partition here, its place in that, and what is kept of it."""
        if not item or not all(name in item for name in self.keys):
            return None
        kept = {name: item[name] for name in self.projected if name in item} if self.projected else item
        return item[self.keys[0]]["S"], self.place(key, item), kept

    def place(self, key: Key, item: Json) -> Key:
        return item[self.keys[-1]]["S"], *key

    def apply(self, old: Entry | None, new: Entry | None) -> None:
        if old:
            places = self.lists[old[0]]
            del places[bisect_left(places, old[1])], self.items[old[1][1:]]
        if new:
            insort(self.lists[new[0]], new[1])
            self.items[new[1][1:]] = new[2]


class Table:
    def __init__(
        self,
        aws: Account,
        KeySchema: list[Json],
        LocalSecondaryIndexes: Sequence[Json] = (),
        GlobalSecondaryIndexes: Sequence[Json] = (),
        **_: Any,
    ) -> None:
        self.aws, self.main = aws, Index(KeySchema)
        self.indexes = {
            each["IndexName"]: Index(each["KeySchema"], each["Projection"], self.main.keys)
            for each in (*LocalSecondaryIndexes, *GlobalSecondaryIndexes)
        }
        self.global_names = {each["IndexName"] for each in GlobalSecondaryIndexes}
        self.lagging: deque[tuple[float, Index, Entry | None, Entry | None]] = deque()

    def key(self, item: Json) -> Key:
        return tuple(item[name]["S"] for name in self.main.keys)

    def GetItem(
        self,
        Key: Json,
        ConsistentRead: bool = False,
        ProjectionExpression: str | None = None,
        ExpressionAttributeNames: Any = None,
    ) -> Json:
        item = self.main.items.get(self.key(Key))
        self._charge_read(size(item), ConsistentRead)
        if item and ProjectionExpression:
            names = (ExpressionAttributeNames[name] for name in ProjectionExpression.split(", "))
            item = {name: item[name] for name in names if name in item}
        return {"Item": item} if item else {}

    def PutItem(self, Item: Json, **request: Any) -> Json:
        self._write(self.key(Item), lambda old: Item, request)
        return {}

    def DeleteItem(self, Key: Json, **request: Any) -> Json:
        self._write(self.key(Key), lambda old: None, request)
        return {}

    def UpdateItem(self, Key: Json, UpdateExpression: str, **request: Any) -> Json:
        arguments = (
            UpdateExpression,
            request["ExpressionAttributeNames"],
            request.get("ExpressionAttributeValues", {}),
        )
        item = self._write(self.key(Key), lambda old: updated(old or Key, *arguments), request)
        return {"Attributes": item} if request.get("ReturnValues") == "ALL_NEW" else {}

    def _write(self, key: Key, make: Callable[[Json | None], Json | None], request: Json) -> Json | None:
        old = self.main.items.get(key)
        if (condition := request.get("ConditionExpression")) and not holds(
            parse(condition),
            old or {},
            request["ExpressionAttributeNames"],
            request.get("ExpressionAttributeValues", {}),
        ):
            self.aws.meter["write units"] += max(ceil(size(old) / 1024), 1)
            returned = old and request.get("ReturnValuesOnConditionCheckFailure") == "ALL_OLD"
            raise Refusal("ConditionalCheckFailedException", **{"Item": old} if returned else {})
        new = make(old)
        if (largest := max(size(old), size(new), 1)) > LARGEST_ITEM:
            raise Refusal("ValidationException")
        self.aws.meter["write units"] += ceil(largest / 1024)
        self.main.apply(self.main.entry(key, old), self.main.entry(key, new))
        for name, index in self.indexes.items():
            if (before := index.entry(key, old)) == (after := index.entry(key, new)):
                continue
            moved = before and after and before[:2] != after[:2]
            written = (before, after) if moved else (after or before,)
            self.aws.meter["write units"] += sum(ceil(size(each[2]) / 1024) for each in written if each)
            if name in self.global_names:
                self.lagging.append((self.aws.now() + self.aws.index_lag(), index, before, after))
            else:
                index.apply(before, after)
        self._catch_up()
        return new

    def Query(
        self,
        KeyConditionExpression: str,
        ExpressionAttributeNames: Json,
        ExpressionAttributeValues: Json,
        **request: Any,
    ) -> Json:
        self._catch_up()
        index = self.indexes[request["IndexName"]] if "IndexName" in request else self.main
        if request.get("ConsistentRead") and request.get("IndexName") in self.global_names:
            raise Refusal("ValidationException")
        places = self._places(index, parse(KeyConditionExpression), ExpressionAttributeValues, request)
        only = request.get("FilterExpression")
        items, read, reply = [], 0, {}
        for number, place in enumerate(places, 1):
            item = index.items[place[1:]]
            read += size(item)
            if not only or holds(parse(only), item, ExpressionAttributeNames, ExpressionAttributeValues):
                items.append(item)
            if number == request.get("Limit") or read >= LARGEST_PAGE:
                reply["LastEvaluatedKey"] = {name: item[name] for name in {*self.main.keys, *index.keys}}
                break
        self._charge_read(read, request.get("ConsistentRead"))
        return reply | {"Count": len(items)} | ({} if request.get("Select") == "COUNT" else {"Items": items})

    def Scan(
        self,
        FilterExpression: str | None = None,
        ExpressionAttributeNames: Any = None,
        ExpressionAttributeValues: Any = None,
        ExclusiveStartKey: Json | None = None,
    ) -> Json:
        after = self.key(ExclusiveStartKey) if ExclusiveStartKey else ()
        items, read, reply = [], 0, {}
        for key in sorted(key for key in self.main.items if key > after):
            item = self.main.items[key]
            read += size(item)
            if not FilterExpression or holds(
                parse(FilterExpression), item, ExpressionAttributeNames, ExpressionAttributeValues
            ):
                items.append(item)
            if read >= LARGEST_PAGE:
                reply["LastEvaluatedKey"] = {name: item[name] for name in self.main.keys}
                break
        self._charge_read(read, consistent=False)
        return reply | {"Items": items, "Count": len(items)}

    def _places(self, index: Index, tree: Tree, values: Json, request: Json) -> Iterator[Key]:
        equal, *limits = tree[1:] if tree[0] == "AND" else [tree]
        places = index.lists.get(values[equal[2]]["S"], [])
        start, end = 0, len(places)
        for kind, _, *operands in limits:
            low, high = (values[operands[n]]["S"] for n in (0, -1))
            if low > high:
                raise Refusal("ValidationException")
            start = bisect_left(places, (low, LAST) if kind == ">" else (low,))
            end = (
                end
                if kind == ">"
                else bisect_left(places, (high + LAST,) if kind == "begins_with" else (high, LAST))
            )
        forward = request.get("ScanIndexForward", True)
        if after := request.get("ExclusiveStartKey"):
            place = index.place(self.key(after), after)
            start, end = (
                (bisect_right(places, place), end) if forward else (start, bisect_left(places, place))
            )
        return (places[n] for n in (range(start, end) if forward else range(end - 1, start - 1, -1)))

    def _catch_up(self) -> None:
        while self.lagging and self.lagging[0][0] <= self.aws.now():
            _, index, before, after = self.lagging.popleft()
            index.apply(before, after)

    def _charge_read(self, read: int, consistent: bool | None) -> None:
        self.aws.meter["bytes read"] += read
        self.aws.meter["read units"] += max(ceil(read / 4096), 1) / (1 if consistent else 2)
