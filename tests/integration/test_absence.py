"""A mirror ends on Sursa's state with no operator, and is not told "gone" while the endpoint sees the object."""

import json
from datetime import timedelta

import pytest

from sursa_inbox import Consumer
from sursa_inbox.errors import SursaUnavailable
from sursa_inbox_tools.simulator import Response
from tests.support.mirrors import Copy, reason, run_schedules, store_key, without_a_feed

pytestmark = pytest.mark.in_memory


@pytest.fixture
def copy(world):
    world.connect(collections=("support", "sales"))
    return Copy(world)


@pytest.mark.parametrize("gap", [1, 7200])
def test_a_reader_key_that_loses_a_collection_deletes_nothing(world, copy, gap):
    cards = [f"n{number}" for number in range(40)]
    world.deliver(*(world.event(object_id=name) for name in cards))
    store_key(world, "sales")
    world.time.advance(60)
    for name in cards:
        world.deliver(world.event(object_id=name, gap=gap))
    run_schedules(world)
    assert {reason(world, name) for name in cards} == {"parked"}

    world.cli("retry", "--all", "--consumer", "mirror", "--yes")  # with the same bad key
    run_schedules(world)
    store_key(world, "support", "sales")
    world.cli("retry", "--all", "--consumer", "mirror", "--yes")
    world.wait(timedelta(minutes=1), minutes=3)
    assert (copy.removals, copy, world.unfinished()) == ([], dict.fromkeys(cards, 2), [])


@pytest.mark.parametrize("id_only", [False, True])
@pytest.mark.parametrize("how", ["moved", "hidden", "deleted unheard", "deleted unlisted"])
def test_a_card_that_goes_without_a_delivery_is_removed_after_the_next_read_of_the_feed(
    world, copy, how, id_only
):
    world.sursa.id_only_data = id_only
    world.deliver(world.event())
    if how == "hidden":
        world.sursa.hide_from_role("reader", "card", "c1")
    kind = "card.deleted" if how.startswith("deleted") else "card.updated"
    world.event(kind, collection="finance" if how == "moved" else "support", listed=how != "deleted unlisted")
    world.reconcile()
    assert (copy, world.unfinished()) == ({"c1": None}, [])


def test_a_card_that_leaves_before_the_mirror_reads_it_waits_for_the_feed_and_rings_no_alarm(
    world, copy, capsys
):
    world.deliver(world.event(object_id="other"))
    event = world.event()
    world.event(collection="finance")
    world.deliver(event)
    assert (reason(world), "c1" in copy) == ("confirming", False)
    world.wait(timedelta(minutes=1), minutes=20)
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["UnfinishedAge"][0] <= 60
    run_schedules(world, 15)
    assert (copy["c1"], world.unfinished()) == (None, [])


def test_the_first_card_that_a_mirror_meets_may_be_gone_already(world, copy):
    world.deliver(world.event(), world.event("card.deleted"))
    assert (copy, world.unfinished()) == ({"c1": None}, [])


def test_a_card_that_is_hidden_while_sursas_api_is_down_for_hours_is_removed(world, copy):
    world.deliver(world.event())
    world.reconcile()
    world.sursa.fail(world.endpoint.id, Response(503), times=4)
    with pytest.raises(SursaUnavailable):
        world.reconcile()
    world.sursa.hide_from_role("reader", "card", "c1")
    world.event()
    world.reconcile(180)
    assert (copy, world.unfinished()) == ({"c1": None}, [])


def test_an_explanation_does_not_outlast_a_read_that_found_the_card(world, copy):
    world.deliver(world.event())
    world.sursa.hide_from_role("reader", "card", "c1")
    world.event()
    world.sursa.show_to_role("reader", "card", "c1")
    world.reconcile()
    store_key(world, "sales")
    world.time.advance(60)
    world.cli("sync", "mirror", "--yes")
    run_schedules(world)
    assert (copy, reason(world)) == ({"c1": 2}, "parked")


