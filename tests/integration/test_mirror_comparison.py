"""A mirror is compared with Sursa, so that a change which no event tells of is still found."""

import json
from datetime import timedelta

import pytest

from sursa_inbox import Mirror
from sursa_inbox.errors import ConsumerError
from sursa_inbox.mirroring import comparer
from sursa_inbox.testing import make_event, run
from sursa_inbox_tools.simulator import Response
from tests.support.crashes import at_every_call
from tests.support.mirrors import Copy, reason, run_schedules, shown, store_key, without_a_feed
from tests.support.world import aws_error

pytestmark = pytest.mark.in_memory
BOTH = ("support", "sales")
LISTS = pytest.mark.parametrize("listed_fields", [None, frozenset({"version"})], ids=["whole", "short"])


def connected(world, key=(*BOTH, "finance", "hr"), **options):
    """The key sees more collections than the endpoint, so that it need not follow a widening."""
    world.connect(events=("card.updated", "card.deleted"), collections=BOTH)
    store_key(world, *key)
    return Copy(world, **options)


@pytest.fixture
def copy(world):
    return connected(world)


def quietly(world, name, kind="card.updated", **fields):
    world.sursa.change_quietly(kind, "card", name, {"collection": "support", "tags": []} | fields)


def sync(world, *options, **settings):
    output = world.cli("sync", "mirror", "--yes", "--detach", "--rate", "50", *options, **settings)
    world.run_for(120)
    return output


def scope(world, *collections):
    world.sursa.change_endpoint(world.endpoint, collections=list(collections))


