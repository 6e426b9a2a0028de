"""Turning a document into its stored text, and back."""

from dataclasses import fields
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict, TypeAdapter, with_config

T = TypeVar("T")


def stored_as(kind: type[Any], unchanged: str, **renamed: str) -> None:
    """`unchanged` lists the fields that are stored under their own names."""
    names = {name: name for name in unchanged.split()} | renamed
    if differing := set(names) ^ {field.name for field in fields(kind)}:
        raise TypeError(f"Give {kind.__name__}.{min(differing)} its stored name in {__package__}.")
    with_config(ConfigDict(alias_generator=names.__getitem__, defer_build=True))(kind)


class Format(Generic[T]):
    def __init__(self, kind: type[T], *, leave_out: frozenset[str] = frozenset()) -> None:
        self._kind = kind
        self._leave_out = set(leave_out)

    def dump(self, value: T) -> str:
        return self._adapter.dump_json(
            value, by_alias=True, exclude_defaults=True, exclude=self._leave_out
        ).decode()

    def load(self, text: str) -> T:
        return self._adapter.validate_json(text)

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        """Made on first use, when the types that the document holds have their stored names too."""
        return TypeAdapter(self._kind)