def test_a_removal_does_not_explain_an_absence_after_a_later_edit(world, copy):
    world.deliver(world.event())
    store_key(world, "sales")
    world.time.advance(60)
    world.deliver(world.event("card.archived"), world.event("card.published"))
    run_schedules(world)
    assert (copy.removals, reason(world)) == ([], "parked")


def test_a_late_edit_does_not_put_in_doubt_a_removal_that_an_earlier_call_covered(world, copy):
    world.deliver(world.event())
    first, late, removal = world.event(), world.event(gap=10), world.event("card.deleted", gap=10)
    world.time.advance(10)
    world.deliver(first, removal)
    world.time.advance(10)
    world.deliver(late)
    run_schedules(world)
    assert (copy, world.unfinished()) == ({"c1": None}, [])


def test_a_delivery_from_a_collection_that_the_endpoint_has_just_gained_removes_nothing(world, copy):
    world.deliver(world.event())
    world.reconcile()
    world.endpoint.collections.append("finance")
    store_key(world, "support", "sales", "finance")
    world.time.advance(60)
    world.deliver(world.event(collection="finance"))
    run_schedules(world)
    assert (copy.removals, copy, world.unfinished()) == ([], {"c1": 2}, [])


def test_nor_does_a_sync_that_finds_the_card_there_ahead_of_its_delivery(world, copy):
    world.deliver(world.event())
    world.reconcile()
    world.endpoint.collections.append("finance")
    store_key(world, "support", "sales", "finance")
    world.event(collection="finance", gap=60)
    world.cli("sync", "mirror", "--yes")
    world.process()
    run_schedules(world)
    assert (copy.removals, copy) == ([], {"c1": 2})


def narrow(world):
    """The mirror holds c1, which is in sales. The endpoint loses sales, and the reader key keeps it."""
    world.deliver(world.event(collection="sales"))
    world.reconcile()
    world.endpoint.collections.remove("sales")


@pytest.mark.parametrize("key_follows", [False, True])
def test_a_narrowing_that_is_undone_before_the_mirror_reads_removes_nothing(world, copy, key_follows):
    narrow(world)
    if key_follows:
        store_key(world, "support")
    world.time.advance(minutes=16)
    world.invoke("Reconciler", {})
    world.endpoint.collections.append("sales")
    world.process()
    world.wait(timedelta(minutes=1), minutes=10)
    store_key(world, "support", "sales")
    run_schedules(world)
    assert (copy.removals, copy, world.unfinished()) == ([], {"c1": 1}, [])


def test_a_removal_says_nothing_of_a_card_that_is_back_where_the_endpoint_has_just_been_widened(world, copy):
    world.deliver(world.event())
    world.endpoint.collections.remove("sales")
    world.reconcile()
    removal = world.event("card.deleted")
    world.endpoint.collections.append("sales")
    world.event(collection="sales")
    world.deliver(removal)
    run_schedules(world)
    assert (copy.removals, copy, world.unfinished()) == ([], {"c1": 3}, [])


@pytest.mark.parametrize(("collection", "removals"), [("sales", ["c1"]), ("support", [])])
def test_the_newest_waiting_event_can_place_a_card_in_a_collection_that_is_lost(
    world, copy, collection, removals
):
    world.deliver(world.event())
    world.cli("pause", "mirror", "--yes")
    world.deliver(world.event(gap=5), world.event(collection=collection))
    world.endpoint.collections.remove("sales")
    store_key(world, "support" if removals else "sales")
    world.time.advance(60)
    world.cli("resume", "mirror", "--yes")
    run_schedules(world)
    assert (copy.removals, reason(world)) == (removals, None if removals else "parked")


def with_a_key_that_lacks_hr(world, *collections, **scope):
    world.connect(collections=("support", "hr", *collections), **scope)
    copy = Copy(world)
    world.deliver(world.event())
    store_key(world, "support")
    world.time.advance(120)
    return copy


def drop_sales(world, **changes):
    world.time.advance(5)
    world.sursa.change_endpoint(world.endpoint, collections=["support", "hr"], **changes)
    world.reconcile(1)
    world.wait(timedelta(minutes=1), minutes=6)
    run_schedules(world, 90)


