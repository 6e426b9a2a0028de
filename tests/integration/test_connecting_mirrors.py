"""`connect` offers a mirror the sync that lets it be kept whole."""

import json

import pytest
from click.testing import _NamedTextIOWrapper

from tests.integration.test_connecting import FLAGS, just_deployed
from tests.support.mirrors import Copy, shown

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
