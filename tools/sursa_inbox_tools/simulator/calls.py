"""One API call: its input, and the paging of its reply."""

import base64
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from heapq import nsmallest
from typing import Any, Self
from urllib.parse import parse_qsl, unquote

from .responses import Json, Response, invalid, reply

LARGEST_LIMIT = 200


@dataclass(frozen=True)
class Call:
    method: str
    path: tuple[str, ...]
    query: dict[str, str]
    body: bytes
    generation: int
    after: Any = None

    @classmethod
    def parse(cls, method: str, target: str, body: bytes, generation: int) -> Self:
        path, _, query_text = target.partition("?")
        query, after = dict(parse_qsl(query_text)), None
        if cursor := query.pop("cursor", None):
            try:
                listing, first_query, issued, after = json.loads(base64.urlsafe_b64decode(cursor))
                query = {**first_query, **query}
            except (ValueError, TypeError):
                raise invalid("The cursor is damaged. Pass next_cursor unchanged.") from None
            if issued != generation:
                raise invalid("The cursor has expired. Start the listing again.")
        else:
            listing = None
        # Split first: an id may hold an encoded slash.
        parts = [unquote(part) for part in path.split("/")[1:]]
        if listing not in (None, parts):
            raise invalid("The cursor belongs to another listing.")
        return cls(method.upper(), tuple(parts), query, body, generation, after)

    def fields(self) -> Json:
        try:
            fields = json.loads(self.body or b"{}")
        except ValueError:
            fields = None
        if not isinstance(fields, dict):
            raise invalid("The body must be a JSON object.")
        return fields

    def page_size(self, cap: int) -> int:
        limit = self.query.get("limit", str(LARGEST_LIMIT))
        if not (limit.isdecimal() and 1 <= int(limit) <= LARGEST_LIMIT):
            raise invalid(f"limit must be a whole number from 1 to {LARGEST_LIMIT}.")
        return min(int(limit), cap)

    def page(self, items: list[Any], after: object) -> Response:
        """The cursor carries the query, so the next call works with or without the filters."""
        cursor = None
        if after is not None:
            contents = json.dumps([self.path, self.query, self.generation, after])
            cursor = base64.urlsafe_b64encode(contents.encode()).decode()
        return reply({"data": items, "next_cursor": cursor})

    def page_by_id(self, ids: Iterable[Any], show: Callable[[Any], Json], cap: int) -> Response:
        size = self.page_size(cap)
        chosen = nsmallest(size + 1, (each for each in ids if self.after is None or each > self.after))
        after = chosen[size - 1] if len(chosen) > size else None
        return self.page([show(each) for each in chosen[:size]], after)