@pytest.mark.parametrize("moves", [["sales"], ["hr", "sales"]])
@pytest.mark.parametrize(("gap", "is_delivered"), [(5, False), (0, True)])
def test_a_card_that_left_a_collection_just_before_that_was_dropped_stays(world, moves, gap, is_delivered):
    copy = with_a_key_that_lacks_hr(world, "sales")
    events = [*(world.event(collection=each, gap=5) for each in moves), world.event(collection="hr", gap=gap)]
    world.deliver(*events if is_delivered else events[:-1])
    drop_sales(world)
    assert (copy.removals, reason(world)) == ([], "parked")


@pytest.mark.parametrize("id_only", [False, True])
@pytest.mark.parametrize(("gap", "ahead"), [(0.3, 0), (50, 0), (2, 3)])
def test_a_read_does_not_place_a_card_whose_next_event_may_have_moved_it(world, gap, ahead, id_only):
    world.sursa.id_only_data = id_only
    copy = with_a_key_that_lacks_hr(world, "sales")
    store_key(world, "support", "sales")
    event = world.event(
        collection="sales", gap=120, created_at=world.time.now() + timedelta(seconds=120 + ahead)
    )
    world.time.advance(0.2)
    world.deliver(event)
    world.deliver(world.event(collection="hr", gap=gap))
    drop_sales(world)
    assert (copy.removals, reason(world)) == ([], "parked")


@pytest.mark.parametrize("id_only", [False, True])
def test_nor_does_a_read_that_found_it_outside_in_the_second_of_a_move(world, id_only):
    world.sursa.id_only_data = id_only
    copy = with_a_key_that_lacks_hr(world)
    store_key(world, "support", "sales")
    world.sursa.change_endpoint(world.endpoint, collections=["support", "hr", "sales"])
    event = world.event(collection="sales", gap=120)
    world.time.advance(0.2)
    world.deliver(event)
    assert reason(world) == "confirming"
    world.deliver(world.event(collection="hr", gap=0.3))
    drop_sales(world)
    assert (copy.removals, reason(world)) == ([], "parked")


def test_a_read_that_found_a_card_outside_explains_nothing_once_a_later_one_has_found_it_in_scope(world):
    world.connect(collections=("support", "hr"))
    found, app = [], Consumer("mirror", late="deliver")
    app.on("card.updated")(lambda _, context: found.append((context.current() or {}).get("collection")))
    world.consumers["mirror"] = app
    store_key(world, "support", "hr", "finance")
    older, newer = world.event(gap=120), world.event(gap=5)
    for collection, event in (("finance", newer), ("hr", older)):
        world.sursa.change_quietly("card.updated", "card", "c1", {"collection": collection})
        world.time.advance(1)
        world.deliver(event)
    store_key(world, "support")
    run_schedules(world, 60)
    assert (found, reason(world)) == (["hr"], "parked")


def test_a_read_places_a_card_although_its_own_event_has_no_data_and_is_of_the_same_second(world, copy):
    world.sursa.id_only_data = True
    copy.refuses.add("Bad")
    event = world.event(collection="sales", title="Bad")
    world.time.advance(0.2)
    world.deliver(event)
    assert reason(world) == "parked"
    world.sursa.change_endpoint(world.endpoint, collections=["support"])
    store_key(world, "support")
    world.time.advance(60)
    run_schedules(world, 60)
    assert (copy.removals, reason(world)) == (["c1"], None)


def test_a_checkpoint_that_moves_during_a_read_does_not_vouch_for_the_events_read_before(world):
    copy = with_a_key_that_lacks_hr(world, "sales")
    world.deliver(world.event(collection="sales", gap=5))
    world.event(collection="hr", gap=5)
    world.time.advance(5)
    world.sursa.change_endpoint(world.endpoint, collections=["support", "hr"])
    world.reconcile(1)
    world.time.advance(minutes=20)
    # The object's own row is read alone only for the evidence, just after its events.
    world.after(
        lambda call: call.operation == "GetItem" and call.sort_key == "lanes",
        lambda: world.invoke("Reconciler", {}),
    )
    world.wait(minutes=1)
    assert world.unused_faults == []
    run_schedules(world, 90)
    assert (copy.removals, reason(world)) == ([], "parked")


