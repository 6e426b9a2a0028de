from functools import reduce
from itertools import permutations, product

from sursa_inbox.model.events.order import OrderKey
from sursa_inbox.model.lanes.cancellers import canceller_of, with_event
from tests.support.model import at


def key(name, number, known="sequence version"):
    """All are of one instant. `number` is the true order, of which `known` tells."""
    return OrderKey(name, at(), **dict.fromkeys(known.split(), number))


def noted(views):
    return reduce(lambda found, each: with_event(found, "card.viewed", each), views, {})


def is_cancelled(save, views):
    return canceller_of(noted(views), ["card.viewed"], "card.updated", save) is not None


def test_the_newest_of_a_tie_cancels_whatever_the_ids_the_evidence_and_the_order_of_arrival():
    evidence = product(("sequence version", "sequence", "version", ""), repeat=3)
    for names, known in product(permutations("abc"), evidence):
        for views in permutations(map(key, names, (1, 2, 4), known)):
            assert is_cancelled(key("save", 3), views), views


def test_two_that_tie_with_each_other_cancel_no_event_that_is_newer_than_both():
    for views in permutations([key("a", 1, "sequence"), key("b", 2, "version")]):
        assert not is_cancelled(key("save", 3), views)


def test_any_number_of_one_version_cancel_no_event_of_a_later_version():
    assert not is_cancelled(key("save", 6, "version"), [key(name, 5, "version") for name in "abcd"])
