"""What AWS does by itself: Lambda polls both queues within their limits, and a schedule starts the sweeper."""

from collections import Counter
from contextlib import contextmanager, suppress

from sursa_inbox_tools.dev.functions import queue_batch
from tests.support.time import Killed, current_process

BATCH = 10
SWEEP_SECONDS = 60
MOMENT = 1e-6  # keeps a timer from coming early through rounding


class Pollers:
    def __init__(self, world):
        self.world, self.on, self.busy, self.next_sweep = world, False, Counter(), 0
        limits = world.template.event_sources()
        self.slots = {world.notices: limits["Queue"], world.wakes: limits["WakeQueue"]}
        self.invocations, self.seconds = Counter(), Counter()  # by function, as Lambda bills them
        world.aws.on_send = self.watch

    @contextmanager
    def running(self):
        self.on = True
        for queue in self.slots:
            for message in {message.visible_at: message for message in queue.messages}.values():
                self.watch(queue, message)
        self._sweep_at(self.next_sweep)
        try:
            yield
        finally:
            self.on = False
            self._sweep.cancel()

    def watch(self, queue, message):
        if self.on:
            wait = message.visible_at - queue.now()
            self.world.time.after(wait + MOMENT if wait > 0 else 0, lambda: self._poll(queue))

    def _poll(self, queue):
        while self.on and self.busy[queue] < self.slots[queue] and (batch := queue.receive(BATCH)):
            self.busy[queue] += 1
            self.world.spawn(lambda batch=batch: self._process(queue, batch))

    def _process(self, queue, batch):
        try:
            self._invoke("Processor", queue_batch([message.body for message in batch]))
            queue.delete(batch)
        except Killed:
            self.watch(queue, batch[0])
        self.busy[queue] -= 1
        self._poll(queue)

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
