"""A virtual clock, and the greenlets that wait on it. One runs at a time, and time passes only when all wait."""

from collections import deque
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from heapq import heappop, heappush
from itertools import count
from unittest.mock import patch

from greenlet import getcurrent, greenlet

from sursa_inbox import clock, threads

FIRST = -1  # among those who are due at one moment


class Killed(BaseException):
    """The function's process ends here."""


class Process:
    """Greenlets that die together: an invocation's, or a handler's. A child dies with its parent."""

    def __init__(self, time, function, parent=None):
        self.time, self.function, self.dead = time, function, bool(parent and parent.dead)
        self.invocation = parent.invocation if parent else self
        self.greenlets, self.children = [], []
        if parent:
            parent.children.append(self)

    def kill(self):
        if not self.dead:
            self.dead = True
            for each in self.greenlets:
                if each.process is self:  # one that is playing another function learns of it afterwards
                    self.time.wake(each, FIRST)
            for child in self.children:
                child.kill()


def current_process():
    return getattr(getcurrent(), "process", None)


def check_alive():
    if (process := current_process()) and process.dead:
        raise Killed


@contextmanager
def inside(process):
    """Run this greenlet as part of `process`, or of none."""
    me, outer = getcurrent(), current_process()
    me.process = process
    if process:
        process.greenlets.append(me)
    try:
        yield process
    finally:
        me.process = outer
        if process:
            process.greenlets.remove(me)


class Timer:
    def __init__(self, action):
        self.action = action

    def cancel(self):
        self.action = None


class VirtualClock:
    def __init__(self, start):
        self.moment = start
        self.tie_break = lambda: 0  # of those due at one moment, the lowest goes first, and then the earliest
        self._due, self._order, self._alive, self._errors = [], count(), {}, []
        self._root, self._hub, self._closed = getcurrent(), greenlet(self._run), False

    def now(self):
        return self.moment

    def advance(self, seconds=0, **span):
        """Suspend the caller for that long, while the others run."""
        self.wait(timedelta(seconds=seconds, **span))

    def after(self, seconds, action):
        """Call `action`, which must not wait, in that many seconds."""
        return self._book(self.moment + timedelta(seconds=max(seconds, 0)), action)

    def spawn(self, work, process=None):
        """Start a greenlet. Its error is raised in the test."""

        def run():
            try:
                with inside(process):
                    self._check()
                    work()
            except Killed:
                if process:
                    process.kill()
            except BaseException as error:
                self._errors.append(error)
            finally:
                del self._alive[started]

        started = greenlet(run, self._hub)
        self._alive[started] = None
        self._book(self.moment, started.switch)
        return started

    def wait(self, span=None):
        """Until `span` has passed or someone wakes the caller."""
        self._check()
        me, end = getcurrent(), None if span is None else self.moment + max(span, timedelta(0))
        if end and (not self._due or end < self._due[0][0]):
            self.moment = end
        else:
            me.alarm = self._book(end, me.switch) if end else Timer(None)
            self._hub.switch()
            me.alarm.cancel()
            me.alarm = None
        self._check()
        if me is self._root and not current_process():
            self.raise_errors()

    def wake(self, sleeper, rank=None):
        if alarm := getattr(sleeper, "alarm", None):
            alarm.cancel()
            sleeper.alarm = self._book(self.moment, sleeper.switch, rank)

    def raise_errors(self):
        if self._errors:
            raise self._errors.pop(0)

    @contextmanager
    def installed(self):
        """In the place of the inbox's clock and threads. At the end, what still runs is killed."""
        with (
            patch.multiple(clock, now=self.now, sleep=self.advance),
            patch.multiple(
                threads,
                start=lambda work: self.spawn(work, current_process()) and None,
                lock=partial(Lock, self),
                Mailbox=type("Mailbox", (Mailbox,), {"time": self}),
            ),
        ):
            try:
                yield self
            finally:
                self._closed = True
                for each in [*filter(None, self._alive), self._hub]:
                    each.parent = getcurrent()
                    with suppress(Killed):
                        each.throw(Killed)
        self.raise_errors()

    def _check(self):
        if self._closed:
            raise Killed
        check_alive()

    def _book(self, moment, action, rank=None):
        timer = Timer(action)
        heappush(self._due, (moment, self.tie_break() if rank is None else rank, next(self._order), timer))
        return timer

    def _run(self):
        while True:
            if not self._due:
                self._root.throw(RuntimeError("Everyone waits for someone else."))
                continue
            moment, _, _, timer = heappop(self._due)
            if timer.action:
                self.moment = max(self.moment, moment)
                timer.action()


class Mailbox:
    def __class_getitem__(cls, _):
        return cls

    def __init__(self, time=None):
        self.time, self._messages, self._waiting = time or self.time, deque(), []

    def put(self, message):
        self._messages.append(message)
        for each in self._waiting:
            self.time.wake(each)

    def get(self, seconds=None):
        end = None if seconds is None else self.time.now() + timedelta(seconds=max(seconds, 0))
        self._waiting.append(getcurrent())
        try:
            while not self._messages:
                self.time.wait(end and end - self.time.now())
                if end and self.time.now() >= end:
                    break
        finally:
            self._waiting.remove(getcurrent())
        return self._messages.popleft() if self._messages else None

    def get_all(self, seconds):
        if not self._messages:
            self._waiting.append(getcurrent())
            try:
                self.time.wait(timedelta(seconds=max(seconds, 0)))
            finally:
                self._waiting.remove(getcurrent())
        messages, self._messages = list(self._messages), deque()
        return messages


class Lock:
    def __init__(self, time):
        self._free = Mailbox(time)
        self._free.put(True)

    def __enter__(self):
        return self._free.get()

    def __exit__(self, *_):
        self._free.put(True)
