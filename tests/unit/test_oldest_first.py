from itertools import permutations

import pytest

from sursa_inbox.model.events.order import oldest_first
from tests.support.model import at, event


def dated(name, second, sequence, rank=0):
    return event(0, id=name, created_at=at(second), sequence=sequence, rank=rank)


CASES = {
    "by time": [dated("c", 1, None), dated("b", 2, 7), dated("a", 3, None)],
    "by sequence within a second": [dated("c", 1, 9), dated("b", 1, 10), dated("a", 1, 11)],
    "the feed's last, as listed": [dated("c", 1, 9), dated("b", 1, None, 1), dated("a", 1, None, 2)],
    "by sequence if Sursa's clock went back": [
        dated("a", 3, 1),
        dated("b", 4, 2),
        dated("c", 1, 3),
        dated("d", 2, 4),
    ],
    "by sequence up to five minutes apart": [dated("a", 300, 50), dated("b", 0, 51)],
    "by time when further apart": [dated("b", 0, 51), dated("a", 301, 50)],
    "by time if the sequence has restarted": [dated("c", 0, 5000), dated("a", 11, 1), dated("b", 12, 2)],
}


@pytest.mark.parametrize("expected", CASES.values(), ids=CASES)
def test_events_are_ordered_the_same_however_they_were_listed(expected):
    for listed in permutations(expected):
        assert oldest_first(listed) == expected
