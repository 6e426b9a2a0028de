"""Consumers with a debounce or timers. Their handlers have steps."""

from random import Random

from sursa_inbox import Consumer
from tests.simulation.journal import StepRun, Waits
from tests.simulation.limited_story import LimitedStory
from tests.support.time import current_process

SHARES = {"debounced": 0.4, "timed": 0.4}  # of the schedules that have each
SAVES, REMOVAL, OTHER = ("card.created", "card.updated"), "card.deleted", "card.viewed"


class TimedStory(LimitedStory):
    def __init__(self, seed):
        super().__init__(seed)
        self.timing_rng = rng = Random(f"timing {seed}")
        self.timed = tuple(name for name, share in SHARES.items() if rng.random() < share)
        self.quiet_seconds, self.timer_seconds = rng.choice((1, 4, 60, 900)), (0, 3, 40, 700, 5 * 3600)

    @property
    def operated(self):
        return *super().operated, *self.timed

    def declare_consumers(self):
        super().declare_consumers()
        rng = self.timing_rng
        for name in self.timed:
            late = "skip" if name == "debounced" else rng.choice(("skip", "deliver"))
            consumer = Consumer(name, late=late, retry_for=30, rate=rng.choice((None, None, "5/s")))
            consumer.module = rng.choice((f"consumers.{name}", "consumers.count"))  # which deploys break
            self.world.consumers[name] = consumer
            (self.declare_debounce if name == "debounced" else self.declare_timers)(consumer, rng)

    def declare_debounce(self, consumer, rng):
        unless, others = (
            rng.choice(((), (REMOVAL,), (REMOVAL, OTHER))),
            rng.choice(((), (REMOVAL,), (OTHER,))),
        )
        quiet = self.quiet_seconds
        options = {"debounce": quiet, "max_wait": quiet * rng.choice((1, 3, 10)), "unless": unless or None}
        if not others and rng.random() < 0.5:
            consumer.batch(*SAVES, size=3, wait=rng.choice((0, 3)), **options)(
                lambda batch: self.handle_batch(consumer, batch)
            )
        else:
            consumer.on(*SAVES, **options)(self.with_steps(consumer))
        if others:
            consumer.on(*others)(self.with_steps(consumer))
        self.journal.debounce = Waits(SAVES, quiet, unless, options["max_wait"], others)

    def declare_timers(self, consumer, rng):
        for name, unless in {"plain": (), "cancelled": (REMOVAL, OTHER), "restarted": SAVES[1:]}.items():
            if name == "cancelled" or rng.random() < 0.4:
                waits = self.journal.timers[name] = Waits(SAVES[1:], rng.choice(self.timer_seconds), unless)
                declare = consumer.after(*waits.types, wait=waits.seconds, unless=unless or None, name=name)
                declare(self.with_steps(consumer, name))
        if (kind := rng.choice(("none", "on", "batch"))) == "on":
            consumer.on("card.*")(self.with_steps(consumer))
        elif kind == "batch":
            consumer.batch("card.*", size=3, wait=3)(lambda batch: self.handle_batch(consumer, batch))
        self.journal.has_handler_beside_timers = kind != "none"

    def with_steps(self, consumer, timer=None):
        def handle(event, context):
            if not (run := self.note_run(consumer, event, context)):
                return
            run.timer = timer
            self.world.struck["timer fired" if timer else f"call with steps ({consumer.name})"] += 1
            with self.alone(consumer.name, event.object.id, run):
                for name in ("first", "second")[: self.rng.choice((0, 1, 2))]:
                    self.take_step(run, context, name)
                self.take_time(consumer.timeout)
                self.maybe_fail("copy", run.event.text)
            run.succeeded, current_process().run = True, run

        return handle

    def take_step(self, run, context, name):
        def work():
            self.journal.steps.append(step)
            return [run.event.text, name]

        step = StepRun(run, name)
        assert context.step(name, work) == [run.event.text, name]
        step.returned = self.world.tick()
