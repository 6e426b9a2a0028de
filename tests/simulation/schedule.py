"""One seeded schedule: a random story under faults, then a quiet time, then the verdict."""

import json
import os
import random
from contextlib import suppress
from datetime import datetime
from unittest.mock import patch

from sursa_inbox import Consumer, GiveUp, Mirror, RetryLater
from sursa_inbox.aws import lanes as lane_rows
from sursa_inbox.consuming.calls import Failed
from sursa_inbox.processing import backlog
from sursa_inbox_tools.simulator import Answer
from tests.simulation import checker
from tests.simulation.checker import Journal, Run, Sent, Violation, require
from tests.simulation.faults import FaultyWorld
from tests.support.world import Hang, Killed

EVENTS = 21
LATE = {"copy": "skip", "count": "deliver", "steady": "deliver"}  # `steady` never fails by itself
HIDDEN = "not for this endpoint"


def play(seed):
    """Returns how many events were sent, and the faults that struck."""
    schedule = Schedule(seed)
    entropy = random.Random(seed).randbytes
    random.seed(seed)
    with (
        schedule.world.running(),
        patch.object(os, "urandom", entropy),
        patch.object(random, "_urandom", entropy),
        patch.object(backlog, "PORTION", schedule.rng.choice((2, 90))),
    ):
        try:
            schedule.play()
        except Exception as error:
            kind = Violation if isinstance(error, Violation) else RuntimeError
            raise kind(f"Seed {seed} (make soak SEED={seed}): {error}") from error
    return len(schedule.journal.events), schedule.world.struck


