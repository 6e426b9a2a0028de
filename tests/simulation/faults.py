"""A world in which functions take turns call by call, and any AWS call may go wrong."""

import logging
import sys
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from random import Random

from botocore.exceptions import ReadTimeoutError

from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.errors import InboxError
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.keys import object_key
from sursa_inbox.storage import lanes
from sursa_inbox.storage.table import decode
from sursa_inbox_tools.dev.narrator import listening
from sursa_inbox_tools.memory_aws import Message, Refusal, lambda_event
from tests.simulation.direct import DirectClients
from tests.simulation.thread_trouble import ThreadTrouble
from tests.support.memory_world import MemoryWorld
from tests.support.pollers import MOMENT
from tests.support.time import Killed, Mailbox, current_process

FAULTS = ("fail", "lose the reply", "repeat", "kill before", "kill after", "late reply", *["give way"] * 4)
STALLS = (0.05, 0.3, 0.3, 1, 3, 20)  # botocore gives up on a call after about half a minute
MESSAGE_FATES = (*[None] * 7, "lost message", "late message", "repeated message")
CUT_OFF_FOR = (2, 20, 70, 200)  # seconds for which all of one processor's AWS calls fail
QUEUE_DELAYS = (0, 0.03, 0.03, 0.3, 2)
MOST_TASKS = 8
RETENTION_DAYS = 35  # the least that the template allows
MOST_CALLS = 500_000  # far more than any schedule needs
LAST_TRY = timedelta(
    seconds=5
)  # before a lease or an invocation ends, a failed write need not be tried again


def lane_in(call):
    return lanes.from_item(decode(call.params["Item"]))


def not_crashed(runs):
    for run in runs:
        run.crashed = False


class Endless(BaseException):
    """Gets past the processor, which swallows errors."""


