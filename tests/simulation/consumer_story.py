"""The consumers, what their handlers do, and the deploys that change them. Each notes it in the journal."""

from contextlib import contextmanager

from sursa_inbox import Consumer, GiveUp, RetryLater
from sursa_inbox.consumers.calls import Failed
from tests.simulation.administrator_story import AdministratorStory
from tests.simulation.journal import NEVER, Run
from tests.support.time import Killed, current_process

FAILING = ("copy", "count", "fickle", "newcomer", "paced", "batched")  # `steady` never fails by itself
# The seconds that calls take, and the share of schedules. The last uses up invocations, and is costly to play.
PACES = {(0, 0, 0.05): 50, (0, 0, 0, 0.05, 0.4, 1, 3): 30, (*[0] * 8, 0.4, 1, 10, 25): 16, (0, 10, 80, 80): 4}
BROKEN = Failed("SyntaxError", "")
# What brings `newcomer` its events: a module of its own, a place in that of `count`, or a second handler.
ADDITIONS = ("module", "consumer", "handler")


class ConsumerStory(AdministratorStory):
    def __init__(self, seed):
        super().__init__(seed)
        rng, world = self.rng, self.world
        self.running, self.unloaded = set(), {}
        [self.pace] = rng.choices(list(PACES), list(PACES.values()))
        self.failure_rate = rng.choice((0.03, 0.1, 0.2))
        self.deploy_weight = rng.choice((0.2, 0.4, 1.5))
        self.outgoing = []  # a deploy's effect in the journal, and the invocations that must end before it
        self.declare("copy", "skip")
        self.declare("count", "deliver", timeout=rng.choice((20, 90, 90)))
        self.declare("steady", "deliver")
        if rng.random() < 0.3:
            self.declare("fickle", rng.choice(("skip", "deliver")))
        self.addition = rng.choice(ADDITIONS)
        world.on_end = self.note_end

    def declare(self, name, late, timeout=20, mask="*", module=None):
        options = {"retry_for": 30} if name in FAILING else {}
        consumer = self.world.consumers[name] = Consumer(name, late=late, timeout=timeout, **options)
        consumer.module = module or f"consumers.{name}"
        consumer.on(mask)(lambda event, context: self.handle(consumer, event, context))
        self.journal.lates.setdefault(name, set()).add(late)
        if late == "skip":
            self.journal.skips_until[name] = NEVER

    def declare_consumers(self):
        """Those that depend on a setting, which a test may overrule."""
        if self.addition == "handler":
            self.declare("newcomer", self.rng.choice(("skip", "deliver")), mask="announcement.read")
            self.journal.joined["newcomer"] = NEVER

    # Handlers

    def handle(self, consumer, event, context):
        if run := self.note_run(consumer, event, context):
            with self.alone(consumer.name, event.object.id, run):
                self.take_time(consumer.timeout)
                self.maybe_fail(consumer.name, run.event.text)
            run.succeeded, current_process().run = True, run

    def note_run(self, consumer, event, context):
        if event.id not in self.journal.events:
            self.note_unknown(event)
            return None
        sent, invoked = self.journal.events[event.id], current_process().invocation.started
        tick, now = self.world.tick(), self.world.time.now()
        run = Run(consumer.name, consumer.late, sent, context.order, context.replay, tick, invoked, now)
        run.key = context.idempotency_key
        self.journal.runs.append(run)
        self.note_joined(consumer.name)
        return run

    def note_unknown(self, event):
        if event.type == "webhook.test":
            self.journal.tests_run.add(event.id)
        else:
            self.journal.strays.append(f"{event.type} {event.id}")

    def maybe_fail(self, name, text):
        rng = self.rng
        if self.troubled and name in FAILING and rng.random() < self.failure_rate:
            errors = ValueError(), ValueError(text), Killed(), RetryLater(rng.choice((2, 20)))
            if error := rng.choice((*errors, GiveUp(text), None)):
                raise error
            self.world.time.wait()  # it hangs, and its lane is not free until it has been stopped

    @contextmanager
    def alone(self, name, card, call):
        if (name, card) in self.running:
            self.journal.overlaps.append(call)
        self.running.add((name, card))
        try:
            yield
        finally:
            self.running.discard((name, card))

    def take_time(self, timeout):
        if self.troubled and self.rng.random() < 0.1:
            self.world.someone_else()
        self.world.time.advance(min(self.rng.choice(self.pace), timeout - 5))

    # Deploys. Invocations that have started go on with the old code.

    def deploy(self):
        world, rng = self.world, self.rng
        action = rng.choice(("break", "break", "add", "late"))
        if world.broken and rng.random() < 0.6:
            self.fix_imports()
        elif action == "add" and self.addition:
            self.add_consumer(broken=rng.random() < 0.4)
        elif action == "late" and "fickle" in world.consumers:
            world.struck["late= changed"] += 1
            self.declare("fickle", "deliver" if world.consumers["fickle"].late == "skip" else "skip")
            self.after_old_invocations(self.note_skipping_ended)
        elif "count" in world.consumers:
            self.break_import("consumers.count")

    def add_consumer(self, broken):
        world, addition, self.addition = self.world, self.addition, None
        world.struck[f"{addition} added"] += 1
        module = "consumers.count" if addition == "consumer" else "consumers.newcomer"
        [late] = self.journal.lates.get("newcomer") or [self.rng.choice(("skip", "deliver"))]
        self.declare("newcomer", late, module=module)
        self.journal.joined["newcomer"] = NEVER
        self.after_old_invocations(lambda: self.note_joined("newcomer"))
        if broken or module in world.broken:
            self.break_import(module)

    def break_import(self, module):
        world = self.world
        world.struck["import broken"] += 1
        for name in [name for name, consumer in world.consumers.items() if consumer.module == module]:
            self.unloaded[name] = world.consumers.pop(name)
        world.broken[module] = BROKEN

    def fix_imports(self):
        self.world.consumers |= self.unloaded
        self.world.broken, self.unloaded = {}, {}

    def after_old_invocations(self, effect):
        self.outgoing.append(
            (effect, {each for each in self.world.invocations if each.function == "Processor"})
        )
        self.note_end(None)

    def note_end(self, invocation):
        for effect, old in list(self.outgoing):
            old.discard(invocation)
            if not old:
                self.outgoing.remove((effect, old))
                effect()

    def note_joined(self, name):
        """A new consumer is owed events once it has run, or once no old code is left to close them."""
        if self.journal.joined.get(name) == NEVER:
            self.journal.joined[name] = self.world.tick()

    def note_skipping_ended(self):
        if self.world.consumers["fickle"].late == "deliver" and not self.outgoing:
            self.journal.skips_until["fickle"] = self.world.tick()
