"""Whatever comes over the wire."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sursa_inbox_tools.dev.functions import api_request
from tests.support.memory_world import MemoryWorld

text = st.text(st.characters(codec=None, exclude_categories=()))  # lone surrogates too
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.integers(-(10**60), 10**60) | st.floats() | text,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["id", "type"]) | text, inner, max_size=3)
    ),
    max_leaves=6,
)
times = st.datetimes().map(str) | st.sampled_from(
    ["2026-12-31T10:00:00Z", "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"]
)
events = st.fixed_dictionaries(
    {"id": text | values, "type": text | values, "created_at": times | values},
    optional={"object": st.fixed_dictionaries({"type": values, "id": values}) | values}
    | dict.fromkeys(("sequence", "test", "data", "org_id"), values),
)
bodies = st.binary() | (events | values).map(lambda value: json.dumps(value).encode())
NAMES = ("webhook-id", "webhook-timestamp", "webhook-signature", "x-kb-signature")


@pytest.fixture(scope="module")
def world():
    """It runs throughout, since a virtual clock that has stopped kills every thread."""
    with MemoryWorld().running() as world:
        world.consumer(late="deliver")
        yield world


@given(body=bodies)
def test_every_signed_body_gets_a_204_and_blocks_nothing(world, body):
    world.deliver(body)
    assert world.unfinished() == []


@given(body=bodies | text, data=st.data())
def test_no_headers_make_the_receiver_raise_or_accept_a_forgery(world, body, data):
    genuine = world.signed(b"another body")
    pieces = st.sampled_from([*genuine.values(), "v1,", "v1=", "t=", ",", " ", "9" * 5000, "\u0663"]) | text
    headers = genuine | data.draw(
        st.dictionaries(st.sampled_from(NAMES) | text, st.lists(pieces, max_size=4).map("".join))
    )
    stored = len(world.table.main.items)
    assert world.invoke("Receiver", api_request(headers, body)) == {"statusCode": 400}
    assert len(world.table.main.items) == stored
