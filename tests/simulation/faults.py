"""A world in which any AWS call may go wrong."""

import logging
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random

from botocore.exceptions import ReadTimeoutError

from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.errors import InboxError
from sursa_inbox.inbox import Inbox
from sursa_inbox_tools.dev.functions import queue_batch
from sursa_inbox_tools.dev.narrator import listening
from tests.support.memory_aws import Message, Refusal
from tests.support.memory_world import MemoryWorld
from tests.support.world import Killed

FAULTS = ("fail", "lose the reply", "repeat", "kill before", "kill after", "give way")
DEEPEST = 3


@dataclass
class Invocation:
    function: str
    started: int  # a tick
    deadline: datetime
    dead: bool = False
    unrecorded: object = None  # the handler's run that has returned, until the next call goes through


class FaultyWorld(MemoryWorld):
    def __init__(self, seed):
        self.rng, self.stack, self.struck, self.ticks = Random(seed), [], Counter(), 0
        self.fault_rate, self.someone_else = 0, lambda: None
        self.surprises = []
        super().__init__(seed)
        self.aws.index_lag = lambda: self.rng.choice((0, 0, 1, 30)) if self.fault_rate else 0
        functions = self.template.resources("Serverless::Function")
        self._timeouts = {name: properties["Timeout"] for name, properties in functions.items()} | {
            "Operator": 3600
        }

    @contextmanager
    def running(self):
        with super().running(), listening(self.note_error):
            logging.disable(logging.WARNING)  # errors get through to the listener
            yield self

    def note_error(self, line, _fields):
        """The processor swallows errors and the sweeper makes up for them, which would hide a plain bug."""
        error = sys.exception()
        planned = isinstance(error, ReadTimeoutError) or "InternalServerError" in str(error)
        if line == "visit_failed" and not planned:
            self.surprises.append(error)

    def tick(self):
        """Orders what happens, more finely than the clock does."""
        self.ticks += 1
        return self.ticks

    def cold_start(self):
        """An invocation that interrupts another runs in an instance of its own."""
        instances = {}
        for name, module in self.functions.modules.items():
            module.inbox = lambda name=name: (
                instances.get((name, len(self.stack)))
                or instances.setdefault((name, len(self.stack)), Inbox(self.resources, self.clients))
            )

    def as_function(self, name, action):
        deadline = self.time.now() + timedelta(seconds=self._timeouts[name])
        self.stack.append(Invocation(name, self.tick(), deadline))
        try:
            return super().as_function(name, action)
        finally:
            self.stack.pop()

    def attempt(self, name, payload):
        """The function's result, or None if it failed."""
        with suppress(InboxError, *AWS_ERRORS):
            return self.invoke(name, payload)

    def check_alive(self):
        invocation = self.stack[-1]
        invocation.dead = invocation.dead or self.time.now() > invocation.deadline
        if invocation.dead:  # so that its `finally` blocks reach nothing either
            raise Killed

    def answer(self, call):
        if not call.function:
            return super().answer(call)
        self.calls.clear()
        self.time.advance(0.003)
        invocation = self.stack[-1]
        fault = self.rng.choice(FAULTS + ("give way",) * 3) if self.rng.random() < self.fault_rate else None
        self.struck[fault] += 1
        if fault == "repeat":  # botocore's first try went through unheard
            self.check_alive()
            with suppress(Refusal):
                self._carry_out(call)
        if fault in ("give way", "repeat") and len(self.stack) < DEEPEST:
            self.someone_else()
        invocation.dead = invocation.dead or fault == "kill before"
        self.check_alive()
        if fault == "fail":
            invocation.unrecorded = None
            raise Refusal("InternalServerError")
        try:
            return self._carry_out(call)
        finally:
            invocation.dead = fault == "kill after"
            self.check_alive()
            if fault == "lose the reply":
                raise ReadTimeoutError(endpoint_url="")

    def _carry_out(self, call):
        queued = len(self.notices.messages)
        try:
            reply = super().answer(call)
        except Refusal as refusal:
            if refusal.code == "ValidationException":
                self.surprises.append(call)
            raise
        if run := self.stack[-1].unrecorded:
            run.crashed, self.stack[-1].unrecorded = False, None
        for message in self.notices.messages[queued:] if self.fault_rate else ():
            self.struck[
                fate := self.rng.choices(
                    (None, "lost notice", "late notice", "repeated notice"), (7, 1, 1, 1)
                )[0]
            ] += 1
            if fate == "lost notice":
                self.notices.messages.remove(message)
            elif fate == "late notice":
                message.visible_at = self.aws.now() + self.rng.choice((1, 100))
            elif fate == "repeated notice":
                self.notices.messages.append(Message(message.group, message.body, message.sent_at, 0))
        return reply

    def process_batch(self, most=10):
        """False if the queue had nothing to give."""
        if batch := self.notices.receive(most):
            with suppress(Killed):  # and the notices come back after the visibility timeout
                self.as_function(
                    "Processor",
                    lambda: self.functions.invoke("Processor", queue_batch([m.body for m in batch])),
                )
                self.notices.delete(batch)
        return bool(batch)

    def process(self):
        while self.process_batch():
            pass
