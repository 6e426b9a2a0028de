"""What the command and the stack's functions send each other, as JSON values."""

from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

T = TypeVar("T")


def to_payload(value: object) -> Any:
    return _adapter(cast(type, type(value))).dump_python(value, mode="json")


def from_payload(kind: type[T], payload: Any) -> T:
    return cast(T, _adapter(cast(type, kind)).validate_python(payload))


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
