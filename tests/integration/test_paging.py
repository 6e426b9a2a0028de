"""Pages of events, an object's events, and filters from text."""

import pytest

from sursa_inbox.errors import InboxError
from sursa_inbox_tools import parse
from sursa_inbox_tools.operations import look, paging
from sursa_inbox_tools.operations.selection import Selection
from sursa_inbox_tools.stack_lookup import Stack
from tests.support.world import ids

pytestmark = pytest.mark.in_memory


@pytest.fixture
def stack(world):
    found = Stack(world.resources.stack, world.template.outputs(), world.clients)
    found.invoke = world.invoke
    return found


def pages(stack, selection, size):
    found = [look.page(stack, selection, size=size)]
    while found[-1].next:
        found.append(look.page(stack, selection, found[-1].next, size))
    return [[event["id"] for event in page.events] for page in found]


@pytest.mark.parametrize(
    "selection", [Selection(), Selection(subject=("card", "c1")), Selection(state="wait")]
)
@pytest.mark.parametrize("gap", [0, 1])
def test_pages_hold_each_event_once_even_if_they_came_at_one_moment(world, stack, selection, gap):
    world.consumer()
    world.cli("pause", "app", "--yes")
    events = []
    for _ in range(6):
        events.append(world.event(gap=gap))
        world.deliver(events[-1])
    found = pages(stack, selection, 2)
    assert [len(page) for page in found] == [2, 2, 2]
    assert sorted(each for page in found for each in page) == sorted(ids(*events))


def test_a_rare_filter_gives_short_pages_that_lead_to_its_match(world, stack, monkeypatch):
    monkeypatch.setattr(paging, "MOST_LISTED", 2)
    world.consumer()
    world.deliver(rare := world.event("card.archived"))
    for _ in range(4):
        world.deliver(world.event())
    assert pages(stack, Selection(masks=("card.archived",)), 50) == [[], [], ids(rare)]


def test_a_damaged_cursor_is_refused(stack):
    with pytest.raises(InboxError, match="first page"):
        look.page(stack, Selection(), "abc")


def test_an_objects_events_are_in_their_own_order_whatever_order_they_came_in(world, stack):
    world.consumer()
    first, second = world.event(), world.event()
    world.deliver(second, first, world.event(object_id="c2"))
    found = look.of_object(stack, ("card", "c1"))
    assert [event["id"] for event in found.events] == ids(first, second)
    assert [lane["consumer"] for lane in found.lanes] == ["app"]


def test_filters_from_a_form_are_those_of_the_command(world):
    texts = {"type": ["Card.*", ""], "object": [" Card:c7"], "state": ["Parked"], "text": [" "]}
    expected = Selection(("card.*",), ("card", "c7"), state="parked")
    assert parse.selection(texts, world.time.now()) == expected
    with pytest.raises(ValueError, match="after its end"):
        parse.selection({"since": ["1h"], "until": ["2h"]}, world.time.now())
