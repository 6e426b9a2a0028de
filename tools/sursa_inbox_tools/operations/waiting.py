"""Why work waits. Every command that counts, lists or retries lanes asks here."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice
from typing import Self

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.consumers.calls import Catalog, Failed
from sursa_inbox.errors import InboxError
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumers.consumer_state import BREAKER_THRESHOLD, ConsumerState
from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.consumers.limits import batch_due_at, fills_at, next_call_at
from sursa_inbox.model.consumers.schedule import Schedule
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import oldest_first
from sursa_inbox.model.events.stored_event import UNLOADED, Failure, State, split_run_id
from sursa_inbox.model.lanes.attempts import DIED, Attempts, BlockReason
from sursa_inbox.model.lanes.command import Action
from sursa_inbox.model.lanes.lane import UNTRIED, Lane, WorkKind
from sursa_inbox.model.lanes.timers import Hold, Timer
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.storage.batch_errors import BatchErrors
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.deployments import deployment_in
from sursa_inbox.storage.flags import ConsumerFlags, object_mark
from sursa_inbox.storage.schedules import schedule_of
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import moment, rate

CATCHING_UP, RUNNING = "catching-up", "running"
POSTPONED = "postponed"  # it will be tried again, but nothing has failed
PROCESSOR = "the processor"  # counts as a module that does not load, if it does not answer
FRESH_FOR = timedelta(seconds=2)
CALL_MAY_LAG = timedelta(minutes=1)  # past that, something other than the rate holds it back
MOST_RETRYING = 3000  # retrying lanes, searched for those that opened a circuit breaker
HEAD_AMONG = 50  # the index is by time, and among close events the sequence decides
BLOCKS = {
    BlockReason.PARKED: "the consumer gave up, so it waits for `retry` or `skip`",
    BlockReason.RETRYING: "the handler failed, and will be tried again",
    BlockReason.CONFIRMING: "the object looks gone, and Sursa's feed has yet to confirm that",
    BlockReason.NOT_LOADED: "it is kept for a module that does not import",
    BlockReason.DEBOUNCING: "the burst is debounced until {until}, or later if it goes on",
}
HOLDS = {
    Hold.CATCHING_UP: "it was overdue when it was set, so it waits in case what cancels it is still on its way",
    Hold.ENDPOINT_PAUSED: "the endpoint is paused, so what cancels it may be waiting at Sursa",
    Hold.NOT_DEPLOYED: "the timer {name} is no longer deployed: deploy it again, or `skip` its events",
}


def only_event(lane: Lane) -> str | None:
    """The event that waits for the lane, if the lane itself shows that no other does."""
    if (last := lane.only_waiting) is None:
        return None
    # After a skip or an erasure, the lane may not have noticed yet that its event is closed.
    return last.id if not lane.applied or (lane.block and lane.block.event == last.id) else None


def _asked_at(lane: Lane) -> datetime | None:
    """When the lane's last call asked for a wait, as with `RetryLater`. None if it did not."""
    is_retrying = lane.block and lane.block.reason is BlockReason.RETRYING
    attempts = lane.attempts.get(lane.block.event) if lane.block and is_retrying else None
    return (attempts.asked_at or attempts.put_off_at) if attempts else None


def is_to_be_skipped(lane: Lane, event: str) -> bool:
    return event in lane.skipped or any(
        each.action in (Action.SKIP, Action.ERASE) and event in each.events for each in lane.commands
    )


