"""What the feed may bring in where Sursa lists no delivery."""

from itertools import product

import pytest

from sursa_inbox.errors import SursaRefused, SursaUnavailable
from sursa_inbox_tools.simulator import Response
from tests.support.world import ids

SECRET_TEXT = "Merger plans"
SINCE = "2026-12-31T00:00Z"


def trust(world, minutes=16):
    """An operator's run with --trust-scope, that much later."""
    world.time.advance(minutes=minutes)
    report = world.invoke("Reconciler", {"request": {"since": SINCE, "trust_scope": True}})
    world.process()
    return report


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
    delivered, proven, hidden = (
        world.event(object_id=name, title=SECRET_TEXT, listed=False) for name in "abc"
    )
    world.sursa.hide("public", "card", "c")
    world.reconcile()
    assert ({row.state for row in world.rows()}, app.calls) == ({"withheld"}, [])
    assert SECRET_TEXT not in repr(world.items())
    assert all("expires_at" in item for item in world.items() if "state" in item)

    world.deliver(delivered)
    world.inbox.reader_key.write(world.reader_key)
    assert "1 known, 1 recovered, 0 out of scope, 1 withheld" in world.cli(
        "reconcile", "--since", "1h", "--trust-scope"
    )
    world.process()
    assert (app.done, world.row(hidden).state) == (ids(delivered, proven), "withheld")
    assert [event.data["card"]["title"] for event, _ in app.calls] == [SECRET_TEXT] * 2


def test_a_revoked_reader_key_fails_the_run_and_withholds_nothing(world):
    world.connect(data_profile="public")
    world.event(listed=False)
    world.sursa.revoke_key(world.reader_key)
    with pytest.raises(SursaRefused, match="reader key is wrong"):
        trust(world)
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


@pytest.mark.in_memory
@pytest.mark.parametrize(("listed", "reader"), [(True, False), (False, False), (False, True)])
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
    world, settings, listed, reader
):
    world.connect(reader, **settings)
    types = ("card.updated", "question.unanswered", "person.updated", "comment.created")
    events = []
    for n, (kind, collection, tags, data) in enumerate(
        product(types, ("support", "finance"), ((), ("faq",)), (None, {}))
    ):
        if n % 3 == 0:
            world.sursa.hide("public", kind.partition(".")[0], str(n))
        events.append(world.event(kind, str(n), collection=collection, tags=tags, data=data, listed=listed))
    world.time.advance(minutes=16)
    world.reconcile(0) if listed else trust(world, 0)
    states = {row.id: row.state for row in world.rows()}
    receivable = {event["id"] for event in events if world.sursa.could_receive(world.endpoint, event)}
    admitted = {name for name, state in states.items() if state != "withheld"}
    assert admitted <= receivable <= set(states)
    assert admitted == receivable or not (reader or listed)


def test_a_reader_key_that_sees_too_much_proves_nothing_by_reading(world):
    world.connect(collections=("support",), tags=("faq",))
    world.inbox.reader_key.write(world.sursa.issue_key())
    world.event(object_id="elsewhere", collection="finance", tags=["faq"], data={}, listed=False)
    world.event(object_id="untagged", data={}, listed=False)
    del world.sursa.objects["card", "untagged"]["tags"]
    assert trust(world)["window"]["counts"] == {"seen": 2, "withheld": 2}


def test_the_operators_own_reader_key_lets_nothing_in(world):
    world.connect(data_profile="public")
    world.sursa.hide("public", "card", "c1")
    world.event()
    world.time.advance(minutes=16)
    keys = {"SURSA_ADMIN_KEY": world.sursa.admin_key, "SURSA_READER_KEY": world.sursa.issue_key()}
    assert "0 recovered, 0 out of scope, 1 withheld" in world.cli(
        "reconcile", "--since", "1h", "--trust-scope", env=keys
    )


@pytest.mark.parametrize("answer", [Response(500), Response(200, body=b"{}")], ids=str)
def test_an_object_that_cannot_be_read_does_not_stop_the_recovery_of_others(world, answer):
    world.connect()
    app, odd, card = world.consumer(), world.event("comment.created", "m1", listed=False), world.event()
    world.sursa.fail("/v1/comments", answer, times=99)
    if answer.status == 500:
        with pytest.raises(SursaUnavailable):
            trust(world)
    world.reconcile() if answer.status == 500 else trust(world)
    assert (app.done, world.row(odd).state) == (ids(card), "withheld")


@pytest.mark.parametrize("again", [False, True])
def test_a_page_that_a_rate_limit_cuts_short_gets_further_each_time(world, again):
    world.connect(reader=False, data_profile="public")
    app = world.consumer()
    for number in range(5):
        world.sursa.hide("public", "card", f"h{number}")
        world.event(object_id=f"h{number}")
    visible = world.event(listed=False)
    world.reconcile() if again else world.time.advance(minutes=16)
    world.inbox.reader_key.write(world.reader_key)
    for _ in range(2):
        world.sursa.fail("/v1/cards", Response(429, {"Retry-After": "60"}), after=2)
        with pytest.raises(SursaUnavailable):
            world.invoke("Reconciler", {} if _ else {"request": {"since": SINCE, "trust_scope": True}})
        world.time.advance(60)
    world.sursa.requests.clear()
    world.reconcile(0)
    assert (app.done, sum("/v1/cards" in target for _, target in world.sursa.requests)) == (ids(visible), 2)
