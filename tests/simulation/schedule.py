"""One seeded schedule: a random story under faults, then a quiet time, then the verdict."""

import os
import random
from datetime import datetime, timedelta
from unittest.mock import patch

from sursa_inbox.model.keys import object_key
from sursa_inbox.processing import backlog
from sursa_inbox.storage import lanes as lane_rows
from tests.simulation import checker
from tests.simulation.checker import Violation, require
from tests.simulation.story import LATE, Story

EVENTS = 21
RECONCILER_PERIOD = timedelta(minutes=15)


def play(seed, **settings):
    """Returns how many events were sent, and the faults that struck. `settings` overrule the seed's choices."""
    schedule = Schedule(seed)
    for name, value in settings.items():
        setattr(schedule if hasattr(schedule, name) else schedule.sursa, name, value)
    entropy = random.Random(seed).randbytes
    random.seed(seed)
    with (
        schedule.world.running(),
        patch.object(os, "urandom", entropy),
        patch.object(random.SystemRandom, "randbytes", staticmethod(entropy)),
        patch.object(backlog, "PORTION", schedule.rng.choice((2, 90))),
    ):
        try:
            schedule.play()
        except Exception as error:
            kind = Violation if isinstance(error, Violation) else RuntimeError
            raise kind(f"Seed {seed} (make soak SEED={seed}): {error}") from error
    return len(schedule.journal.events), schedule.world.struck


class Schedule(Story):
    def play(self):
        world, rng = self.world, self.rng
        self.connect()
        world.fault_rate = self.fault_rate
        steps = {
            self.emit: 8,
            self.sursa.deliver: 6,
            self.process: 7,
            self.sweep: 2,
            self.reconcile: 2,
            self.pass_time: 3,
        }
        steps |= {self.redeliver: 2, self.operate: 3, self.rotate: 0.5, self.outage: 0.6, self.deploy: 0.4}
        steps[self.administer] = self.administrator_weight
        while len(self.journal.events) < EVENTS:
            rng.choices(list(steps), list(steps.values()))[0]()
            self.check_due_times()

        world.fault_rate, self.troubled, self.down = 0, False, False
        if world.endpoint.status == "disabled":
            self.sursa.resume(world.endpoint)
        self.quiet_since = self.reconciled_at = world.time.now()
        self.settle()
        if any(event.late_in_feed for event in self.journal.events.values()):
            world.time.advance(days=1)
            self.quiet_since = world.time.now()
            self.settle()
        self.check("steady")  # P5: whatever became of the others
        self.check_mirror()  # before any operator helps
        for event in self.journal.events.values():  # someone redelivers by hand what the feed had to bring
            if event.meant and event.acknowledged == checker.NEVER and self.redelivers:
                self.sursa.redeliver(world.endpoint, event.id)
        self.fix_consumers()
        self.settle()
        for name in LATE:
            self.check(name)
        self.check_mirror()
        self.check_the_end()

    def fix_consumers(self):
        if self.world.broken:
            self.deploy()
        for name in ("copy", "count"):
            self.world.cli("resume", name, "--yes")
        self.settle()
        while parked := sorted(
            {item["sk"][5:] for item in self.world.items() if item.get("agenda") == "parked"} - {"mirror"}
        ):
            for name in parked:
                self.world.cli("retry", "--all", "--consumer", name, "--yes", "--rate", "50")
            self.settle()

    def settle(self):
        """Run the schedules, skipping to the next time at which anything is due."""
        world = self.world
        for _ in range(80):
            self.rotate(start=False)
            self.sursa.deliver()
            if not self.feed_is_read() or world.time.now() - self.reconciled_at >= RECONCILER_PERIOD:
                self.reconcile()
                self.reconciled_at = world.time.now()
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
                world.notices.messages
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
        daily = self.world.inbox.receipts.daily.read()
        through = daily.through if daily else progress.began
        passed = through.date() == progress.checkpoint.date()
        return not progress.window and progress.checkpoint > self.quiet_since and passed

    def check(self, name):
        checker.check(self.journal, name, LATE[name], self.withheld())

    def check_due_times(self):
        require(not self.world.surprises, "P2", f"errors that no fault explains: {self.world.surprises!r}")
        items = self.world.items()
        lanes = (lane_rows.from_item(item) for item in items if "lane" in item)
        checker.check_due_times(items, {(lane.partition, lane.consumer): lane for lane in lanes})

    def check_the_end(self):
        world = self.world
        # After a time in which Sursa sent nothing, a mirror may rightly wait for a person.
        doubted = {object_key("card", card) for card in self.parked_in_mirror() if self.journal.was_disabled}
        unfinished = [
            item
            for item in world.unfinished()
            if not (
                item["pk"] in doubted and (item["sk"] == "lane#mirror" or item.get("waiting") == {"mirror"})
            )
        ]
        require(not unfinished, "P2", f"unfinished: {unfinished}")
        stored = repr((world.items(), world.aws.objects))
        checker.check_scope(self.journal, self.withheld(), stored)
        checker.check_erasures(self.journal, stored)
        require(
            world.inbox.signing_secret.read() == world.endpoint.secret,
            "P1",
            "the stored secret is not Sursa's alone",
        )

    def check_mirror(self):
        checker.check_mirror(self.journal, self.parked_in_mirror())

    def parked_in_mirror(self):
        rows = [item for item in self.world.items() if item.get("agenda") == "parked"]
        lanes = {(item["pk"], item["sk"]) for item in rows}
        return {card for card in self.collections if (object_key("card", card), "lane#mirror") in lanes}

    def withheld(self):
        return {item["id"] for item in self.world.items() if item.get("state") == "withheld"}