@pytest.mark.parametrize("why", ["outside the masks", "disabled"])
def test_a_card_stays_whose_move_out_of_a_dropped_collection_was_not_sent(world, why):
    copy = with_a_key_that_lacks_hr(world, "sales", events=("card.updated",))
    world.deliver(world.event(collection="sales", gap=5))
    world.time.advance(5)
    if why == "disabled":
        world.sursa.change_endpoint(world.endpoint, status="disabled")
    world.event("card.updated" if why == "disabled" else "card.published", collection="hr", gap=5)
    drop_sales(world, status="active")
    assert (copy.removals, reason(world)) == ([], "parked")


def test_a_card_stays_that_left_a_collection_which_the_endpoint_had_only_since_the_checkpoint(world):
    copy = with_a_key_that_lacks_hr(world)
    run_schedules(world, 30)
    world.reconcile(0)
    world.time.advance(30)
    world.sursa.change_endpoint(world.endpoint, collections=["support", "hr", "sales"])
    world.reconcile(0.5)
    world.deliver(world.event(collection="sales", gap=60))
    world.event(collection="hr", gap=5)
    drop_sales(world)
    assert (copy.removals, reason(world)) == ([], "parked")


def test_dropping_a_collection_removes_a_card_that_has_been_parked_for_over_a_day(world, copy):
    world.deliver(world.event(collection="sales"))
    store_key(world, "support")
    world.deliver(world.event(collection="sales", gap=120))
    run_schedules(world)
    assert reason(world) == "parked"
    for _ in range(15):
        world.reconcile(100)
    world.sursa.change_endpoint(world.endpoint, collections=["support"])
    run_schedules(world, 60)
    assert (copy, world.unfinished()) == ({"c1": None}, [])


def test_without_a_feed_a_waiting_event_from_outside_may_be_a_widening(world):
    world.connect(collections=("support",))
    without_a_feed(world)
    copy = Copy(world)
    world.deliver(world.event())
    world.endpoint.collections.append("sales")
    world.deliver(world.event(gap=60), world.event(collection="sales"))
    run_schedules(world)
    assert (copy.removals, reason(world)) == ([], "parked")


def test_a_move_that_is_undone_in_the_same_second_explains_no_404(world, copy):
    world.deliver(world.event())
    world.cli("pause", "mirror", "--yes")
    world.deliver(world.event(gap=5), world.event(collection="sales"), world.event(gap=0))
    world.endpoint.collections.remove("sales")
    store_key(world, "sales")
    world.time.advance(60)
    world.cli("resume", "mirror", "--yes")
    run_schedules(world)
    assert (copy.removals, reason(world)) == ([], "parked")


def test_a_card_that_was_outside_at_a_look_may_go_and_returns_with_the_scope(world, copy):
    narrow(world)
    run_schedules(world, 15)
    world.time.advance(minutes=16)
    world.invoke("Reconciler", {})
    world.endpoint.collections.append("sales")
    world.event(collection="sales")
    world.wait(timedelta(minutes=1), minutes=10)
    run_schedules(world)
    assert (copy, world.unfinished()) == ({"c1": 2}, [])


def test_a_card_outside_the_scope_waits_and_is_not_parked_while_the_endpoint_cannot_be_read(world, copy):
    narrow(world)
    run_schedules(world, 15)
    world.time.advance(minutes=30)
    world.sursa.fail(world.endpoint.id, Response(503), times=4)
    with pytest.raises(SursaUnavailable):
        world.reconcile()
    world.wait(minutes=5)
    assert (copy.removals, reason(world)) == ([], "confirming")
    run_schedules(world, 15)
    assert (copy, world.unfinished()) == ({"c1": None}, [])


def test_a_card_that_is_confirmed_outside_makes_no_later_read_wait(world, copy):
    narrow(world)
    run_schedules(world, 30)
    world.cli("sync", "mirror", "--yes")
    world.wait(minutes=1)
    assert (copy, world.unfinished()) == ({"c1": None}, [])


