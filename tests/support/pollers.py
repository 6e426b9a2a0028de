"""What AWS does by itself: Lambda polls both queues within their limits, and a schedule starts the sweeper.

A function's own long polls wait here too. Each has the same chance of a message as each of Lambda's free slots.
"""

from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from math import inf
from random import Random

from sursa_inbox_tools.memory_aws import lambda_event
from tests.support.time import Killed, Mailbox, Timer, current_process

BATCH = 10
SWEEP_SECONDS = 60
MOMENT = 1e-6  # keeps a timer from coming early through rounding


class Pollers:
    def __init__(self, world, seed):
        self.world, self.on, self.busy, self.next_sweep = world, False, Counter(), 0
        limits = world.template.event_sources()
        self.slots = {world.notices: limits["Queue"], world.wakes: limits["WakeQueue"]}
        self.invocations, self.seconds = Counter(), Counter()  # by function, as Lambda bills them
        self.long_polls = {queue: [] for queue in self.slots}
        self._rng, self._next_look = Random(seed), {}
        world.aws.long_poll = self._long_poll
        for queue in self.slots:
            queue.on_change = partial(self._look_at, queue)

    @contextmanager
    def running(self):
        self.on = True
        for queue in self.slots:
            self._look_at(queue, queue.now())
        self._sweep_at(self.next_sweep)
        try:
            yield
        finally:
            self.on = False
            self._sweep.cancel()

    def _long_poll(self, queue, receive, seconds):
        """As on AWS, the poll of a function that has ended meanwhile still takes messages."""
        reply, polls = Mailbox(self.world.time), self.long_polls[queue]

        def end(messages):
            timeout.cancel()
            polls.remove(take)
            reply.put(messages)

        def take():
            if messages := receive():
                end(messages)
            return messages

        timeout = self.world.time.after(seconds, lambda: end([]))
        polls.append(take)
        self._look_at(queue, queue.next_visible_at())
        return reply.get()

    def _takers(self, queue):
        free = self.slots[queue] - self.busy[queue] if self.on else 0
        return self.long_polls[queue] + [partial(self._take_for_lambda, queue)] * free

    def _look_at(self, queue, moment):
        planned, timer = self._next_look.get(queue) or (inf, Timer(None))
        if moment < planned and self._takers(queue):
            timer.cancel()
            wait = moment - queue.now()
            timer = self.world.time.after(wait + MOMENT if wait > 0 else 0, lambda: self._hand_out(queue))
            self._next_look[queue] = moment, timer

    def _hand_out(self, queue):
        del self._next_look[queue]
        while takers := self._takers(queue):
            if not self._rng.choice(takers)():
                self._look_at(queue, queue.next_visible_at())
                break

    def _take_for_lambda(self, queue):
        if batch := queue.receive(BATCH):
            self.busy[queue] += 1
            self.world.spawn(partial(self._process, queue, lambda_event(queue, batch)))
        return batch

    def _process(self, queue, event):
        with suppress(Killed):
            self._invoke("Processor", event)
            for record in event["Records"]:
                queue.delete_by_handle(record["receiptHandle"])
        self.busy[queue] -= 1
        self._look_at(queue, queue.now())

    def _sweep_at(self, moment):
        def sweep():
            with suppress(Killed):
                self._invoke("Sweeper", {})

        def start():
            self.world.spawn(sweep)
            self._sweep_at(self.world.aws.now() + SWEEP_SECONDS)

        self.next_sweep, self._sweep = moment, self.world.time.after(moment - self.world.aws.now(), start)

    def _invoke(self, name, payload):
        world, began = self.world, self.world.aws.now()

        def run():
            timeout = world.time.after(world.timeouts[name], current_process().kill)
            try:
                world.functions.invoke(name, payload)
            finally:
                timeout.cancel()
                self.invocations[name] += 1
                self.seconds[name] += world.aws.now() - began

        world.as_function(name, run)
