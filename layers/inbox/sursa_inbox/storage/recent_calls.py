"""Each consumer's pace, from the rows of the events that were handled lately. Nothing else is written for it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, islice
from random import Random

from sursa_inbox import clock
from sursa_inbox.model.consumers.pace import Pace
from sursa_inbox.model.events.stored_event import Outcome, Result
from sursa_inbox.model.keys import stamp
from sursa_inbox.side_by_side import side_by_side
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.event_rows import HANDLED_SOON, DueCategory
from sursa_inbox.storage.history import History
from sursa_inbox.storage.table import Key

SPAN = timedelta(minutes=5)
MOST_LISTED = 4000  # about a page of an index. With more, the span is shorter.
MOST_READ = 400

Listed = Iterator[tuple[datetime, Key]]  # newest first, each with the latest time at which it was handled


@dataclass(frozen=True)
class Paces:
    by_consumer: dict[str, Pace]
    is_sampled: bool

    def of(self, consumer: str) -> Pace:
        return self.by_consumer.get(consumer, Pace())


@dataclass(frozen=True)
class RecentCalls:
    history: History
    index: DueIndex
    retention: timedelta

    def read(self) -> Paces:
        now = clock.now()
        since = now - SPAN
        sources: list[Callable[[datetime], Listed]] = [
            self._handled_soon,
            partial(self._listed, DueCategory.HANDLED, timedelta(0)),
            partial(self._listed, DueCategory.LARGE, self.retention),
        ]
        lists = side_by_side(lambda source: list(islice(source(now - SPAN), MOST_LISTED)), sources)
        since = max([since, *(each[-1][0] for each in lists if len(each) == MOST_LISTED)])
        keys = list(dict.fromkeys(key for at, key in chain(*lists) if at >= since))
        sample = Random(0).sample(keys, min(len(keys), MOST_READ))
        portions = [sample[start : start + 100] for start in range(0, len(sample), 100)]
        done: defaultdict[str, list[Result]] = defaultdict(list)
        for row in chain(*side_by_side(lambda portion: list(self.history.read(portion)), portions)):
            for name, result in row.all_results:
                if result.outcome is Outcome.DONE and result.at >= since:
                    done[name].append(result)
        paces = {
            name: Pace.of(results, len(keys) / len(sample), since, now) for name, results in done.items()
        }
        return Paces(paces, len(sample) < len(keys))

    def _handled_soon(self, since: datetime) -> Listed:
        arrivals = self.history.received(since - HANDLED_SOON, newest_first=True, page=MOST_LISTED)
        return ((each.received_at + HANDLED_SOON, each.key) for each in arrivals)

    def _listed(self, category: DueCategory, ahead: timedelta, since: datetime) -> Listed:
        """A large event is listed by its expiry, which is `ahead` of when it closed."""
        entries = self.index.list(category, stamp(since + ahead), page=MOST_LISTED, newest_first=True)
        return ((datetime.fromisoformat(each.due) - ahead, each.key) for each in entries)
