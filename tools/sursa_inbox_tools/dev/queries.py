"""moto sorts the whole table for each query, so that `dev` would slow down with every event that it holds."""

from contextlib import AbstractContextManager
from copy import copy
from typing import Any
from unittest.mock import patch

from moto.dynamodb.models.dynamo_type import DynamoType, Item
from moto.dynamodb.models.table import Table

_moto_query = Table.query


def _query(table: Table, hash_key: DynamoType, *args: Any, **options: Any) -> Any:
    """moto's own query, on a view of the table that holds only the partition asked for."""
    [(attribute, _)] = options["hash_key_conditions"]
    view: Any = copy(table)
    if attribute == table.hash_key_attr:
        view.items = {hash_key: table.items.get(hash_key, {})}
    else:
        view.items = {hash_key: dict(enumerate(_in_index(table, attribute, hash_key)))}
    return _moto_query(view, hash_key, *args, **options)


def _in_index(table: Table, attribute: str, hash_key: DynamoType) -> list[Item]:
    return [
        item
        for partition in table.items.values()
        for item in partition.values()
        if attribute in item.attrs and item.attrs[attribute] == hash_key
    ]


def by_partition() -> AbstractContextManager[object]:
    return patch.object(Table, "query", _query)
