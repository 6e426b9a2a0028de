"""`connect` offers a mirror the sync that lets it be kept whole."""

import json

import pytest
from click.testing import _NamedTextIOWrapper

from tests.integration.test_connecting import FLAGS, just_deployed
from tests.support.mirrors import Copy, run_schedules, shown

pytestmark = pytest.mark.in_memory


@pytest.fixture
def copy(world, monkeypatch):
    just_deployed(world, monkeypatch).event()
    return Copy(world)


def test_without_a_terminal_it_names_the_command_and_gives_no_consent(world, copy):
    assert "sursa-inbox sync mirror" in world.cli("connect", *FLAGS, "--yes")
    world.run_for(120)
    assert (copy, bool(shown(world)["may_lack"])) == ({}, True)


@pytest.mark.parametrize(("answer", "held"), [("y", {"c1"}), ("n", set())])
def test_on_a_terminal_it_asks(world, copy, monkeypatch, answer, held):
    monkeypatch.setattr(_NamedTextIOWrapper, "isatty", lambda _: True, raising=False)
    assert "Sync mirror now?" in world.cli("connect", *FLAGS, input=f"y\n{answer}\n")
    world.run_for(120)
    recorded = [json.loads(line)["what"] for line in world.cli("actions", "--json").splitlines()]
    assert (copy.held, "sync" in recorded) == (held, bool(held))


@pytest.mark.parametrize("wider", [["support", "sales"], ["sales"], []])
@pytest.mark.parametrize("same_key", [False, True])
def test_status_asks_for_a_key_until_one_is_given_for_the_added_collections(world, wider, same_key):
    world.connect(events=("card.*",), collections=("support",))
    Copy(world)
    run_schedules(world, 15)
    assert shown(world)["key_may_lack"] is None

    world.sursa.change_endpoint(world.endpoint, collections=wider)
    flags = [
        "--events=card.*",
        "--yes",
        *([f"--collection={each}" for each in wider] or ["--all-collections"]),
    ]
    world.cli("connect", *flags)
    run_schedules(world, 15)
    assert "gained a collection" in world.cli("status")

    key = world.reader_key if same_key else world.sursa.issue_key(collections=wider)
    world.cli("connect", *flags, env={"SURSA_READER_KEY": key})
    assert shown(world)["key_may_lack"] is None
    assert "Nothing was changed" in world.cli("connect", *flags, env={"SURSA_READER_KEY": key})


def test_a_key_still_fits_when_a_narrowing_is_undone(world):
    world.connect(events=("card.*",), collections=("support", "sales"))
    Copy(world)
    for collections in (["support", "sales"], ["support"], ["sales", "support"]):
        world.sursa.change_endpoint(world.endpoint, collections=collections)
        run_schedules(world, 15)
        assert shown(world)["key_may_lack"] is None
