"""Whether an absence is believed, as a table. The first read without the object was at minute 0."""

import pytest

from sursa_inbox.model.mirrors.absence import Belief, Evidence, judge, left_by_scope
from tests.support.model import at

GONE, WAIT, DOUBT = Belief.GONE, Belief.WAIT, Belief.DOUBT
USUAL = {"now": 1, "since": 0, "found_at": -60, "found_after": -61, "checkpoint": -20, "looked_at": -5}
OUTSIDE = {"outside": True}
LOOKED = {"now": 11, "looked_at": 10, "checkpoint": -5}
FEED_READ = {"now": 26, "looked_at": 25, "checkpoint": 10}
NO_FEED = {"checkpoint": None, "looked_at": None}
HIDDEN = {"hidden_at": -25, "hidden_noted_at": -5}

TABLE = {
    "a 404 alone waits": ({}, WAIT),
    "a look explains no 404": (LOOKED, WAIT),
    "it is doubted once the feed has been read past it": (FEED_READ, DOUBT),
    "later events do not put that off": (FEED_READ | {"sent_at": 26}, DOUBT),
    "nor does a feed that is not read": ({"now": 24 * 60}, DOUBT),
    "without a feed, it waits for a delivery": (NO_FEED | {"now": 14}, WAIT),
    "but only for 15 minutes": (NO_FEED | {"now": 16}, DOUBT),
    "an operator can accept it": (FEED_READ | {"accepted": True}, GONE),
    "a removal explains it": ({"removed_at": -1}, GONE),
    "also in a tie with an edit": ({"removed_at": -1, "sent_at": -1}, GONE),
    "but not before an edit": ({"removed_at": -2, "sent_at": -1}, WAIT),
    "nor before one that a read has followed": ({"removed_at": -70}, WAIT),
    "an unsent event explains it": (HIDDEN, GONE),
    "unless a read has found the object since that was noted": (HIDDEN | {"found_at": -4}, WAIT),
    "or since it happened, however late the feed shows it": (HIDDEN | {"found_at": -10}, WAIT),
    "or a later event was sent": (HIDDEN | {"sent_at": -1}, WAIT),
    "what was gone stays gone": ({"told_gone_at": -30}, GONE),
    "until an event is sent": ({"told_gone_at": -30, "sent_at": -1}, WAIT),
    "a place outside the scope waits for a look": ({"placed_outside_at": -1}, WAIT),
    "and then explains it": (LOOKED | {"placed_outside_at": -1}, GONE),
    "a narrowed role waits for a look": ({"narrowed_at": -5}, WAIT),
    "and then explains it too": (LOOKED | {"narrowed_at": -5}, GONE),
    "but not if the object was found since": (LOOKED | {"narrowed_at": -90}, WAIT),
    "outside: the scope may be out of date": (OUTSIDE, WAIT),
    "outside: a look confirms it": (OUTSIDE | LOOKED, GONE),
    "outside: so does a run whose look has since failed": (OUTSIDE | FEED_READ | {"looked_at": None}, GONE),
    "outside: an event sent after the look may show a widening": (OUTSIDE | LOOKED | {"sent_at": 11}, WAIT),
    "outside: such events do not put off the end": (OUTSIDE | FEED_READ | {"sent_at": 26}, DOUBT),
    "outside: an unsent event needs no look": (OUTSIDE | HIDDEN, GONE),
    "outside: unless it is older than the last read": (OUTSIDE | HIDDEN | {"found_at": -10}, WAIT),
    "outside: a removal says nothing of an object that is there": (OUTSIDE | {"removed_at": -1}, WAIT),
    "outside: what was gone stays gone": (OUTSIDE | {"told_gone_at": -30}, GONE),
    "outside, no feed: the stored scope holds": (OUTSIDE | NO_FEED, GONE),
    "outside, no feed: but a delivery may show a widening": (OUTSIDE | NO_FEED | {"sent_at": -1}, WAIT),
    "outside, no feed: not one from inside": (
        OUTSIDE | NO_FEED | {"sent_at": -1, "sent_from_inside": True},
        GONE,
    ),
}


def evidence(given):
    minutes = USUAL | given
    return Evidence(**{name: at(minutes=n) if type(n) is int else n for name, n in minutes.items()})


@pytest.mark.parametrize("name", TABLE)
def test_the_belief_follows_from_the_evidence(name):
    given, belief = TABLE[name]
    assert judge(evidence(given)) is belief


@pytest.mark.parametrize(
    ("given", "by_scope"),
    [
        (OUTSIDE, True),
        ({"placed_outside_at": -1}, True),
        (HIDDEN | {"hidden_by_move": True}, True),
        (HIDDEN, False),
        ({"removed_at": -1}, False),
        ({"placed_outside_at": -2, "removed_at": -1}, False),
        ({"narrowed_at": -5}, False),
    ],
)
def test_only_a_collection_or_a_tag_counts_as_leaving_by_scope(given, by_scope):
    assert left_by_scope(evidence(given)) is by_scope
