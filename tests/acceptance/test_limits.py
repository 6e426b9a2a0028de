"""A paced and a batch consumer on MiniStack, with each function held to its IAM policy."""

from itertools import pairwise

import pytest

from sursa_inbox_tools.simulator import Sursa
from tests.acceptance.harness.ministack import Stack


@pytest.mark.usefixtures("endpoint")
def test_six_events_are_six_spaced_calls_of_one_consumer_and_one_batch_of_another(
    stack: Stack, sursa: Sursa
) -> None:
    cards = ("limited-a", "limited-b")
    events = [sursa.emit("limited.updated", card) for card in cards * 3]
    sursa.deliver()

    paced = stack.project.wait_for_runs(6, consumer="paced")
    batched = stack.project.wait_for_runs(6, consumer="batched")

    # A handler reads the clock a moment after its call starts, and on a busy machine that moment varies.
    assert min(later["at"] - earlier["at"] for earlier, later in pairwise(paced)) > 0.4
    assert [run["size"] for run in batched] == [6] * 6
    for runs in (paced, batched):
        assert {(run["order"], run["attempt"]) for run in runs} == {("next", 1)}
        for card in cards:
            sent = [event["id"] for event in events if event["object"]["id"] == card]
            assert [run["id"] for run in runs if run["object"] == card] == sent
