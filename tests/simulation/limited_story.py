"""Consumers with a rate, a concurrency or batches, and the deploys that change those limits."""

from collections import defaultdict
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from random import Random

from sursa_inbox import Consumer, GiveUp, RetryLater
from sursa_inbox.model.consumers.spec import LARGEST_BATCH_BYTES
from tests.simulation.journal import NEVER, LimitedCall
from tests.simulation.mirror_story import MirrorStory
from tests.support.time import current_process

INTERVALS = {
    None: 0,
    "5/s": 0.2,
    "1/s": 1,
    "20/min": 3,
    "300/h": 12,
    "3/h": 1200,
}  # the last outlasts a lease
SHARES = {"paced": 0.5, "batched": 0.5, "mirror": 0.3}  # of the schedules in which each has limits
LONG_CALLS = (130, 250, 550)


class LimitedStory(MirrorStory):
    def __init__(self, seed):
        super().__init__(seed)
        rng = Random(f"limits {seed}")
        self.limited = tuple(name for name, share in SHARES.items() if rng.random() < share)
        self.long_share = rng.choice((0, 0, 0.1))  # of calls, which take minutes
        self.rates, self.concurrencies = tuple(INTERVALS), (None, 1, 2, 3)
        self.batch_bytes = rng.choice((LARGEST_BATCH_BYTES, LARGEST_BATCH_BYTES, 1500))  # about three events
        self.calling = defaultdict(list)

    @property
    def operated(self):
        """The consumers that the operator retries, replays, skips and pauses."""
        return "copy", "copy", "count", *(name for name in self.limited if name != "mirror")

    def declare_consumers(self):
        super().declare_consumers()
        for name in self.limited:
            late = self.rng.choice(("skip", "deliver"))
            self.declare_with_limits(name, late)
            if name != "mirror":
                self.journal.lates[name] = {late}
                self.journal.skips_until[name] = NEVER if late == "skip" else 0

    def declare_with_limits(self, name, late):
        rng = self.rng
        rate, concurrency = rng.choice(self.rates), rng.choice(self.concurrencies)
        size, wait = rng.choice((2, 5, 100)), rng.choice((0, 0, 3, 90))
        if name == "paced":
            size, concurrency = 1, concurrency or (None if rate else 2)
        options = {"rate": rate, "concurrency": concurrency, "timeout": 600 if self.long_share else 20}
        limits = {"interval": timedelta(seconds=INTERVALS[rate]), "concurrency": concurrency or NEVER}

        def limited(handler):
            def call(*arguments):
                events = 1 if size == 1 else len(*arguments)
                items = current_process().call.items if size > 1 else ()
                excess = sum(len(item.body) for item in items) - self.batch_bytes
                with self.counted(name, events=events, size=size, excess_bytes=excess, **limits):
                    handler(consumer, *arguments)

            return call

        if name == "mirror":
            consumer = self.new_mirror(**options)
            consumer.sync_batch(size=size, wait=wait)(limited(self.sync_batch))
        else:
            consumer = Consumer(name, late=late, retry_for=30, **options)
            if name == "paced":
                consumer.on("*")(limited(self.handle))
            else:
                consumer.batch("*", size=size, wait=wait)(limited(self.handle_batch))
        self.world.consumers[name] = consumer

    def deploy(self):
        if self.limited and self.rng.random() < 0.4:
            self.world.struck["limits changed"] += 1
            name = self.rng.choice(self.limited)
            self.declare_with_limits(name, self.world.consumers[name].late)
        else:
            super().deploy()

    def lift_the_slowest_rate(self):
        """Working off a backlog at that rate would take most of a schedule's real time."""
        slowest = max(INTERVALS.values())
        self.rates = tuple(rate for rate in self.rates if INTERVALS[rate] < slowest) or ("1/s",)
        for name in self.limited:
            if (consumer := self.world.consumers[name]).interval == slowest:
                self.declare_with_limits(name, consumer.late)

    # Handlers

    @contextmanager
    def counted(self, name, **fields):
        call = LimitedCall(name, self.world.time.now(), beside=tuple(self.calling[name]), **fields)
        self.journal.limited_calls.append(call)
        self.world.struck[f"call with limits ({name})"] += 1
        self.calling[name].append(call)
        try:
            if self.troubled and name != "mirror" and self.rng.random() < self.failure_rate / 5:
                raise RetryLater(self.rng.choice((2, 20)), whole_consumer=True)
            yield
        finally:
            self.calling[name].remove(call)

    def take_time(self, timeout):
        if timeout > max(LONG_CALLS) and self.troubled and self.rng.random() < self.long_share:
            self.world.struck["call of minutes"] += 1
            self.world.time.advance(self.rng.choice(LONG_CALLS))
        else:
            super().take_time(timeout)

    def handle_batch(self, consumer, batch):
        rng, done, stopped = self.rng, [], set()
        runs = [(event, run) for event, context in batch if (run := self.note_run(consumer, event, context))]
        with self.alone_on(consumer.name, {run.event.object: run for _, run in runs}):
            self.take_time(consumer.timeout)
            self.maybe_fail(consumer.name, runs[0][1].event.text if len(runs) == 1 else "")
        for event, run in runs:
            if self.troubled and rng.random() < self.failure_rate / 2:
                text = run.event.text
                batch.fail(event, rng.choice((ValueError(text), RetryLater(2), GiveUp(text))))
                stopped.add(run.event.object)
            elif run.event.object not in stopped:
                run.succeeded = True
                done.append(run)
        current_process().runs = done

    def sync_batch(self, mirror, cards):
        calls = {card: self.note_mirror_call(card, fields) for card, fields in cards.items()}
        with self.alone_on("mirror", calls):
            self.write_copies(calls.values(), mirror.timeout)

    @contextmanager
    def alone_on(self, name, calls):
        with ExitStack() as stack:
            for card, call in calls.items():
                stack.enter_context(self.alone(name, card, call))
            yield
