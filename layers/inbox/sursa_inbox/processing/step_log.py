"""The processor's side of `context.step`: finding and storing results, and removing them when their run ends."""

from dataclasses import replace

from sursa_inbox import threads
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.consumers.calls import Failed, FindStep, SaveStep
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.events.stored_event import Result, StoredEvent
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.storage.flags import ConsumerFlags
from sursa_inbox.storage.steps import USED_BY, StoredStep
from sursa_inbox.storage.table import Key
from sursa_inbox.telemetry import explain


class StepLog:
    """The steps of one attempt. `lane` is as it was before the attempt."""

    def __init__(self, inbox: Inbox, flags: ConsumerFlags, lane: Lane, run: StoredEvent) -> None:
        self._inbox, self._lane, self._run = inbox, lane, run
        self._is_noted = lane.consumer in flags.members(USED_BY)
        self._may_have_others = self._is_noted and (
            lane.may_have_tried(run.id) or lane.consumer in run.reruns
        )
        self._earlier: dict[str, StoredStep] | None = None
        self._keys: list[Key] = []
        self._lock = threads.lock()
        self._is_closed = False
        self.names: list[str] = []

    def answer(self, question: FindStep | SaveStep) -> str | Failed | None:
        with self._lock:
            if self._is_closed:
                return Failed("", "Its call has ended.")
            try:
                if isinstance(question, FindStep):
                    return self._find(question.name)
                self._save(question)
                return None
            except AWS_ERRORS as error:
                self._may_have_others = True
                return Failed("", explain(error))

    def close(self) -> None:
        """Waits for a write that is under way, which must not land after an erasure has looked."""
        with self._lock:
            self._is_closed = True

    def remove(self) -> None:
        """Once the success is stored."""
        if self._may_have_others:
            self._inbox.steps.remove_run(self._run.partition, self._run.id, self._lane.consumer)
        else:
            self._inbox.steps.remove(self._keys)

    def _find(self, name: str) -> str | None:
        if self._earlier is None:
            stored = self._inbox.steps.of_run(self._run, self._lane.consumer) if self._may_have_others else ()
            self._earlier = {step.name: step for step in stored}
        if step := self._earlier.get(name):
            self.names.append(name)
        return step.text if step else None

    def _save(self, step: SaveStep) -> None:
        if not self._is_noted:
            self._inbox.flags.update({}, add={USED_BY: {self._lane.consumer}})
            self._is_noted = True
        self._keys += self._inbox.steps.add(self._run, self._lane.consumer, step.name, step.text)
        self.names.append(step.name)


def remove_steps(
    inbox: Inbox, flags: ConsumerFlags, lane: Lane, run_id: str, *, has_run: bool = False
) -> tuple[str, ...]:
    """For a run that ends outside a call. `lane` is from before its end. Returns the steps' names."""
    if lane.consumer in flags.members(USED_BY) and (has_run or lane.may_have_tried(run_id)):
        return inbox.steps.remove_run(lane.partition, run_id, lane.consumer)
    return ()


def without_steps(inbox: Inbox, flags: ConsumerFlags, lane: Lane, run_id: str, result: Result) -> Result:
    """Removes the run's steps, and returns the result with their names."""
    names = remove_steps(inbox, flags, lane, run_id, has_run=bool(result.attempts or result.rerun))
    return replace(result, steps=names) if names else result
