"""What the schedules and the operator may do next. Each step notes it in the journal."""

from contextlib import suppress

from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.errors import InboxError
from sursa_inbox_tools.simulator import Response
from tests.simulation.journal import Erasure, Pause
from tests.simulation.mirror_story import KILLED
from tests.simulation.timed_story import TimedStory

EVENTS = 60
COMMANDS = ("retry", "retry all", "replay", "replay", "replay all", "skip", "pause", "resume", "resume")


class Story(TimedStory):
    def __init__(self, seed):
        super().__init__(seed)
        self.events, self.commands = EVENTS, COMMANDS
        self.rotation, self.retirements = None, []
        self.redelivers = self.rng.random() < 0.5
        self.erases = self.rng.random() < 0.4
        self.fault_rate = self.rng.choice((0.003, 0.01, 0.04, 0.1))
        self.duplicate_share = self.rng.choice((0, 0.1, 0.5))
        self.world.someone_else = self.someone_else

    def start(self, step):
        """There is one operator, and one rotation at a time."""
        if step not in (self.operate, self.rotate) or step not in self.world.tasks:
            self.world.start(step)

    def pass_time(self):
        """Often with the schedules at work after it."""
        self.world.time.advance(seconds := self.rng.choice((2, 10, 70, 400, 1000, 1000)))
        if self.rng.random() < 0.5:
            self.start(self.reconcile if seconds == 1000 else self.sweep)

    # The inbox

    def process(self):
        world, rng = self.world, self.rng
        most, twice = rng.choice((1, 3, 10)), rng.random() < self.duplicate_share
        any(world.process_batch(queue, most, twice) for queue in rng.sample((world.notices, world.wakes), 2))

    def sweep(self):
        self.world.attempt("Sweeper", {"job_seconds": 0})

    def reconcile(self):
        if self.troubled and self.rng.random() < 0.3:
            self.sursa.fail("cursor=", Response(500), after=self.rng.randrange(2), times=4)
        look = self.begin()
        if (report := self.world.attempt("Reconciler", {})) and report["status"] not in ("off", "busy"):
            self.journal.looks.append(self.end(look))

    def change_scope_twice(self):
        """The second change comes while the inbox still acts on the first."""
        for _ in range(2):
            if self.troubled:
                self.change_scope()
                self.reconcile()

    def someone_else(self):
        others = [
            self.emit,
            self.sursa.deliver,
            self.sursa.deliver,
            self.process,
            self.process,
            self.sweep,
            self.reconcile,
            *[self.operate] * 4,
            *[self.administer] * bool(self.administrator_weight),
            *[self.edit_quietly] * bool(self.quiet_weight),
        ]
        if self.troubled and len(self.journal.events) < self.events:
            self.start(self.rng.choice(others))

    # People

    def operate(self):
        events = [event for event in self.journal.events.values() if event.meant]
        if not events or self.rng.random() < 0.25:
            self.tend_mirrors()
            return
        if self.erases and self.rng.random() < 0.2:
            self.erase()
            return
        name, event = self.rng.choice(self.operated), self.rng.choice(events[-8:]).id
        action = self.rng.choice(self.commands)
        # Mostly an event that the command makes sense for.
        fitting = [
            run for run in self.journal.runs if run.consumer == name and run.succeeded == (action == "replay")
        ]
        if fitting and self.rng.random() < 0.9:
            event = self.rng.choice(fitting[-4:]).event.id
        self.world.struck[action] += 1
        tick = self.world.tick()
        if action.endswith(" all"):
            self.command(
                action.split()[0], "--consumer", name, "--detach", *["--all"] * (action == "retry all")
            )
        elif action == "pause":
            self.pause(name)
        elif action == "resume":
            self.note_resuming(name)
            self.command(action, name)
        elif action == "skip":
            if (
                output := self.command(action, event, "--consumer", name)
            ) == KILLED or "Skip 1 event" in output:
                self.journal.skips[name, event] = tick
        elif "Sent" in self.command(action, event, "--consumer", name) and action == "replay":
            self.journal.replays.append((name, event, tick))

    def pause(self, name):
        if self.command("pause", name) != KILLED and self.exit_code == 0:
            self.journal.pauses.append(Pause(name, self.world.time.now()))

    def note_resuming(self, name):
        for pause in self.journal.pauses:
            if pause.consumer == name:
                pause.until = min(pause.until, self.world.tick())

    def erase(self):
        events, whole = self.journal.events.values(), self.rng.random() < 0.4
        event = self.rng.choice(list(events)[-8:])
        named = [each for each in events if each is event or (whole and each.object == event.object)]
        self.world.struck["erase an object" if whole else "erase an event"] += 1
        subject = f"{event.object_type}:{event.object}"
        output = self.command("erase", *("--object", subject) if whole else [event.id])
        if "cannot be undone" in output or output == KILLED:
            self.journal.maybe_erased.add(event)
            if whole:
                self.journal.objects_erased[event.object] = self.world.time.now().isoformat()[:19] + "Z"
        if output.splitlines()[-1].startswith("Erased") and output.endswith(".\n"):
            for each in named:
                self.journal.erasures.append(Erasure(each, self.world.tick(), self.world.time.now()))

    def rotate(self, start=True):
        """One try of each execution's next step."""
        world = self.world
        if start and not self.rotation:
            world.struck["rotation"] += 1
            self.rotation = {
                "step": "rotate",
                "execution": str(world.tick()),
                "request": {"overlap_hours": self.rng.choice((0, 1))},
            }
        if self.rotation and (result := world.attempt("Rotator", self.rotation)):
            self.rotation = None
            self.retirements.append((world.aws.now() + result["wait_seconds"], result))
        for due, result in list(self.retirements):
            if due <= world.aws.now():
                with suppress(InboxError, *AWS_ERRORS):
                    world.invoke("Rotator", {"step": "retire", "request": result})
                    if not world.fault_rate:
                        self.retirements.remove((due, result))
