"""Whether an event has a text: in its body, an error message, or a step's result."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from sursa_inbox.inbox import Inbox
from sursa_inbox.model.events.stored_event import State, StoredEvent, split_run_id
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.storage.lanes import PREFIX
from sursa_inbox.storage.steps import USED_BY
from sursa_inbox_tools.overlap import overlapped


class TextSearch:
    def __init__(self, inbox: Inbox, text: str) -> None:
        self._inbox, self._text = inbox, text

    def among(self, records: list[StoredEvent]) -> list[StoredEvent]:
        lanes: defaultdict[str, list[Lane]] = defaultdict(list)
        keys = {(each.partition, PREFIX + name) for each in records for name in _unfinished_in(each)}
        for lane in self._inbox.lanes.get_many(sorted(keys)):
            lanes[lane.partition].append(lane)
        takes_calls = any(
            each.in_s3 or each.state is State.NEW or self._may_have_steps(each) for each in records
        )
        found = (overlapped if takes_calls else map)(
            lambda each: self._is_in(each, lanes[each.partition]), records
        )
        return [record for record, has_text in zip(records, found, strict=True) if has_text]

    @cached_property
    def _with_steps(self) -> frozenset[str]:
        return frozenset(self._inbox.flags.read().members(USED_BY))

    def _may_have_steps(self, record: StoredEvent) -> bool:
        return record.is_unfinished and bool(self._with_steps)

    def _is_in(self, record: StoredEvent, lanes: Iterable[Lane]) -> bool:
        if _contains(self._inbox.events.body(record), self._text):
            return True
        steps = self._inbox.steps.of_event(record) if self._may_have_steps(record) else ()
        if any(_contains(f"{step.name} {step.text}".encode(), self._text) for step in steps):
            return True
        if record.state is State.NEW:  # it does not say yet who has tried it
            lanes = self._inbox.lanes.of(record.partition).values()
        return any(message_contains(message, self._text) for message in _messages(record, lanes))


def _unfinished_in(record: StoredEvent) -> set[str]:
    return {*record.waiting, *(name for (name, _), timer in record.timers.items() if timer.result is None)}


def _messages(record: StoredEvent, lanes: Iterable[Lane]) -> Iterator[str]:
    """Those of its own calls. A batch's may quote another event, and so say nothing about this one."""
    for _, result in record.all_results:
        yield from (failure.message for failure in result.failures)
    for lane in lanes:
        for attempts in (each for run, each in lane.attempts.items() if split_run_id(run)[0] == record.id):
            yield from (failure.message for failure in attempts.failures)


def message_contains(message: str, text: str) -> bool:
    """A handler may have quoted the text as it is, as JSON, or as Python prints a string or bytes."""
    as_json = (json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (False, True))
    as_python = repr(text)[1:-1], text.replace("'", "\\'"), repr(text.encode(errors="replace"))[2:-1]
    return any(_folded(each) in _folded(message) for each in (text, *as_json, *as_python))


def _contains(body: bytes | None, text: str) -> bool:
    forms = [(body or b"").decode(errors="replace")]
    with suppress(ValueError, RecursionError):  # JSON may spell a letter as an escape
        forms.append(json.dumps(json.loads(forms[0]), ensure_ascii=False))
    sought = {_folded(text), _folded(json.dumps(text, ensure_ascii=False)[1:-1])}
    return any(each in form for form in map(_folded, forms) for each in sought)


def _folded(text: str) -> str:
    """An accent may be part of its letter or a character of its own, and the two look the same."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())