class FaultyWorld(MemoryWorld):
    def __init__(self, seed):
        self.rng, self.struck, self.ticks = Random(seed), Counter(), 0
        self.fault_rate, self.someone_else = 0, lambda: None
        self.surprises, self.tasks, self.invocations = [], [], []
        self.changed = set()  # the partitions written to since the checker last looked
        self.mishaps = []  # the ticks at which a processor died, or one of its AWS calls went wrong
        self.on_end = lambda invocation: None
        self._idle_instances = {}
        super().__init__(seed, clients=DirectClients())
        self.resources = replace(self.resources, retention_days=str(RETENTION_DAYS))
        self.timeouts["Operator"] = 3600
        self._task_ended = Mailbox(self.time)
        self.time.tie_break = self.rng.random
        self.aws.index_lag = lambda: self.rng.choice((0, 0, 1, 30)) if self.fault_rate else 0
        self.aws.on_send = self._mishandle
        self.queue_delay = self.rng.choice(QUEUE_DELAYS)
        self.cut_off_share = self.rng.choice((0, 0.1, 0.3))  # of a processor's calls that fail
        self.threads = ThreadTrouble(self, seed)

    @contextmanager
    def running(self):
        with super().running(), listening(self.note_error), self.threads.installed():
            logging.disable(logging.WARNING)  # errors get through to the listener
            yield self

    def note_error(self, line, _fields):
        """The processor swallows errors and the sweeper makes up for them, which would hide a plain bug."""
        error = sys.exception()
        planned = isinstance(error, ReadTimeoutError) or "InternalServerError" in str(error)
        if error and not planned and (process := current_process()) and process.function == "Processor":
            self.surprises.append(error)

    def tick(self):
        """Orders what happens, more finely than the clock does."""
        self.ticks += 1
        return self.ticks

    # Tasks

    def start(self, work):
        """Run `work` beside whatever else runs, unless too much does."""

        def run():
            try:
                work()
            finally:
                self.tasks.remove(work)
                self._task_ended.put(True)

        if len(self.tasks) < MOST_TASKS:
            self.tasks.append(work)
            self.spawn(run)

    def join(self, seconds=None):
        """Wait until every task has ended, or for that long."""
        end = seconds is not None and self.aws.now() + seconds
        while self.tasks and self._task_ended.get(end - self.aws.now() if end else None):
            pass

    # Invocations

    def cold_start(self):
        for module in self.functions.modules.values():
            module.inbox = lambda: current_process().invocation.inbox

    def new_invocation(self, name):
        """A handler's process keeps the call as it came, with the raw bodies."""

        def noting(call, ask):
            current_process().call = call
            return attempt(call, ask)

        invocation = super().new_invocation(name)
        if name == "Processor":
            registry = invocation.consumers.registry
            attempt, registry.attempt = registry.attempt, noting
        return invocation

    def as_function(self, name, action):
        """Each invocation has an instance to itself, which the next may find warm."""

        def run():
            invocation, idle = current_process(), self._idle_instances.setdefault(name, [])
            invocation.inbox = idle.pop() if idle else Inbox(self.resources, self.clients)
            invocation.started, invocation.unrecorded = self.tick(), {}
            invocation.lane_writes, invocation.cut_off_until, invocation.no_threads_until = {}, 0, 0
            invocation.deadline = self.time.now() + timedelta(seconds=self.timeouts[name])
            timeout = self.time.after(
                self.timeouts[name], lambda: self._kill(invocation, f"{name} timed out")
            )
            self.invocations.append(invocation)
            try:
                return action()
            finally:
                timeout.cancel()
                self.invocations.remove(invocation)
                self.on_end(invocation)
                if invocation.dead and name == "Processor":
                    self.mishaps.append(self.tick())
                if not invocation.dead:
                    idle.append(invocation.inbox)
                    for forgotten in invocation.unrecorded.values():
                        not_crashed(forgotten)

        return super().as_function(name, run if name else action)

    def attempt(self, name, payload):
        """The function's result, or None if it failed."""
        with suppress(InboxError, *AWS_ERRORS):
            return self.invoke(name, payload)

    def _kill(self, invocation, reason):
        self.struck[reason] += 1
        invocation.kill()

    def note_reply(self, process):
        """From now on, a repeat is excused only if the processor dies, or cannot write while the lease lasts."""
        by_lane, left = defaultdict(list), vars(process)
        for run in filter(None, [left.pop("run", None), *left.pop("runs", ())]):
            by_lane[object_key(run.event.object_type, run.event.object), f"lane#{run.consumer}"].append(run)
        for row, runs in by_lane.items():
            not_crashed(process.invocation.unrecorded.get(row, ()))
            process.invocation.unrecorded[row] = runs

    def _excuse_if_last_try(self, invocation, row):
        lane = lane_in(invocation.lane_writes[row])
        if self.time.now() + LAST_TRY >= min(lane.lease_ends or invocation.deadline, invocation.deadline):
            invocation.unrecorded.pop(row, None)

    # AWS

    def answer(self, call):
        if not call.function:
            return super().answer(call)
        self.calls.clear()
        invocation = current_process().invocation
        row = call.operation in ("PutItem", "UpdateItem", "DeleteItem") and self.table.key(
            call.params.get("Item") or call.params["Key"]
        )
        is_record = row in invocation.unrecorded and "Item" in call.params and not lane_in(call).lease_owner
        records = invocation.unrecorded[row] if is_record else ()
        lane_row = row if is_record else self._lane_of_fired_timer(invocation, row)
        fault = self._choose_fault(invocation)
        if call.function == "Processor" and fault in ("fail", "lose the reply", "repeat"):
            self.mishaps.append(self.tick())
        if self.struck[None] > MOST_CALLS:
            raise Endless
        self.time.advance(0.001 + 0.01 * self.rng.random())
        if fault == "repeat":  # botocore's first try went through unheard
            with suppress(Refusal):
                self._carry_out(call, row, records, is_heard=True)
        if fault in ("give way", "repeat"):
            self._stall()
        if fault == "kill before":
            invocation.kill()
            raise Killed
        if fault == "fail":
            if lane_row:
                self._excuse_if_last_try(invocation, lane_row)
            raise Refusal("InternalServerError")
        try:
            return self._carry_out(call, row, records, is_heard=fault != "lose the reply")
        except Refusal:
            if fault == "lose the reply" and lane_row:  # to the function, this is a failed write
                self._excuse_if_last_try(invocation, lane_row)
            raise
        finally:
            if fault == "late reply":
                self._stall()
            elif fault == "kill after":
                invocation.kill()
                raise Killed
            elif fault == "lose the reply":
                raise ReadTimeoutError(endpoint_url="")

    def _lane_of_fired_timer(self, invocation, row):
        """A timer's success is written to its event first."""
        for lane_row, runs in invocation.unrecorded.items():
            if any(run.timer and row == (lane_row[0], f"event#{run.event.id}") for run in runs):
                return lane_row
        return None

    def _choose_fault(self, invocation):
        rng, now = self.rng, self.aws.now()
        if self.fault_rate and now < invocation.cut_off_until:
            return "fail"
        self.struck[fault := rng.choice(FAULTS) if rng.random() < self.fault_rate else None] += 1
        if fault == "fail" and invocation.function == "Processor" and rng.random() < self.cut_off_share:
            self.struck["processor cut off"] += 1
            invocation.cut_off_until = now + rng.choice(CUT_OFF_FOR)
        return fault

    def _stall(self):
        self.someone_else()
        self.time.advance(self.rng.choice(STALLS))

    def _carry_out(self, call, row, records, is_heard):
        try:
            reply = super().answer(call)
        except Refusal as refusal:
            if refusal.code in ("ValidationException", "InvalidParameterValue"):
                self.surprises.append(call)
            raise
        if row:
            self.changed.add(row[0])
            if is_heard and row[1].startswith(lanes.PREFIX):
                current_process().invocation.lane_writes[row] = call
        not_crashed(records)
        return reply

    def expire_rows(self):
        """DynamoDB's time to live."""
        for key, item in list(self.table.main.items.items()):
            if "expires_at" in item and int(item["expires_at"]["N"]) < self.aws.now():
                self.inbox.table.delete(key)
                self.changed.add(key[0])

    # Queues

    def _mishandle(self, queue, message):
        self.struck[fate := self.rng.choice(MESSAGE_FATES) if self.fault_rate else None] += 1
        if fate == "lost message":
            queue.messages.remove(message)
        elif fate == "late message":
            message.visible_at += self.rng.choice((1, 100))
        elif fate == "repeated message":
            queue.messages.append(Message(message.group, message.body, message.sent_at, message.visible_at))

    def process_batch(self, queue, most=10, twice=False):
        """False if the queue had nothing to give. Lambda may invoke a function twice with one batch."""
        batch = queue.receive(most)
        payload = lambda_event(queue, batch)

        def process():
            # After a failure, the messages come back when the visibility timeout ends.
            with suppress(Killed, *AWS_ERRORS):
                self.as_function("Processor", lambda: self.functions.invoke("Processor", payload))
                queue.delete(batch)

        if batch and twice:
            self.struck["duplicate invocation"] += 1
            self.time.after(self.rng.choice((0, 0.02, 0.2, 5)), lambda: self.start(process))
        if batch:
            process()
        return bool(batch)

    def process(self):
        while self.process_batch(self.notices) or self.process_batch(self.wakes) or self._await_message():
            pass

    def _await_message(self):
        """False unless only the queue's own delay holds one back."""
        wait = min(self.notices.next_visible_at(), self.wakes.next_visible_at()) - self.aws.now()
        if comes := 0 < wait <= self.queue_delay + MOMENT:
            self.time.advance(wait + MOMENT)
        return comes
