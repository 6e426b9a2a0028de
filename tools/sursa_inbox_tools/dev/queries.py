"""moto sorts the whole table for each query, so that `dev` would slow down with every event that it holds."""

from contextlib import AbstractContextManager
from copy import copy
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from moto.dynamodb.models.dynamo_type import DynamoType, Item
from moto.dynamodb.models.table import Table

_moto_query = Table.query


def _query(table: Table, hash_key: DynamoType, *args: Any, **options: Any) -> Any:
    """moto's own query, on a view of the table that holds only the rows that its keys ask for."""
    [(attribute, _)] = options["hash_key_conditions"]
    if attribute == table.hash_key_attr:
        items = list(table.items.get(hash_key, {}).values())
    else:
        items = _in_index(table, attribute, hash_key)
    for name, comparison, values in options["range_key_conditions"] or ():
        items = [
            item for item in items if name in item.attrs and item.attrs[name].compare(comparison, values)
        ]
    view: Any = copy(table)
    view.items = {hash_key: dict(enumerate(items))}
    # It copies each row that it finds, although the reply is written before anything can change one.
    with patch("moto.dynamodb.models.table.copy", SimpleNamespace(deepcopy=list)):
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