def test_a_delivery_that_shows_the_card_leaving_removes_it_once_the_scope_is_confirmed(world, copy):
    world.deliver(world.event())
    world.deliver(world.event(collection="finance"))
    run_schedules(world, 30)
    assert (copy, world.unfinished()) == ({"c1": None}, [])


@pytest.mark.parametrize("key_follows", [False, True])
def test_narrowing_the_endpoint_removes_what_falls_outside(world, copy, key_follows):
    world.deliver(world.event(), world.event(object_id="c2", collection="sales"))
    world.reconcile()
    world.endpoint.collections.remove("sales")
    if key_follows:
        store_key(world, "support")
    world.time.advance(60)
    run_schedules(world, 45 if key_follows else 30)  # a 404 waits until the feed is read past the change
    assert (copy, world.unfinished()) == ({"c1": 1, "c2": None}, [])


def test_a_removal_explains_no_404_after_a_later_edit_that_was_still_on_its_way(world, copy):
    world.deliver(world.event())
    removal, edit = world.event("card.deleted"), world.event("card.created")
    store_key(world, "sales")
    world.time.advance(60)
    world.deliver(removal)
    world.deliver(edit)
    run_schedules(world)
    assert (copy.removals, reason(world)) == (["c1"], "parked")


def test_an_old_event_does_not_hide_where_the_last_read_found_the_card(world, copy):
    first, old = world.event(), world.event()
    world.sursa.change_quietly("card.updated", "card", "c1", {"collection": "sales"})
    world.time.advance(1)
    world.deliver(first)
    world.endpoint.collections.remove("sales")
    store_key(world, "support")
    world.time.advance(60)
    world.deliver(old)
    run_schedules(world)
    assert (copy, world.unfinished()) == ({"c1": None}, [])


def test_a_read_that_found_a_card_outside_explains_the_404_of_the_next_key(world, copy):
    world.sursa.id_only_data = True
    world.deliver(world.event(object_id="other"))
    event = world.event(collection="sales")
    world.endpoint.collections.remove("sales")
    world.reconcile()
    world.deliver(event)
    assert reason(world) == "confirming"
    store_key(world, "support")
    run_schedules(world)
    assert (copy.get("c1", "never told"), world.unfinished()) == (None, [])


def test_a_tag_that_a_card_once_lacked_explains_no_404(world, copy):
    world.deliver(world.event(tags=[]))
    world.sursa.change_quietly("card.updated", "card", "c1", {"collection": "support", "tags": ["faq"]})
    world.sursa.change_endpoint(world.endpoint, tags=["faq"])
    store_key(world, "sales")
    run_schedules(world, 60)
    assert (copy.removals, reason(world)) == ([], "parked")


def test_a_new_data_profile_removes_what_it_hides(world, copy):
    world.deliver(world.event(), world.event(object_id="c2"))
    world.reconcile()
    world.sursa.hide("public", "card", "c2")
    world.endpoint.data_profile = "public"
    store_key(world, "support", "sales", data_profile="public")
    world.time.advance(60)
    run_schedules(world, 30)
    assert (copy, world.unfinished()) == ({"c1": 1, "c2": None}, [])


def test_a_reader_key_from_before_a_data_profile_shows_a_mirror_nothing_hidden(world, copy):
    world.deliver(world.event(), world.event(object_id="c2"))
    world.reconcile()
    world.sursa.hide("public", "card", "c2")
    world.endpoint.data_profile = "public"
    world.event(object_id="c2")
    run_schedules(world)
    assert (copy, reason(world, "c2")) == ({"c1": 1, "c2": 1}, "parked")
    store_key(world, "support", "sales", data_profile="public")
    world.time.advance(60)
    run_schedules(world, 15)
    assert (copy, world.unfinished()) == ({"c1": 1, "c2": None}, [])


def test_without_a_feed_a_delivery_from_outside_the_stored_scope_is_a_doubt(world, copy):
    without_a_feed(world)
    world.deliver(world.event())
    world.endpoint.collections.append("finance")
    world.deliver(world.event(collection="finance"))
    run_schedules(world)
    assert (copy.removals, reason(world)) == ([], "parked")


