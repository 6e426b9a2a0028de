from datetime import timedelta

import pytest

from sursa_inbox.model.consumers.deployment import PACKAGE, Deployment
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.stored_event import UNLOADED, Outcome, Result
from tests.support.model import at, event


def merged(known, *loaded, build="new", broken=(), loading=(), now=100, mask="*"):
    """Each module declares one consumer, of its own name."""
    specs = {name: Spec(name, "skip", (mask,), 20, timedelta(days=3), module=name) for name in loaded}
    return known.merged(build, at(now), specs, imported=loaded, broken=broken, loading=loading, now=at(now))


OLD = merged(Deployment(), "a", "b", build="old", now=0)


def test_another_instance_of_the_same_build_changes_nothing():
    assert merged(OLD, "b", "a", build="old") == OLD


def test_a_new_build_adds_and_removes_consumers_and_keeps_the_start_of_the_others():
    new = merged(OLD, "a", "c")
    assert (new.build, new.loaded_at, list(new.specs)) == ("new", at(100), ["a", "c"])
    assert new.since == {"a": at(5), "c": at(105)}


def test_a_module_that_stops_importing_keeps_its_consumers():
    new = merged(OLD, "a", broken=["b"])
    assert (new.specs, new.since, new.unknown) == (OLD.specs, OLD.since, ("b",))
    assert merged(new, "a", broken=["b"], build="newer").specs == OLD.specs


def test_a_package_that_stops_importing_keeps_every_consumer():
    assert merged(OLD, broken=[PACKAGE]).specs == OLD.specs
    assert merged(OLD, broken=[PACKAGE]).unknown == ("a", "b", PACKAGE)


def test_a_module_that_fails_in_one_instance_only_is_known_whichever_instance_comes_first():
    broken_first = merged(merged(OLD, "a", broken=["b"]), "a", "b")
    assert broken_first.unknown == ()
    assert merged(broken_first, "a", broken=["b"]) == broken_first == merged(OLD, "a", "b")


def test_a_module_that_has_never_imported_is_unknown_until_it_does():
    new = merged(OLD, "a", "b", broken=["c"])
    assert (new.unknown, merged(new, "a", "b", "c").unknown) == (("c",), ())


def test_a_module_that_is_still_importing_is_unknown_until_some_instance_of_its_build_has_it():
    first = merged(OLD, "a", loading=["b"])
    assert (first.unknown, list(first.specs)) == (("b",), ["a", "b"])
    assert merged(first, "a", loading=["b"]) == first
    whole = merged(first, "a", "b")
    assert (whole.unknown, merged(whole, "a", loading=["b"])) == ((), whole)


def test_the_fingerprint_changes_with_who_takes_what_and_not_with_the_build():
    others = merged(OLD, "a"), merged(OLD, "a", "b", mask="card.*"), merged(OLD, "a", "b", broken=["c"])
    assert merged(OLD, "a", "b").fingerprint == OLD.fingerprint
    assert OLD.fingerprint not in {each.fingerprint for each in others}


@pytest.mark.parametrize(
    ("build", "loaded", "invoked", "expected"),
    [
        pytest.param("newer", 101, 101, True, id="a later deploy"),
        pytest.param("old", 0, 90, False, id="an invocation that outlasts the deploy"),
        pytest.param("old", 0, 219, False, id="old code that is invoked just after the deploy"),
        pytest.param("old", 0, 220, True, id="a warm instance after a rollback"),
    ],
)
def test_only_the_current_code_may_say_which_consumers_there_are(build, loaded, invoked, expected):
    assert merged(OLD, "a").yields_to(build, at(loaded), at(invoked)) is expected


def test_the_same_code_is_another_deploy_only_if_it_declares_something_else():
    assert OLD.is_of("old", OLD.specs, ["a", "b"]) and OLD.is_of("old", {"a": OLD.specs["a"]}, ["a"])
    assert not OLD.is_of("new", OLD.specs, ["a", "b"])
    assert not OLD.is_of("old", {"a": OLD.specs["a"]}, ["a", "b"])

    narrowed = merged(OLD, "a", "b", build="old", mask="card.*")
    assert narrowed.loaded_at == at(100) and not narrowed.is_of("old", OLD.specs, ["a", "b"])
    assert not narrowed.yields_to("old", at(101), at(101))


def test_an_event_goes_to_those_that_take_it_and_those_that_it_waits_for():
    cards = merged(Deployment(), "a", "b", mask="card.*")
    half_done = event(1, offered=False, results={"a": Result(Outcome.DONE, at())})
    assert cards.recipients(event(1, offered=False)) == ["a", "b"]
    assert cards.recipients(event(1, offered=False, type="question.asked")) == []
    assert cards.recipients(half_done) == ["b"]
    assert cards.recipients(event(1, waiting=frozenset({"removed", UNLOADED}))) == ["removed"]