class Schedule:
    def __init__(self, seed):
        self.world = world = FaultyWorld(seed)
        self.rng, self.sursa, self.journal = world.rng, world.sursa, Journal()
        self.troubled, self.down, self.days_left = True, False, 20
        self.running, self.copy, self.rotation, self.retirements = set(), {}, None, []
        self.cards = [f"c{n}" for n in range(self.rng.choice((1, 2, 4)))]
        self.sursa.feed_order = self.rng.choice(("oldest", "newest"))
        self.sursa.tie_order = self.rng.choice(("true", "reversed", "shuffled"))
        self.sursa.page_size = self.rng.choice((1, 3, 200))
        self.redelivers = self.rng.random() < 0.5
        self.missed_share = self.rng.choice((0, 0.2, 0.7, 1))
        self.request, world.request, world.someone_else = world.request, self.receive, self.someone_else
        for name, late in LATE.items():
            world.consumers[name] = Consumer(name, late=late, **{} if name == "steady" else {"retry_for": 30})
            world.consumers[name].on("*")(lambda event, context, name=name: self.handle(name, event, context))
        world.consumers["mirror"] = Mirror("mirror", "card")
        world.consumers["mirror"].sync(lambda name, card: self.copy.update({name: card and card["version"]}))

    def play(self):
        world, rng = self.world, self.rng
        world.connect(
            collections=("support",), data_profile=rng.choice((None, None, "public")), thin=rng.random() < 0.2
        )
        self.sursa.hide("public", "card", "hidden")
        world.fault_rate = rng.choice((0.01, 0.04, 0.12))
        steps = {
            self.emit: 8,
            self.sursa.deliver: 6,
            self.process: 7,
            self.sweep: 2,
            self.reconcile: 2,
            self.pass_time: 3,
        }
        steps |= {self.redeliver: 2, self.operate: 3, self.rotate: 0.5, self.outage: 0.6, self.deploy: 0.4}
        while len(self.journal.events) < EVENTS:
            rng.choices(list(steps), list(steps.values()))[0]()
            self.check_due_times()

        world.fault_rate, self.troubled, self.down = 0, False, False
        self.settle()
        self.check("steady")  # P5: whatever became of the others
        for event in self.journal.events.values():  # someone redelivers by hand what the feed had to bring
            if event.in_scope and event.acknowledged == checker.NEVER and self.redelivers:
                self.sursa.redeliver(world.endpoint, event.id)
        self.mend()
        self.settle()
        for name in LATE:
            self.check(name)
        self.check_the_end()

    # Sursa

    def emit(self):
        rng, gap = self.rng, self.rng.choice((0, 0, 1, 1, 5))
        self.world.time.advance(gap)
        card = rng.choices(
            (*self.cards, "finance", "hidden"), [10 / len(self.cards)] * len(self.cards) + [1, 1]
        )[0]
        kind = "card.deleted" if card != "c0" and rng.random() < 0.1 else "card.updated"
        place = {
            "collection": "finance" if card == "finance" else "support",
            "text": "x" * 70_000 * (rng.random() < 0.01),
        }
        event = self.sursa.emit(kind, card, deliver=rng.random() >= self.missed_share, **place)
        in_scope = self.sursa.could_receive(self.world.endpoint, event)
        event["data"]["note"] = "" if in_scope else HIDDEN
        sequence = self.sursa.feed.by_id[event["id"]].sequence
        self.journal.events[event["id"]] = Sent(event["id"], card, event["created_at"], sequence, in_scope)

    def receive(self, headers, body):
        if self.down:
            return Answer(502)
        event = self.journal.events.get(json.loads(body)["id"]) or Sent("", "", "", 0, True)
        self.withheld()
        event.tried = min(event.tried, self.world.tick())
        if (answer := self.request(headers, body)).status == 204:
            event.acknowledged = min(event.acknowledged, self.world.tick())
        return answer

    def redeliver(self):
        if self.rng.random() < 0.3:
            self.sursa.lose_answers()
        elif events := [event for event in self.journal.events.values() if event.in_scope]:
            self.sursa.redeliver(self.world.endpoint, self.rng.choice(events[-6:]).id)

    def outage(self):
        """Of the endpoint, perhaps until Sursa gives up, or of Sursa's API."""
        if self.rng.random() < 0.5:
            self.sursa.fail(
                "/v1/", Answer(self.rng.choice((0, 429, 500))), after=self.rng.randrange(4), times=4
            )
            return
        self.down = not self.down
        if self.down and self.days_left > 4 and self.rng.random() < 0.5:
            self.days_left -= 4
            self.world.struck["long outage"] += 1
            for _ in range(10):
                self.world.time.moment = max(
                    self.sursa.next_attempt_at() or self.world.time.now(), self.world.time.now()
                )
                self.sursa.deliver()

    def pass_time(self):
        """Often with the schedules at work after it."""
        self.world.time.advance(seconds := self.rng.choice((2, 10, 70, 400, 1000, 1000)))
        if self.rng.random() < 0.5:
            self.reconcile() if seconds == 1000 else self.sweep()

    # The inbox

    def process(self):
        self.world.process_batch(self.rng.choice((1, 3, 10)))

    def sweep(self):
        self.world.attempt("Sweeper", {"job_seconds": 0})

    def reconcile(self):
        if self.troubled and self.rng.random() < 0.3:
            self.sursa.fail("cursor=", Answer(500), after=self.rng.randrange(2), times=4)
        self.world.attempt("Reconciler", {})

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
        ]
        self.rng.choice(others)()

    def handle(self, name, event, context):
        world, invocation = self.world, self.world.stack[-1]
        world.check_alive()
        run = Run(
            name,
            self.journal.events[event.id],
            context.order,
            context.replay,
            world.tick(),
            invocation.started,
        )
        self.journal.runs.append(run)
        if (lane := (name, event.object.id)) in self.running:
            self.journal.overlaps.append(run)
        self.running.add(lane)
        try:
            if self.troubled and self.rng.random() < 0.15 and len(world.stack) < 3:
                self.someone_else()
        except Exception as error:  # the inbox would take it for the handler's own failure
            self.journal.overlaps.append(error)
        finally:
            self.running.discard(lane)
        if self.troubled and name != "steady" and self.rng.random() < 0.2:
            raise self.rng.choice(
                (ValueError(), ValueError(), Hang(), Killed(), RetryLater(20), GiveUp("no"))
            )
        run.succeeded, invocation.unrecorded = True, run

    # People

    def command(self, *arguments):
        """Whether it reported success."""
        with suppress(Killed):
            return "Sent" in self.world.cli(*arguments, "--yes", code=None)

    def operate(self):
        events = [event for event in self.journal.events.values() if event.in_scope]
        if not events or any(each.function == "Operator" for each in self.world.stack):
            return
        name, event = self.rng.choice(("copy", "copy", "count")), self.rng.choice(events[-8:]).id
        action = self.rng.choice(
            (
                "retry",
                "retry all",
                "replay",
                "replay",
                "replay all",
                "skip",
                "pause",
                "resume",
                "resume",
                "sync",
            )
        )
        # Mostly an event that the command makes sense for.
        fitting = [
            run for run in self.journal.runs if run.consumer == name and run.succeeded == (action == "replay")
        ]
        if fitting and self.rng.random() < 0.9:
            event = self.rng.choice(fitting[-4:]).event.id
        self.world.struck[action] += 1
        tick = self.world.tick()
        if action == "skip":
            self.journal.skips.add((name, event))
        if action.endswith(" all"):
            self.command(
                action.split()[0], "--consumer", name, "--detach", *["--all"] * (action == "retry all")
            )
        elif action in ("pause", "resume"):
            self.command(action, name)
        elif action == "sync":
            self.command("sync", "mirror", "--detach")
        elif self.command(action, event, "--consumer", name) and action == "replay":
            self.journal.replays.append((name, event, tick))

    def deploy(self):
        """`count` stops importing, or does again."""
        world = self.world
        if world.stack:
            return
        if world.broken:
            world.consumers["count"], world.broken = self.unloaded, {}
        else:
            self.unloaded, world.broken = (
                world.consumers.pop("count"),
                {"consumers.count": Failed("SyntaxError", "")},
            )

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
                with suppress(Exception):
                    world.invoke("Rotator", {"step": "retire", "request": result})
                    if not world.fault_rate:
                        self.retirements.remove((due, result))

    def mend(self):
        if self.world.broken:
            self.deploy()
        for name in ("copy", "count"):
            self.world.cli("resume", name, "--yes")
        self.settle()
        while parked := sorted(
            {item["sk"][5:] for item in self.world.items() if item.get("agenda") == "parked"}
        ):
            for name in parked:
                self.world.cli("retry", "--all", "--consumer", name, "--yes", "--rate", "50")
            self.settle()

    # The end

    def settle(self):
        """Run the schedules, skipping to the next time at which anything is due."""
        world = self.world
        for turn in range(80):
            self.rotate(start=False)
            self.sursa.deliver()
            if turn < 2 or world.endpoint.status != "active" or not self.feed_is_read():
                self.reconcile()
            self.sweep()
            world.process()
            self.check_due_times()
            stuck = ("lane#*", "lane#count") if world.broken else ()
            due = [
                datetime.fromisoformat(i["due_at"])
                for i in world.items()
                if i.get("agenda") in ("events", "lanes") and i["sk"] not in stuck
            ]
            due += filter(None, [self.sursa.next_attempt_at()])
            busy = (
                world.aws.messages
                or self.rotation
                or self.retirements
                or world.inbox.jobs.running()
                or world.table.lagging
            )
            if (
                busy
                or world.endpoint.status != "active"
                or not self.feed_is_read()
                or any(i.get("state") == "held" for i in world.items())
            ):
                world.time.advance(minutes=16)
            elif due:
                world.time.moment = max(min(due), world.time.now())
            else:
                return
            world.time.advance(1)
        raise Violation("P2: the work does not come to an end")

    def feed_is_read(self):
        progress = self.world.inbox.setup.progress.read()
        return not progress.window and progress.checkpoint.isoformat() > self.sursa.events[-1]["created_at"]

    def withheld(self):
        rows = self.world.table.main.items.values()
        listed = {row["id"]["S"] for row in rows if row.get("state") == {"S": "withheld"}}
        require(
            not listed or self.world.endpoint.data_profile,
            "P6",
            f"{listed} prove themselves, yet are withheld",
        )
        self.journal.ever_withheld |= listed
        return listed

    def check(self, name):
        checker.check(self.journal, name, LATE[name], self.withheld())

    def check_due_times(self):
        items = self.world.items()
        lanes = (lane_rows._from_item(item) for item in items if "lane" in item)
        checker.check_due_times(items, {(lane.partition, lane.consumer): lane for lane in lanes})

    def check_the_end(self):
        world = self.world
        require(not world.unfinished(), "P2", f"unfinished: {world.unfinished()}")
        require(
            HIDDEN not in repr((world.items(), world.aws.objects)),
            "P7",
            "data from outside the scope is stored",
        )
        require(
            world.inbox.signing_secret.read() == world.endpoint.secret,
            "P1",
            "the stored secret is not Sursa's alone",
        )
        withheld = {self.journal.events[name].object for name in self.withheld()}
        for card in {event.object for event in self.journal.events.values() if event.in_scope} - withheld:
            version = self.sursa.objects.get(("card", card), {}).get("version")
            require(
                self.copy.get(card, "nothing") == version,
                "P6",
                f"the mirror has {self.copy.get(card)} of {card}, not {version}",
            )
