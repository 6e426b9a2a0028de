from datetime import UTC, datetime, timedelta
from itertools import product
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sursa_inbox.aws.queue import Queue
from sursa_inbox.model.events.masks import best_mask
from sursa_inbox.model.events.order import Order, OrderKey, Position, advance, compare
from sursa_inbox.model.keys import key, object_key, stamp
from sursa_inbox.model.lanes import retry

T = datetime(2026, 12, 31, 10, tzinfo=UTC)


def order_key(name, seconds, sequence=None):
    return OrderKey(name, T + timedelta(seconds=seconds), sequence)


@pytest.mark.parametrize(
    ("handled", "seconds", "sequence", "expected"),
    [
        (50, 301, 1, "next"),
        (50, -301, 99, "late"),
        (50, 0, 51, "next"),
        (50, -10, 51, "next"),
        (50, 0, 49, "late"),
        (50, -10, 49, "late"),
        (50, 300, 1, "unsure"),
        (50, 1, None, "next"),
        (50, -1, None, "late"),
        (50, 0, None, "unsure"),
        (None, 0, 7, "unsure"),
        (None, 1, 7, "next"),
        (None, -1, 7, "late"),
    ],
)
def test_order_follows_the_evidence(handled, seconds, sequence, expected):
    assert compare(order_key("b", seconds, sequence), Position(T, {"a": handled}, "a")) == expected


def test_an_event_is_not_late_against_itself():
    assert compare(order_key("a", 0, 5), Position(T, {"a": 5}, "a")) is Order.NEXT


def test_the_rest_of_an_unsure_instant_stays_unsure():
    position = advance(Position(T, {"a": 900}, "a"), order_key("b", 1, 1), Order.UNSURE)
    assert compare(order_key("c", 1, 2), position) is Order.UNSURE
    assert compare(order_key("d", 2, 3), position) is Order.NEXT


@given(st.lists(st.tuples(st.integers(-400, 400), st.none() | st.integers(0, 9)), max_size=12))
def test_a_position_only_moves_forward(arrivals):
    position = Position(T, {"start": None}, "start")
    for number, (seconds, sequence) in enumerate(arrivals):
        event, before = order_key(str(number), seconds, sequence), position
        position = advance(position, event, compare(event, position))
        assert position.at >= before.at
        assert position.last in position.handled


def test_a_tie_is_corrected_only_once_every_sequence_is_known():
    position = Position(T, {"e3": None, "e2": 2, "e1": 1}, "e1")
    assert position.true_newest() is None
    assert position.with_sequence(order_key("e3", 0, 3)).true_newest() == "e3"


def test_backoffs_add_up_to_retry_for_and_then_the_lane_parks():
    now, failures = T, 1
    while retry_at := retry.after_failure(failures, timedelta(days=3), now, jitter=0.5):
        now, failures = retry_at, failures + 1
    assert (now - T, failures) == (timedelta(days=3), 14)


def test_backoffs_vary_by_a_fifth():
    backoffs = [retry.after_failure(2, timedelta(days=3), T, jitter) - T for jitter in (0, 1)]
    assert backoffs == [timedelta(seconds=16), timedelta(seconds=24)]


def test_the_most_specific_mask_wins():
    masks = ["*", "card.*", "card.tag.*", "card.tag.a"]
    types = ["cards.x", "card.updated", "card.tag.b", "card.tag.a"]
    assert [best_mask(masks, each) for each in types] == masks


ANY_TEXT = st.text(st.characters(), max_size=20) | st.text("é #:", min_size=150, max_size=400)


def sent_for(partition):
    sqs = Mock()
    Queue({"sqs": sqs}, "url").notify(partition)
    return sqs.send_message.call_args.kwargs


def test_objects_that_differ_only_in_where_a_separator_or_an_escape_stands_have_their_own_keys():
    parts = ["", "a", "b", "c", "a:b", "b:c", "a%3Ab", "b%3Ac", ":", "#", "a#b", "a b", "a+b", "A", "é", "e"]
    parts += ["x" * 300, "x" * 300 + "y", key("x" * 300)]
    objects = list(product(parts, repeat=2))
    assert len({object_key(*each) for each in objects}) == len(objects)


@given(ANY_TEXT, ANY_TEXT, ANY_TEXT)
def test_an_object_key_shows_where_the_type_ends(a, b, c):
    assert object_key(f"{a}:{b}", c) != object_key(a, f"{b}:{c}")


@given(ANY_TEXT, ANY_TEXT)
def test_every_object_has_a_group_id_that_sqs_accepts(a, b):
    message = sent_for(object_key(a, b))
    assert len(message["MessageGroupId"]) <= 128
    assert all("!" <= character <= "~" for character in message["MessageGroupId"])
    assert all(" " <= character <= "~" for character in message["MessageBody"])  # a body may hold spaces


def test_two_notices_never_share_a_deduplication_id():
    assert sent_for("x")["MessageDeduplicationId"] != sent_for("x")["MessageDeduplicationId"]


@given(*[st.datetimes(timezones=st.just(UTC))] * 2)
def test_stamps_sort_as_their_times_do(a, b):
    assert (stamp(a) < stamp(b)) == (a < b)
