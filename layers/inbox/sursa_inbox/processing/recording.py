"""Writing a handler's reply to the lanes of its call, and to its consumer's hold and breaker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from sursa_inbox import clock
from sursa_inbox.consumers.calls import Done, Failed, GaveUp, Later, Reply
from sursa_inbox.consumers.verdicts import Verdict, hold_until, next_batch_limit, splits, verdicts
from sursa_inbox.model.consumers.consumer_state import BREAKER_THRESHOLD
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.mirrors.absence import Belief
from sursa_inbox.processing import outcomes
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.processing.share import Share
from sursa_inbox.side_by_side import side_by_side
from sursa_inbox.storage.batch_errors import BatchErrors
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.telemetry import measure_calls


@dataclass
class Recording:
    invocation: Invocation
    spec: Spec
    shares: Sequence[Share]

    def record(self, reply: Reply) -> None:
        ended, turns = clock.now(), [turn for share in self.shares for turn in share.turns]
        for share in self.shares:
            share.called = True
        until = hold_until(reply, ended)
        with self.invocation.surviving_errors(consumer=self.spec.label):
            if until:
                self.invocation.inbox.consumer_states.hold(self.spec.name, until)
            if until or any(turn.reader.is_throttled for turn in turns):
                self.invocation.read_flags()
        # A wait for one object's absence to be explained is that event's own.
        waits_for_one = isinstance(reply, Later) and any(turn.reader.belief is Belief.WAIT for turn in turns)
        if splits(reply, len(turns)) or (waits_for_one and len(turns) > 1):
            outcomes.log_split(self.spec.label, len(turns), reply)
            on_each(self.shares, lambda share: share.withdraw(split=True))
            return
        if len(turns) > 1 and isinstance(reply, Done):
            reply = self._without_messages(reply)
        sizes = [len(share.turns) for share in self.shares]
        found = dict(
            zip((share.lane.partition for share in self.shares), verdicts(reply, sizes), strict=True)
        )

        def record(share: Share) -> None:
            limit = 1 if waits_for_one else next_batch_limit(reply, share.read.batch_limit)
            share.record(found[share.lane.partition], ended, limit if self.spec.batch_size else None)

        on_each(self.shares, record)
        self._move_breaker(found)
        if times := [result.time for share in self.shares for result in share.results if result.time]:
            waited, ran = [each.waited for each in times], [each.ran for each in times]
            measure_calls(self.invocation.inbox.resources.stack, self.spec.label, waited, ran)

    def _without_messages(self, reply: Done) -> Done:
        """A message may quote any event of its call, so a lane gets it only if its event was alone."""
        inbox, references = self.invocation.inbox, {}
        messages = {
            place: each.message if isinstance(each, Failed) else f"GiveUp: {each.reason}"
            for place, each in reply.failures.items()
            if not isinstance(each, Later)
        }
        if not messages:
            return reply
        with self.invocation.surviving_errors(consumer=self.spec.label):
            references = BatchErrors(inbox.table).keep(
                messages.values(),
                (share.lane.partition for share in self.shares),
                min(share.read_at for share in self.shares) + inbox.retention,
                self._none_was_erased,
            )
        failures = dict(reply.failures)
        for place, message in messages.items():
            failure, reference = failures[place], references.get(message, "")
            failures[place] = (
                replace(failure, message=failure.cause + reference)
                if isinstance(failure, Failed)
                else GaveUp(f"in a batch{reference}")
            )
        return Done(failures)

    def _none_was_erased(self) -> bool:
        keys = [turn.event.key for share in self.shares for turn in share.turns if not turn.event.erased]
        return sum(not row.erased for row in self.invocation.inbox.history.read(keys)) == len(keys)

    def _move_breaker(self, found: dict[str, Verdict]) -> None:
        if not any(verdict.done for verdict in found.values()):
            failed = [each for each in self.shares if isinstance(found[each.lane.partition].setback, Failed)]
            note_failures(self.invocation, self.spec, failed)
        elif state_in(self.shares[0].flags, self.spec.name).failing_objects:
            now = clock.now()
            self.invocation.consumers(
                self.invocation.inbox.consumer_states.close_breaker(self.spec.name), now
            )


def note_failures(invocation: Invocation, spec: Spec, shares: Sequence[Share]) -> None:
    """Count them towards the breaker, if they were first attempts."""
    first = (each.lane.partition for each in shares if each.turns[0].reader.attempts.total == 0)
    partitions, now = list(islice(first, BREAKER_THRESHOLD)), clock.now()
    if partitions and not state_in(shares[0].flags, spec.name).breaker_open:
        flags = invocation.inbox.consumer_states.note_failure(spec.name, *partitions)
        invocation.consumers(flags, now)
        outcomes.log_breaker(spec.label, state_in(flags, spec.name))


def on_each(shares: Sequence[Share], work: Callable[[Share], None]) -> None:
    """An error marks that share as failed, and no other."""

    def attempt(share: Share) -> None:
        with share.invocation.surviving_errors(share.lane.partition, share.spec.label):
            work(share)
            return
        share.failed = True

    side_by_side(attempt, shares)