def test_without_a_feed_a_mirror_rechecks_daily_and_parks_on_a_doubt(world, copy):
    without_a_feed(world)
    world.deliver(world.event(), world.event(object_id="c2"))
    run_schedules(world, 15)
    world.event()
    world.event(object_id="c2", collection="finance")
    world.time.advance(days=1)
    run_schedules(world)
    assert (copy, reason(world, "c2")) == ({"c1": 2, "c2": 1}, "parked")


@pytest.mark.parametrize("bulk", [False, True])
def test_an_operator_can_accept_an_absence(world, copy, bulk):
    world.deliver(world.event(object_id="other"))
    event = world.event()
    del world.sursa.objects["card", "c1"]
    world.deliver(event)
    run_schedules(world)
    which = ["--all", "--accept-gone"] if bulk else [event["id"]]
    assert "gone" in world.cli("retry", *which, "--consumer", "mirror", "--yes")
    world.process()
    assert (copy["c1"], world.unfinished()) == (None, [])


def test_an_accepted_absence_is_checked_with_a_key_that_was_only_just_stored(world, copy):
    world.deliver(world.event())
    store_key(world, "sales")
    world.time.advance(60)
    world.deliver(event := world.event())
    run_schedules(world)
    world.deliver(world.event(object_id="c2", collection="sales"))  # the old key is cached now
    store_key(world, "support", "sales")
    world.cli("retry", event["id"], "--consumer", "mirror", "--yes")
    world.process()
    assert (copy.removals, copy["c1"]) == ([], 2)


def test_a_card_that_is_deleted_and_erased_while_its_mirror_is_behind_is_removed(world, copy):
    world.deliver(world.event())
    world.cli("pause", "mirror", "--yes")
    world.deliver(world.event("card.deleted"))
    world.cli("erase", "--object", "card:c1", "--yes")
    world.cli("resume", "mirror", "--yes")
    world.wait(minutes=2)
    assert (copy, world.unfinished()) == ({"c1": None}, [])


@pytest.mark.parametrize(("then", "version"), [("edit", 3), ("delete", None), ("sync", 3)])
def test_a_parked_mirror_tries_again_when_its_card_changes(world, copy, then, version):
    copy.refuses.add("Bad")
    world.deliver(world.event())
    world.deliver(world.event(title="Bad"))
    assert reason(world) == "parked"
    event = world.event("card.deleted" if then == "delete" else "card.updated", title="Good")
    world.cli("sync", "mirror", "--yes") if then == "sync" else world.post(event)
    world.process()
    world.wait(minutes=1)
    assert (copy, world.unfinished()) == ({"c1": version}, [])


def test_a_parked_mirror_tries_again_even_if_its_error_was_erased(world, copy):
    copy.refuses.add("Bad")
    world.deliver(bad := world.event(title="Bad"))
    world.cli("erase", bad["id"], "--yes")
    world.wait(minutes=1)
    assert reason(world) == "parked"
    world.deliver(world.event(title="Good"))
    world.wait(minutes=1)
    assert (copy, world.unfinished()) == ({"c1": 2}, [])


def test_a_mirror_that_was_removed_is_asked_for_nothing(world, copy):
    world.deliver(world.event())
    del world.consumers["mirror"]
    world.deliver(world.event(object_id="c2"))
    world.event(collection="finance")
    run_schedules(world)
    assert world.unfinished() == []


def test_a_place_that_a_card_left_before_a_narrowing_explains_no_404(world, copy):
    world.deliver(world.event())
    world.reconcile()
    world.sursa.change_endpoint(world.endpoint, status="disabled")
    world.event(collection="sales")
    world.sursa.change_quietly("card.updated", "card", "c1", {"collection": "support"})
    world.time.advance(60)
    world.sursa.change_endpoint(world.endpoint, status="active", collections=["support"])
    store_key(world, "finance")
    world.time.advance(60)
    run_schedules(world, 60)
    assert copy.removals == []