def run_stack(world, minutes):
    for _ in range(minutes // 15):
        world.invoke("Reconciler", {})
        world.run_for(900)


def next_day(world):
    world.time.advance(days=1)
    run_stack(world, 45)


def reads(world):
    return [
        target.rpartition("/")[2] for _, target in world.sursa.requests if target.startswith("/v1/cards/")
    ]


def with_cards(world, number, collection):
    for index in range(number):
        quietly(world, f"{collection}{index}", collection=collection)
    return {f"{collection}{index}" for index in range(number)}


# Changes of scope


def test_a_second_narrowing_while_the_first_is_being_read_is_not_lost(world, copy):
    scope(world, *BOTH, "hr")
    world.reconcile(0)
    kept, _, _ = (with_cards(world, 150, collection) for collection in (*BOTH, "hr"))
    sync(world)
    scope(world, *BOTH)
    world.invoke("Reconciler", {})
    world.run_for(30)
    assert world.inbox.jobs.running()
    scope(world, "support")
    run_stack(world, 45)
    assert (copy.held, world.unfinished()) == (kept, [])


@LISTS
@pytest.mark.parametrize("key_follows", [False, True])
def test_cards_that_a_mistaken_narrowing_removed_return_without_a_sync(
    world, copy, key_follows, listed_fields
):
    world.sursa.listed_fields = listed_fields
    world.deliver(world.event(), *(world.event(object_id=f"s{n}", collection="sales") for n in range(5)))
    scope(world, "support")
    if key_follows:
        store_key(world, "support")
    run_stack(world, 45 if key_follows else 30)
    assert copy.held == {"c1"}
    scope(world, *BOTH)
    store_key(world, *BOTH)
    run_stack(world, 15)
    assert (len(copy.held), world.unfinished()) == (6, [])


def test_a_narrowing_that_only_an_operators_run_saw_is_made_good_too(world, copy):
    world.deliver(world.event(collection="sales"))
    run_stack(world, 15)
    scope(world, "support")
    world.cli("reconcile")
    sync(world)
    world.cli("reconcile")
    world.run_for(400)
    assert copy.held == set()
    scope(world, *BOTH)
    run_stack(world, 15)
    assert copy.held == {"c1"}


@LISTS
def test_after_one_sync_a_widening_brings_its_cards_by_the_next_run(world, copy, listed_fields):
    world.sursa.listed_fields = listed_fields
    cards = with_cards(world, 3, "finance")
    sync(world)
    run_stack(world, 45)
    assert copy.held == set()
    scope(world, *BOTH, "finance")
    run_stack(world, 15)
    assert copy.held == cards


def test_after_one_sync_a_card_that_moves_in_by_an_event_outside_the_masks_comes_within_a_day(world, copy):
    quietly(world, "c1", collection="finance")
    sync(world)
    run_stack(world, 15)
    world.event("card.moved")
    next_day(world)
    assert copy == {"c1": 2}
    assert shown(world)["corrected"] == {"added": 1, "updated": 0, "removed": 0}


# Consent


def test_without_a_sync_nothing_is_added_and_status_says_what_may_be_lacking(world, copy):
    world.deliver(world.event())
    with_cards(world, 3, "sales")
    next_day(world)
    assert "Left out: 3 cards" in sync(world, "--changed")
    assert copy.held == {"c1"}
    assert "may lack 3 cards" in world.cli("status")
    sync(world)
    assert (len(copy.held), shown(world)["may_lack"]) == (4, None)


@pytest.mark.parametrize("change", ["key", "key and back", "role", "data profile", "cancel"])
def test_consent_ends_with_a_change_of_what_it_was_given_for(world, copy, change):
    with_cards(world, 3, "support")
    output = world.cli(
        "sync", "mirror", "--yes", "--detach", "--rate", "0.01" if change == "cancel" else "50"
    )
    world.run_for(120)
    key = world.inbox.reader_key.read()
    if change == "cancel":
        world.cli("cancel", output.split("cancel ")[1].split()[0], "--yes")
    elif change.startswith("key"):
        store_key(world, *BOTH)
    else:
        world.sursa.change_endpoint(
            world.endpoint, **{"role": "admin"} if change == "role" else {"data_profile": "p"}
        )
    run_stack(world, 15)
    if change == "key and back":
        world.inbox.reader_key.write(key)
    quietly(world, "new")
    next_day(world)
    assert "new" not in copy
    assert "sursa-inbox sync mirror" in shown(world)["may_lack"]


def test_a_card_that_was_hidden_does_not_return_with_a_key_that_sees_more(world, copy):
    world.deliver(world.event(), world.event(object_id="c2"))
    world.sursa.hide_from_role("reader", "card", "c2")
    world.event(object_id="c2")
    run_stack(world, 45)
    world.inbox.reader_key.write(world.sursa.issue_key("editor"))
    next_day(world)
    world.event(object_id="c2")
    run_stack(world, 45)
    assert copy == {"c1": 1, "c2": None}


def test_a_mirror_that_was_removed_leaves_no_consent_to_the_next_of_its_name(world, copy):
    sync(world)
    del world.consumers["mirror"]
    world.cli("status")
    world.time.advance(600)
    Copy(world)
    assert "sursa-inbox sync mirror" in shown(world)["may_lack"]


# What a comparison reads


@LISTS
@pytest.mark.parametrize("batch", [False, True])
def test_only_what_differs_is_read_and_handed_over(world, listed_fields, batch):
    copy, world.sursa.listed_fields = connected(world, batch=batch), listed_fields
    with_cards(world, 5, "support")
    sync(world)
    run_stack(world, 15)
    quietly(world, "support1")
    quietly(world, "support2", collection="finance")
    quietly(world, "new")
    world.sursa.requests.clear()
    copy.calls.clear()
    next_day(world)
    assert set(reads(world)) == {"support1", "support2", "new"}
    assert sorted(name for name, _ in copy.calls) == ["new", "support1", "support2"]
    assert (copy["support1"], copy["support2"]) == (2, None)
    assert "3 read again; 1 added, 1 updated, 1 removed" in world.cli("status")
    world.sursa.requests.clear()
    next_day(world)
    assert (reads(world), len(copy.calls), world.unfinished()) == ([], 3, [])


def test_a_short_item_costs_one_read_after_an_event_and_no_call(world, copy):
    world.sursa.listed_fields = frozenset({"version"})
    world.deliver(world.event())
    for _ in range(3):
        next_day(world)
    assert (reads(world), len(copy.calls)) == (["c1", "c1"], 1)


@LISTS
def test_an_item_outside_the_scope_or_on_a_parked_lane_is_not_read_again_until_it_changes(
    world, copy, listed_fields
):
    world.sursa.listed_fields = listed_fields
    copy.refuses.add("Bad")
    quietly(world, "bad", title="Bad")
    sync(world)
    quietly(world, "outside", collection="finance")
    next_day(world)
    world.sursa.requests.clear()
    next_day(world)
    assert (reads(world), reason(world, "bad"), "outside" in copy) == ([], "parked", False)
    assert "1 still waiting or parked" in world.cli("status")
    quietly(world, "bad", title="Good")
    quietly(world, "outside")
    next_day(world)
    assert (copy, world.unfinished()) == ({"bad": 2, "outside": 2}, [])


def test_a_call_that_failed_and_was_skipped_is_made_good(world, copy):
    world.deliver(world.event())
    copy.refuses.add("Card c1")
    world.deliver(event := world.event())
    world.cli("skip", event["id"], "--consumer", "mirror", "--yes")
    world.process()
    copy.refuses.clear()
    next_day(world)
    assert copy == {"c1": 2}


def test_a_type_that_cannot_be_listed_is_read_object_by_object(world, copy):
    world.deliver(world.event(), world.event(object_id="c2"))
    world.sursa.unlistable_types.add("card")
    quietly(world, "c2")
    next_day(world)
    assert [(name, card["version"]) for name, card in copy.calls[2:]] == [("c2", 2)]
    assert "read one by one" in world.cli("status")


def test_status_names_an_outdated_key_even_after_a_sync_with_it(world, copy):
    world.sursa.change_endpoint(world.endpoint, data_profile="public")
    run_stack(world, 15)
    sync(world)
    assert "Store a new one" in shown(world)["problem"]


def test_a_key_is_outdated_by_a_narrowing_that_follows_a_connect_that_was_cut_short(world, copy):
    world.sursa.change_endpoint(world.endpoint, role="admin")
    run_stack(world, 15)
    flags = [f"--events={mask}" for mask in world.endpoint.events] + [f"--collection={name}" for name in BOTH]
    key = world.sursa.issue_key("admin", (), BOTH)
    world.after(lambda call: call.operation == "PutSecretValue", aws_error())
    world.cli("connect", *flags, "--admin", "--yes", env={"SURSA_READER_KEY": key}, code=None)
    assert (world.inbox.reader_key.read(), world.unused_faults) == (key, [])
    world.sursa.change_endpoint(world.endpoint, role="reader")
    run_stack(world, 15)
    assert "Store a new one" in shown(world)["problem"]


def test_it_needs_no_admin_key(world, copy):
    without_a_feed(world)
    world.deliver(world.event())
    quietly(world, "c1")
    next_day(world)
    assert copy == {"c1": 2}


# Lists that cannot be trusted


def page(*items, cursor=None):
    return Response(200, body=json.dumps({"data": list(items), "next_cursor": cursor}).encode())


@pytest.mark.parametrize(
    ("answer", "after", "words"),
    [
        (Response(500), 0, "answered 500"),
        (Response(500), 1, "answered 500"),
        (Response(401), 0, "wrong or revoked"),
        (Response(404), 1, "answered 404"),
        (Response(200, body=b'{"data": []}'), 1, "next_cursor"),
        (page({"title": "no id"}), 0, "`id`"),
        (page(), 0, "lists no card at all"),
        (page(), 1, "cut short"),
    ],
)
def test_a_list_that_fails_is_cut_short_or_is_empty_deletes_nothing_and_status_says_why(
    world, copy, answer, after, words
):
    cards, world.sursa.page_size = with_cards(world, 5, "support"), 2
    sync(world)
    world.sursa.fail("/v1/cards?", answer, after=after, times=4 if answer.status == 500 else 1)
    run_stack(world, 15)
    assert words in world.cli("status")
    assert (copy.held, len(copy.calls), world.unfinished()) == (cards, 5, [])
    next_day(world)
    assert (shown(world)["problem"], shown(world)["note"], shown(world)["listed"]) == (None, None, 5)


def test_a_comparison_that_fails_for_a_day_rings_and_fails_the_audit(world, copy, capsys):
    world.deliver(world.event())
    store_key(world, "hr")
    run_stack(world, 15)
    assert "lists no card at all" in world.cli("audit")
    assert "lists no card at all" in world.cli("sync", "mirror", "--changed", code=1)
    next_day(world)
    assert '"AuditTrouble":[1.0]' in capsys.readouterr().out
    world.cli("audit", code=1)
    store_key(world, *BOTH)
    run_stack(world, 15)
    assert "mirror was compared with Sursa" in world.cli("audit")


def test_an_empty_list_does_not_keep_what_a_narrowing_explains(world, copy):
    world.deliver(world.event(collection="sales"))
    scope(world, "support")
    store_key(world, "support")
    run_stack(world, 45)
    assert (copy, shown(world)["problem"]) == ({"c1": None}, None)


def test_a_narrowing_of_long_ago_does_not_explain_what_a_bad_key_lacks(world, copy):
    cards = with_cards(world, 3, "support")
    sync(world)
    world.sursa.change_endpoint(world.endpoint, data_profile="public")
    store_key(world, *BOTH, data_profile="public")
    next_day(world)
    store_key(world, "hr", data_profile="public")
    next_day(world)
    assert (copy.held, len(copy.calls)) == (cards, 3)


def test_a_comparisons_read_does_not_use_a_key_that_was_just_replaced(world, copy):
    store_key(world, "support")
    world.deliver(world.event())
    sync(world)
    quietly(world, "c2", collection="sales")
    world.deliver(world.event())  # the old key is cached now
    store_key(world, *BOTH)
    world.cli("sync", "mirror", "--yes", "--detach", "--rate", "50")
    world.wait(seconds=1)
    assert (copy.held, world.unfinished()) == ({"c1", "c2"}, [])


@pytest.mark.parametrize("finished", [False, True])
def test_erasing_a_text_reaches_the_error_of_a_sync(world, copy, finished):
    failing = world.consumers["mirror"] = Mirror("mirror", "card")
    failing.sync(lambda name, card: int(card["title"]))
    quietly(world, "c1", title="Merger plans")
    sync(world)
    if finished:
        quietly(world, "c1", title="1")
        world.run_for(600)
    world.cli("erase", "--text", "merger plans", "--yes", code=None)
    assert "Merger" not in repr(world.items())


def test_it_goes_on_in_the_next_run_and_starts_anew_if_the_scope_has_changed(world, copy, monkeypatch):
    monkeypatch.setattr(comparer, "ITEMS_IN_A_STEP", 2)
    monkeypatch.setattr(comparer, "LANES_IN_A_STEP", 2)
    kept, _, world.sursa.page_size = with_cards(world, 4, "support"), with_cards(world, 4, "sales"), 2
    sync(world)
    world.sursa.requests.clear()
    world.sursa.fail("/v1/cards?", Response(429, {"Retry-After": "60"}), after=2)
    run_stack(world, 30)
    assert (sum("/v1/cards?" in target for _, target in world.sursa.requests), reads(world)) == (5, [])
    world.time.advance(days=1)
    world.sursa.fail("/v1/cards?", Response(429, {"Retry-After": "60"}), after=2)
    run_stack(world, 15)
    scope(world, "support")
    run_stack(world, 45)
    assert copy.held == kept


@at_every_call("Reconciler", when=("after",))
def test_a_change_is_not_lost_wherever_the_reconciler_dies(world, crash):
    copy = connected(world)
    world.deliver(world.event(), world.event(object_id="c2", collection="sales"))
    quietly(world, "c1")
    scope(world, "support")
    crash.arm()
    world.invoke("Reconciler", {})
    world._faults.clear()
    run_schedules(world, 60)
    assert (copy, world.unfinished()) == ({"c1": 2, "c2": None}, [])


def test_sync_changed_compares_now(world, copy):
    with_cards(world, 3, "support")
    sync(world)
    assert "nothing for mirror to read again" in sync(world, "--changed")
    quietly(world, "support0")
    plan = world.cli("sync", "mirror", "--changed", "--dry-run")
    assert "Sursa lists 3 cards. Read 1 card again (1 that may differ)" in plan
    assert copy["support0"] == 1
    sync(world, "--changed")
    assert (copy["support0"], len(copy.calls), shown(world)["corrected"]["updated"]) == (2, 4, 1)
    world.sursa.fail("/v1/cards?", Response(401))
    assert "nothing was changed" in sync(world, "--changed", code=1)


# Waits that end


@pytest.mark.parametrize(
    ("id_only", "minutes"), [(False, 20), (True, 35)]
)  # only the feed's data shows it sooner
@pytest.mark.parametrize("masks", [("*",), ("card.updated",)])
def test_a_card_that_loses_its_tag_goes_however_often_it_is_viewed(world, masks, id_only, minutes):
    world.connect(events=masks, tags=("faq",))
    copy, world.sursa.id_only_data = Copy(world), id_only
    world.deliver(world.event(tags=["faq"]))
    run_schedules(world, 15)
    world.event(tags=[])
    for _ in range(minutes):
        world.wait(minutes=1)
        if world.time.now().minute % 15 == 14:
            world.event("card.viewed", tags=[], gap=0)
            world.reconcile(0)
    assert copy == {"c1": None}


def test_an_object_that_the_key_cannot_see_is_parked_however_many_events_it_gets(world, copy, capsys):
    world.deliver(world.event(object_id="other", collection="sales"))
    store_key(world, "sales")
    for _ in range(4):
        world.time.advance(60)
        world.reconcile(0)
        world.deliver(world.event())
        world.wait(timedelta(minutes=1), minutes=14)
    assert (reason(world), copy.removals) == ("parked", [])
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["ParkedLanes"] == [1]


@pytest.mark.parametrize("late", ["skip", "deliver"])
def test_a_consumer_that_takes_a_mirrors_name_never_gets_a_sync_request(world, copy, late):
    world.deliver(event := world.event())
    sync(world)
    world.cli("pause", "mirror", "--yes")
    sync(world)
    heir = world.consumer("mirror", "*", late=late)
    world.cli("resume", "mirror", "--yes")
    world.run_for(120)
    world.cli("replay", "--consumer", "mirror", "--object", "card:c1", "--yes", "--detach")
    world.run_for(120)
    assert (heir.tried, world.unfinished()) == ([event["id"]], [])


# fields


@pytest.mark.parametrize("batch", [False, True])
def test_with_fields_it_gets_only_those_and_only_when_they_change(world, batch):
    copy = connected(world, batch=batch, fields=["title"])
    for title in ("A", "A", "B", "B"):
        world.deliver(event := world.event(title=title))
    quietly(world, "c1")
    next_day(world)
    assert copy.calls == [("c1", {"id": "c1", "title": title}) for title in "AB"]
    sync(world)
    world.cli("replay", event["id"], "--consumer", "mirror", "--yes")
    world.process()
    assert (len(copy.calls), world.unfinished()) == (4, [])


def test_scope_is_judged_before_fields(world):
    copy = connected(world, fields=["title"])
    world.sursa.listed_fields = frozenset({"title", "version"})
    world.deliver(world.event())
    next_day(world)
    quietly(world, "c1", collection="finance")
    next_day(world)
    assert copy == {"c1": None}


def test_a_failed_call_is_made_again_even_if_the_fields_change_back(world):
    copy = connected(world, fields=["title"])
    copy.refuses.add("Bad")
    for title in ("Good", "Bad", "Good"):
        world.deliver(world.event(title=title))
    assert [card["title"] for _, card in copy.calls] == ["Good", "Bad", "Good"]


def test_a_read_that_fails_causes_no_call_and_reaches_on_failure(world):
    copy, heard = connected(world, fields=["title"]), []
    world.consumers["mirror"].on_failure(lambda error, event, context: heard.append(str(error)))
    world.deliver(world.event())
    world.sursa.fail("/v1/cards/", Response(500))
    world.deliver(world.event())
    world.wait(minutes=1)
    assert (len(copy.calls), len(heard), world.unfinished()) == (1, 1, [])


def test_a_deploy_that_adds_a_field_brings_it_by_the_next_run(world):
    connected(world, fields=["title"])
    world.deliver(world.event())
    run_stack(world, 15)
    copy = Copy(world, fields=["title", "status"])
    world.cli("status")
    run_stack(world, 15)
    assert copy.calls == [("c1", {"id": "c1", "title": "Card c1", "status": "published"})]


@pytest.mark.parametrize("fields", ["title", [], [""], [1], ["author.name"], ["title, content"], 5])
def test_fields_that_cannot_work_fail_at_import(fields):
    with pytest.raises(ConsumerError, match="fields is"):
        Mirror("m", "card", fields=fields)


def test_a_test_run_gives_the_same_fields():
    mirror, calls = Mirror("m", "card", fields={" title"}), []
    mirror.sync(lambda name, card: calls.append(card))
    ran = run(
        mirror, [make_event("card.updated") for _ in range(2)], objects={"c1": {"title": "A", "views": 2}}
    )
    assert (calls, [each.outcome for each in ran]) == ([{"id": "c1", "title": "A"}], ["done", "done"])


def test_a_full_sync_does_not_park_on_a_card_that_went_before_the_mirror_first_read_it(world, copy):
    sync(world)
    quietly(world, "c1")
    world.time.advance(days=1)
    world.invoke("Reconciler", {})
    quietly(world, "c1", "card.deleted")
    run_stack(world, 15)
    assert reads(world) == ["c1"]
    sync(world)
    run_stack(world, 45)
    assert (reads(world), copy.held, world.unfinished()) == (["c1", "c1"], set(), [])


def test_a_widening_that_could_not_be_stored_does_not_pass_for_a_narrowing(world, copy):
    world.deliver(world.event())
    run_stack(world, 15)
    changes = world.inbox.mirrors.view.read().changes
    world.sursa.change_endpoint(world.endpoint, role="admin")
    world.before(lambda call: call.writes("connection"), aws_error())
    run_stack(world, 30)
    view = world.inbox.mirrors.view.read()
    assert (world.unused_faults, view.changes, view.narrowed_at) == ([], changes + 1, None)


@pytest.mark.parametrize("widened_again", [False, True])
def test_a_narrowing_that_the_key_has_not_followed_explains_no_404(world, copy, widened_again):
    run_stack(world, 15)
    world.sursa.change_endpoint(world.endpoint, role="admin")
    world.sursa.hide_from_role("reader", "card", "c1")
    world.sursa.change_endpoint(world.endpoint, data_profile="public")
    world.deliver(world.event())
    world.invoke("Reconciler", {})
    if widened_again:
        world.sursa.change_endpoint(world.endpoint, data_profile=None)
        world.invoke("Reconciler", {})
    run_stack(world, 45)
    assert world.lane("mirror").is_parked


def test_a_card_that_a_narrowing_removed_returns_though_cards_cannot_be_listed(world, copy):
    world.sursa.unlistable_types = {"card"}
    world.deliver(world.event(collection="sales"))
    scope(world, "support")
    run_stack(world, 45)
    assert copy.held == set()
    scope(world, *BOTH)
    run_stack(world, 15)
    assert copy.held == {"c1"}


def test_an_erased_request_to_look_again_still_calls_only_for_a_change(world, copy):
    world.deliver(world.event())
    world.cli("pause", "mirror", "--yes")
    world.sursa.emit("card.viewed", "c1", listed=False, version=1)
    world.reconcile()
    assert [row.type for row in world.rows() if row.is_unfinished] == ["card.sync"]
    world.cli("erase", "--object", "card:c1", "--yes")
    world.cli("resume", "mirror", "--yes")
    world.run_for(70)
    assert (len(copy.calls), world.unfinished()) == (1, [])
