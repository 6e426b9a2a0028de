"""Slow and hanging handlers on MiniStack, where the processor receives and deletes beside a real event source."""

import pytest

from sursa_inbox_tools.simulator import Sursa
from tests.acceptance.harness.ministack import Stack
from tests.acceptance.harness.processes import eventually


@pytest.mark.usefixtures("endpoint")
def test_a_hanging_call_blocks_neither_its_fifo_group_nor_other_consumers(stack: Stack, sursa: Sursa) -> None:
    project, cards = stack.project, [f"troubled-{number}" for number in range(4)]
    events = [sursa.emit("troubled.stuck", cards[0])]
    sursa.deliver()
    project.wait_for_runs(1, consumer="hanging")

    eventually(stack.queues_are_empty, "the invocation to delete its own notice")
    events += [sursa.emit("troubled.updated", card) for card in cards * 2]
    sursa.deliver()

    beside, slow = (project.wait_for_runs(9, consumer=name) for name in ("beside", "slow"))
    [heard] = project.wait_for_runs(1, consumer="heard")
    hanging = project.wait_for_runs(2, consumer="hanging")
    eventually(stack.queues_are_empty, "the processor to finish")

    assert max(run["at"] for run in beside) < hanging[0]["at"] + 15  # the hanging call's timeout
    assert (heard["error"], [run["attempt"] for run in hanging]) == ("TimeoutError", [1, 2])
    for card in cards:
        sent = [event["id"] for event in events if event["object"]["id"] == card]
        for name in ("beside", "slow"):
            assert [run["id"] for run in project.runs(consumer=name, object=card)] == sent
    assert {(run["order"], run["attempt"]) for run in beside + slow} == {("next", 1)}
    assert "visit_failed" not in stack.logs("Processor")
