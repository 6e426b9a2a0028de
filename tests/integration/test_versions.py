"""A command whose version is not the stack's."""

from importlib.metadata import version

import pytest

from sursa_inbox.errors import InboxError
from sursa_inbox_tools import stack_lookup


def deploy_version(world, monkeypatch, deployed):
    monkeypatch.setattr(stack_lookup, "version", lambda _: "0.3.0")
    outputs = world.template.outputs() | {"InboxVersion": deployed}
    outputs = {name: value for name, value in outputs.items() if value}
    monkeypatch.setattr(world.template, "outputs", lambda: outputs)


def test_the_template_states_the_version_of_the_package(world):
    assert world.template.outputs()["InboxVersion"] == version("sursa-inbox")


@pytest.mark.parametrize(
    ("deployed", "fix"),
    [(None, "init . --upgrade"), ("0.2.0", "init . --upgrade"), ("99.0.0", "install sursa-inbox 99.0.0")],
)
def test_a_stack_of_another_version_is_shown_but_not_changed(world, monkeypatch, deployed, fix):
    world.connect()
    world.consumer()
    world.deliver(event := world.event())
    deploy_version(world, monkeypatch, deployed)
    before = world.items()
    for command in ("connect -y", "disconnect -y", "rotate -y", "reconcile"):
        assert fix in world.cli(*command.split(), code=1)
    assert fix in world.cli("doctor", code=None)
    assert event["id"] in world.cli("events")
    assert "running" in world.cli("status")
    assert world.items() == before


def test_a_patch_release_apart_is_no_obstacle(world, monkeypatch):
    world.connect()
    deploy_version(world, monkeypatch, "0.3.99")
    assert "Disconnected" in world.cli("disconnect", "-y")


def test_no_write_reaches_an_older_stack_even_from_an_operation_that_does_not_check(world, monkeypatch):
    world.connect()
    deploy_version(world, monkeypatch, None)
    monkeypatch.setattr(
        stack_lookup, "describe_stack", lambda *_: ("CREATE_COMPLETE", world.template.outputs())
    )
    inbox = stack_lookup.deployed_stack("default", "old", None, "us-east-1").inbox
    for write in (
        lambda: inbox.setup.connection.change(lambda _: None),
        lambda: inbox.signing_secret.write("other"),
        lambda: inbox.queue.notify_all(["object"]),
    ):
        with pytest.raises(InboxError, match="Upgrade the stack"):
            write()
    assert inbox.setup.connection.read().live
    assert inbox.signing_secret.read() == world.endpoint.secret
