"""What the feed may bring in."""

from itertools import product

import pytest

from sursa_inbox.errors import SursaRefused
from tests.support.world import ids

SECRET_TEXT = "Merger plans"


def test_nothing_is_stored_of_another_collection_or_of_an_area_for_admins(world):
    world.connect(collections=("support",))
    app = world.consumer()
    world.event(collection="finance")
    world.event("key.created", "k1")
    world.event("person.updated", "p1")
    assert world.reconcile()["window"]["counts"] == {"seen": 3, "out_of_scope": 3}
    assert (world.rows(), app.calls) == ([], [])


def test_an_event_without_proof_is_withheld_until_a_delivery_or_a_later_run_completes_it(world):
    world.connect(reader=False, data_profile="public")
    app = world.consumer()
    delivered, proven, hidden = (world.event(object_id=name, title=SECRET_TEXT) for name in "abc")
    world.sursa.hide("public", "card", "c")
    world.reconcile()
    assert ({row.state for row in world.rows()}, app.calls) == ({"withheld"}, [])
    assert SECRET_TEXT not in repr(world.items())
    assert all("expires_at" in item for item in world.items() if "state" in item)

    world.deliver(delivered)
    world.inbox.reader_key.write(world.reader_key)
    assert "1 known, 1 recovered, 0 out of scope, 1 withheld" in world.cli("reconcile", "--since", "1h")
    world.process()
    assert (app.done, world.row(hidden).state) == (ids(delivered, proven), "withheld")
    assert [event.data["card"]["title"] for event, _ in app.calls] == [SECRET_TEXT] * 2


def test_a_revoked_reader_key_fails_the_run_and_withholds_nothing(world):
    world.connect(data_profile="public")
    world.event()
    world.sursa.revoke_key(world.reader_key)
    with pytest.raises(SursaRefused, match="reader key is wrong"):
        world.reconcile()
    assert world.rows() == []


def test_a_thin_scope_strips_data(world):
    world.connect(thin=True, collections=("support",))
    app = world.consumer()
    world.event(title=SECRET_TEXT)
    world.reconcile()
    assert app.calls[0][0].data is None
    assert SECRET_TEXT not in repr(world.items())


@pytest.mark.parametrize("admin", [False, True])
def test_a_malformed_item_is_listed_with_its_body_only_in_an_unlimited_scope(world, admin):
    world.connect(admin=admin)
    app, event = world.consumer(), world.event()
    world.sursa.extra_feed_items = [SECRET_TEXT, {"id": "evt_odd", "data": SECRET_TEXT}]
    for _ in range(2):
        assert world.reconcile()["status"] == "done"
    assert (app.done, len(world.logged("event_unreadable"))) == (ids(event), 2)
    assert (SECRET_TEXT in repr(world.items())) == admin


@pytest.mark.parametrize("reader", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"admin": True},
        {"events": ("card.*", "person.updated"), "admin": True, "collections": ("support",)},
        {"collections": ("support",), "tags": ("faq",)},
        {"tags": ("faq",), "data_profile": "public"},
    ],
    ids=str,
)
def test_the_feed_brings_only_what_the_endpoint_could_receive_and_lists_all_the_rest_of_that(
    world, settings, reader
):
    world.connect(reader, **settings)
    types = ("card.updated", "question.unanswered", "person.updated", "comment.created")
    events = []
    for n, (kind, collection, tags, data) in enumerate(
        product(types, ("support", "finance"), ((), ("faq",)), (None, {}))
    ):
        if n % 3 == 0:
            world.sursa.hide("public", kind.partition(".")[0], str(n))
        events.append(world.event(kind, str(n), collection=collection, tags=tags, data=data))
    world.time.advance(minutes=16)
    world.invoke("Reconciler", {})
    states = {row.id: row.state for row in world.rows()}
    receivable = {event["id"] for event in events if world.sursa.could_receive(world.endpoint, event)}
    admitted = {name for name, state in states.items() if state != "withheld"}
    assert admitted <= receivable <= set(states)
    assert admitted == receivable or not reader
