"""Reading the arguments of a declaration. Each error names the fix."""

import inspect
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sursa_inbox.consumers.failures import plain_str
from sursa_inbox.errors import ConsumerError
from sursa_inbox.model.consumers.timing import Debounce
from sursa_inbox.model.events.masks import read_mask
from sursa_inbox.spans import read_seconds, text_seconds

SHORTEST_INTERVAL, LONGEST_INTERVAL = 0.001, 3600
DAY = 86400
LONGEST_DEBOUNCE, LONGEST_MAX_WAIT, LONGEST_TIMER = DAY, 30 * DAY, 365 * DAY
_RATE = re.compile(
    r"(\d{1,9}(?:\.\d+)?)\s*(?:(?:calls?|requests?|reqs?)\s*)?(?:/|(?:per|an?|every)\s)\s*(\S.*)", re.I
)
_ARGUMENTS = {1: "one argument", 2: "two arguments", 3: "three arguments"}


def read_name(name: object, role: str = "name a consumer") -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise ConsumerError(
            f"{name!r} cannot {role}. Use up to 64 letters, digits, dots, dashes and "
            'underscores, as in "search-index".'
        )
    return plain_str(name)


def check_function(function: Any, *parameters: str) -> None:
    name = getattr(function, "__name__", "The handler")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConsumerError(f"{name} is a generator, so its body would never run. Remove the `yield`.")
    try:
        inspect.signature(function, follow_wrapped=False).bind(*parameters)
    except TypeError:
        raise ConsumerError(
            f"{name} must take {_ARGUMENTS[len(parameters)]}: ({', '.join(parameters)})."
        ) from None
    except ValueError:  # some built-in functions show no signature
        pass


@dataclass(frozen=True)
class Options:
    owner: str  # as in: Consumer "search"

    def span(self, option: str, value: object, least: float, most: float) -> float:
        try:
            seconds = read_seconds(value)
        except ValueError as error:
            raise self._mistake(option, value, str(error)) from None
        if not least <= seconds <= most:
            days = f" ({most / 86400:g}d)" if most >= 86400 else ""
            raise self._mistake(option, value, f"Give a span from {least} to {most} seconds{days}.")
        return seconds

    def count(self, option: str, value: object, most: int) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= most:
            raise self._mistake(option, value, f"Give a whole number from 1 to {most}, without quotes.")
        return int(value)

    def interval(self, rate: object) -> float:
        """The seconds between two calls."""
        calls, period = 0.0, None
        if isinstance(rate, str) and (found := _RATE.fullmatch(rate.strip())):
            calls = float(found[1])
            try:
                period = text_seconds(found[2] if found[2][0].isdigit() else f"1{found[2]}")
            except ValueError:
                raise self._mistake("rate", rate, "M could be minutes or months. Write min.") from None
        if not period:
            raise self._mistake("rate", rate, 'Write the calls and their period: "3/s", "10/min" or "500/h".')
        if not calls:
            advice = "Leave it out for no limit. To stop the consumer, use `sursa-inbox pause`."
            raise self._mistake("rate", rate, advice)
        if not SHORTEST_INTERVAL <= period / calls <= LONGEST_INTERVAL:
            raise self._mistake("rate", rate, 'Give a rate from "1/h" to "1000/s", or leave it out.')
        return period / calls

    def former_name(self, formerly: object, name: str) -> str:
        if isinstance(formerly, list | tuple | set):
            advice = "Give one name: the first that it was deployed with, which still holds its progress."
            raise self._mistake("formerly", formerly, advice)
        if formerly == name:
            advice = "That is its own name. Give the name that it had before, or leave `formerly` out."
            raise self._mistake("formerly", formerly, advice)
        return read_name(formerly, f"be the `formerly` of {self.owner}")

    def fields(self, fields: object) -> tuple[str, ...]:
        names = list(fields) if isinstance(fields, Iterable) and not isinstance(fields, str | bytes) else []
        if not names or not all(isinstance(name, str) and name.strip() for name in names):
            raise self._mistake(
                "fields", fields, 'Give a list of one or more names: fields=["title", "content"].'
            )
        if odd := [name for name in names if re.search(r"[.,]", name)]:
            advice = (
                f"{odd[0]!r} is not the name of one top-level field. Name each by itself, without a path."
            )
            raise self._mistake("fields", fields, advice)
        return tuple(sorted({plain_str(name.strip()) for name in names}))

    def masks(self, method: str, masks: tuple[object, ...]) -> list[str]:
        texts = [mask for mask in masks if isinstance(mask, str)]
        if not masks or len(texts) < len(masks):
            raise ConsumerError(
                f'Give `{method}` one or more masks as strings: @consumer.{method}("card.*", "question.*").'
            )
        try:
            return list(dict.fromkeys(map(read_mask, texts)))
        except ValueError as error:
            raise ConsumerError(f"{self.owner}: {error}") from None

    def unless(self, unless: object) -> tuple[str, ...]:
        if unless is None:
            return ()
        masks = list(unless) if isinstance(unless, list | tuple | set | frozenset) else [unless]
        if not masks or not all(isinstance(mask, str) for mask in masks):
            advice = 'Give a mask, or a list of them: unless=["card.archived", "card.deleted"].'
            raise self._mistake("unless", unless, advice)
        return tuple(sorted(self.masks("unless", tuple(masks))))

    def debounce(
        self, masks: Iterable[str], debounce: object, max_wait: object, unless: object
    ) -> Debounce | None:
        if debounce is None:
            if unless is not None:
                advice = 'Nothing waits, so it has nothing to cancel. Add debounce="2m", or use `after` for a timer.'
                raise self._mistake("unless", unless, advice)
            if max_wait is not None:
                raise self._mistake(
                    "max_wait", max_wait, 'It limits a debounce. Add one, as in debounce="2m".'
                )
            return None
        quiet = self.span("debounce", debounce, 1, LONGEST_DEBOUNCE)
        longest = 10 * quiet if max_wait is None else self.span("max_wait", max_wait, 1, LONGEST_MAX_WAIT)
        if longest < quiet:
            raise self._mistake("max_wait", max_wait, f"Give at least as much as the debounce, {debounce!r}.")
        return Debounce(
            tuple(sorted(masks)), timedelta(seconds=quiet), timedelta(seconds=longest), self.unless(unless)
        )

    def timer_name(self, name: object, function: object) -> str:
        chosen = getattr(function, "__name__", None) if name is None else name
        if not isinstance(chosen, str) or not re.fullmatch(r"[\w.-]{1,64}", chosen):
            advice = 'A timer is stored under its name. Give it name="…", with up to 64 letters, digits and dashes.'
            raise self._mistake("a timer's name", chosen, advice)
        return plain_str(chosen)

    def _mistake(self, option: str, value: object, fix: str) -> ConsumerError:
        return ConsumerError(f"{self.owner}: {option} is {value!r}. {fix}")