class Waits:
    """A lane knows only of its own event. What holds a whole consumer back is on the flags row."""

    def __init__(self, inbox: Inbox, describe: Callable[[], Catalog] | None = None) -> None:
        """Without `describe`, every consumer counts as loaded. That changes no count and no filter."""
        self._inbox = inbox
        self._describe = describe
        self._flags = ConsumerFlags({})
        self._read_at: datetime | None = None
        self._schedules: dict[str, Schedule] = {}
        self._batches: dict[str, list[Work]] = {}
        self._batch_errors = BatchErrors(inbox.table)
        self._tripped_by: dict[str, list[Lane]] = {}

    @classmethod
    def of(cls, stack: Stack) -> Self:
        return cls(stack.inbox, lambda: stack.catalog)

    # A consumer

    @cached_property
    def catalog(self) -> Catalog:
        try:
            return self._describe() if self._describe else Catalog()
        except (InboxError, *AWS_ERRORS) as error:
            return Catalog(broken={PROCESSOR: Failed(str(error), "")})

    @property
    def deployment(self) -> Deployment:
        with suppress(InboxError):  # a newer version's, which must not keep anyone from looking
            return deployment_in(self._fresh_flags()) or Deployment()
        return Deployment()

    @property
    def not_loaded(self) -> list[str]:
        """The recorded consumers whose module does not import. Without a processor, all of them."""
        broken, specs = self.catalog.broken, self.deployment.specs
        return [name for name, spec in specs.items() if spec.module in broken or PROCESSOR in broken]

    def state(self, consumer: str) -> ConsumerState:
        return state_in(self._fresh_flags(), consumer)

    def schedule(self, consumer: str) -> Schedule:
        schedules = self._schedules  # another thread may start them afresh
        if consumer not in schedules:
            schedules[consumer] = schedule_of(self._inbox.table, consumer).read() or Schedule()
        return schedules[consumer]

    def is_loaded(self, consumer: str) -> bool:
        return consumer != UNLOADED and (self._describe is None or consumer in self.catalog.specs)

    def consumer_state(self, consumer: str) -> str:
        if not self.is_loaded(consumer):
            if not self._missing_modules and consumer != UNLOADED:
                return "removed"
            return BlockReason.PAUSED.value if self.state(consumer).paused else "not loaded"
        return self._pause_or_rest(consumer) or "running"

    def obstacle(self, consumer: str) -> str | None:
        """What holds back all of the consumer's lanes."""
        state, now = self.state(consumer), clock.now()
        if consumer == UNLOADED:
            return None
        if not self.is_loaded(consumer):
            if not (modules := self._missing_modules):
                return "the consumer is no longer deployed"
            spec = self.deployment.specs.get(consumer)
            modules = [spec.module] if spec and spec.module in modules else modules
            return f"the consumer is not loaded, as {', '.join(modules)} does not load"
        if state.paused:
            return "the consumer is paused"
        if state.held_until and state.is_held(now):
            until = moment(state.held_until)
            return (
                f"Sursa answered 429 or the handler asked for a wait, so the consumer is held until {until}"
            )
        if state.breaker_open:
            probe_at = self.schedule(consumer).next_probe_at
            when = f"at {moment(probe_at)}" if probe_at and probe_at > now else "as soon as a lane is due"
            return f"the circuit breaker is open, as {BREAKER_THRESHOLD} objects in a row failed; it probes {when}"
        return None

    def spec(self, consumer: str) -> Spec | None:
        return self.catalog.specs.get(consumer) or self.deployment.specs.get(consumer)

    def batch_due_at(self, consumer: str) -> datetime | None:
        spec = self.spec(consumer)
        return batch_due_at(spec, self._untried(spec)) if spec and spec.batch_wait else None

    def filling_until(self, consumer: str) -> datetime | None:
        spec, now = self.spec(consumer), clock.now()
        until = fills_at(spec, self._untried(spec), now) if spec and spec.batch_wait else None
        return until if until and until > now else None

    def next_call_at(self, consumer: str) -> datetime | None:
        spec = self.spec(consumer)
        return next_call_at(spec, self.schedule(consumer), clock.now()) if spec else None

    def own_limit(self, consumer: str) -> str | None:
        """The wait that the consumer has declared, if that is what its untried work waits for."""
        if until := self.filling_until(consumer):
            return f"filling a batch until {moment(until)}"
        spec, call_at = self.spec(consumer), self.next_call_at(consumer)
        if spec and spec.interval and call_at and call_at + CALL_MAY_LAG > clock.now():
            return f"waiting for its rate of {rate(spec.interval)}"
        return None

    def tripped_by(self, consumer: str) -> list[Lane]:
        """The lanes whose failures have opened its circuit breaker."""
        if consumer not in self._tripped_by:
            marks = self._fresh_flags().members(f"failing:{consumer}")
            listed = islice(
                self._inbox.work_index.list(consumer, WorkKind.RETRY, page=MOST_RETRYING), MOST_RETRYING
            )
            partitions = [each.partition for each in listed if object_mark(each.partition) in marks]
            self._tripped_by[consumer] = self._inbox.lanes.of_consumer(consumer, partitions)
        return self._tripped_by[consumer]

    def _untried(self, spec: Spec) -> list[Work]:
        """As many as could fill a batch."""
        batches = self._batches
        if spec.name not in batches:
            lists = (self._inbox.work_index.list(spec.name, kind) for kind in UNTRIED)
            batches[spec.name] = [lane for each in lists for lane in islice(each, spec.batch_size)]
        return batches[spec.name]

    # A lane

    def lane_state(self, lane: Lane) -> str:
        if lane.call(clock.now()):
            return RUNNING
        if lane.commands:
            return CATCHING_UP
        if lane.block:
            return POSTPONED if _asked_at(lane) else lane.block.reason.value
        if self.stranded(lane):
            return Hold.NOT_DEPLOYED.value
        unhindered = CATCHING_UP if self.is_loaded(lane.consumer) else BlockReason.NOT_LOADED.value
        return self._pause_or_rest(lane.consumer) or unhindered

    def counted_as(self, lane: Lane) -> str:
        """For counts and filters. A lane that is postponed, or behind an open breaker, waits for a retry too."""
        state = self.lane_state(lane)
        return BlockReason.RETRYING.value if state in (BlockReason.BREAKER_OPEN, POSTPONED) else state

    def is_retriable(self, lane: Lane) -> bool:
        if lane.block:
            return lane.block.reason not in (BlockReason.NOT_LOADED, BlockReason.DEBOUNCING)
        return lane.backlog is not None and self.counted_as(lane) == BlockReason.RETRYING

    def stopped_at(self, lane: Lane) -> str | None:
        """The event or timer at which the lane stands, unless it waits for its turn."""
        if call := lane.call(clock.now()):
            return call.event
        if lane.block:
            return lane.block.event
        if lane.backlog is None and lane.timers.stranded_since:
            return next(each.id for each in lane.timers.listed if each.hold is Hold.NOT_DEPLOYED)
        if lane.backlog is None or self.lane_state(lane) == CATCHING_UP:
            return None
        if only := only_event(lane):
            return only
        if lane.backlog.first and not lane.applied:
            return lane.backlog.first
        entries = self._inbox.events.open(lane.partition, State.WAIT, lane.backlog.start)
        first = oldest_first(islice((each for each in entries if lane.consumer in each.waiting), HEAD_AMONG))
        return first[0].order_key.id if first else None

    def stopped_event(self, lane: Lane) -> str | None:
        """For a timer, the event that set it."""
        head = self.stopped_at(lane)
        return head and split_run_id(head)[0]

    def stranded(self, lane: Lane) -> str | None:
        """The explanation, if the lane waits only for a timer that is no longer deployed."""
        names = (
            each.name for each in lane.timers.listed if each.hold is Hold.NOT_DEPLOYED and not lane.backlog
        )
        return next((HOLDS[Hold.NOT_DEPLOYED].format(name=name) for name in names), None)

    def of_timer(self, lane: Lane, timer: Timer) -> tuple[str, str | None]:
        """Its state, and what it waits for other than its time."""
        spec = self.spec(lane.consumer)
        if spec is None:
            return Hold.NOT_DEPLOYED.value, self.obstacle(lane.consumer)
        if spec.timer(timer.name) is None:
            return Hold.NOT_DEPLOYED.value, HOLDS[Hold.NOT_DEPLOYED].format(name=timer.name)
        if timer.due > clock.now():
            return "set", None
        if timer.hold and timer.hold is not Hold.NOT_DEPLOYED:
            return "held", HOLDS[timer.hold]
        if (call := lane.call(clock.now())) and call.event == timer.id:
            return RUNNING, self.why(lane)
        if lane.block and lane.block.event != timer.id and not lane.is_debouncing:
            return "due", f"it is behind {split_run_id(lane.block.event)[0]}, which is {lane.block.reason}"
        if lane.block and lane.block.event == timer.id:
            return self.lane_state(lane), self.why(lane)
        return "due", self.why(replace(lane, block=None))

    def attempts(self, lane: Lane, run: str | None) -> Attempts:
        """Those that have ended. One that is running is stored as a crash until it has."""
        found, call = lane.attempts.get(run or "") or Attempts(), lane.call(clock.now())
        is_presumed = call and call.event == run and found.failures and found.failures[-1].message == DIED
        return replace(found, total=found.total - 1, failures=found.failures[:-1]) if is_presumed else found

    def in_full(self, failure: Failure) -> Failure:
        """With its message, if that is kept with its batch."""
        return replace(failure, message=self._batch_errors.in_full(failure.message))

    def why(self, lane: Lane, event: str | None = None) -> str:
        """Why the lane waits, or that event on it."""
        block = lane.block
        if block and block.until and lane.is_debouncing and block.until <= clock.now():
            block = None
        if call := lane.call(clock.now()):
            subject = "it" if event == call.event else "this object"
            return f"a handler has been running on {subject} since {moment(call.since)}"
        if lane.is_leased(clock.now()):
            return "a processor is at work on this object now"
        obstacle = self.obstacle(lane.consumer)
        if lane.commands:
            own = f"an operator's `{lane.commands[0].action}` has yet to be carried out"
        elif block and lane.is_debouncing and event not in (None, block.event):
            own = f"{block.event} is newer, and will supersede it"
        elif block and block.until and (asked_at := _asked_at(lane)):
            who = "the handler or Sursa" if lane.copy.is_mirror else "the handler"
            own = f"{who} asked at {moment(asked_at)} for a wait until {moment(block.until)}"
        elif block:
            own = BLOCKS[block.reason].format(until=block.until and moment(block.until))
        elif obstacle:
            return obstacle
        elif stranded := self.stranded(lane):
            own = stranded
        elif limit := self.own_limit(lane.consumer):
            own = f"the consumer is {limit}"
        elif lane.is_bulk:
            own = "it is in a job's queue, which gives way to live events"
        else:
            own = "it waits for its turn in the consumer's queue"
        return f"{own}; also, {obstacle}" if obstacle else own

    @property
    def _missing_modules(self) -> list[str]:
        return sorted({*self.catalog.broken, *self.catalog.loading})

    def _pause_or_rest(self, consumer: str) -> str | None:
        state = self.state(consumer)
        if state.paused:
            return BlockReason.PAUSED.value
        return None if state.allows_call(clock.now()) else BlockReason.BREAKER_OPEN.value

    def _fresh_flags(self) -> ConsumerFlags:
        """Read again every few seconds, since `events --follow` goes on for hours."""
        if self._read_at is None or clock.now() - self._read_at > FRESH_FOR:
            self._flags, self._read_at = self._inbox.flags.read(), clock.now()
            self._schedules, self._batches = {}, {}
        return self._flags
