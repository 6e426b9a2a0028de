"""One seeded schedule: a random story under faults, then a quiet time, then the verdict."""

import json
import os
import random
import re
from contextlib import chdir
from datetime import datetime, timedelta
from tempfile import TemporaryDirectory
from unittest.mock import patch

from sursa_inbox.consumers.consumer import declared
from sursa_inbox.model.consumers import limits
from sursa_inbox.model.keys import object_key
from sursa_inbox.processing import commands, listing
from sursa_inbox.storage import lanes as lane_rows
from sursa_inbox.storage.table import decode
from sursa_inbox_tools.memory_aws.expressions import plain
from tests.simulation import checker, mirror_checker, timing_checker
from tests.simulation.checker import Violation, require
from tests.simulation.faults import RETENTION_DAYS, Endless
from tests.simulation.journal import NEVER
from tests.simulation.story import EVENTS, Story
from tests.simulation.sursa_story import WAYS_OUT, WIDE
from tests.support.time import Killed

RECONCILER_PERIOD = timedelta(minutes=15)
SURELY_IN_FEED = timedelta(days=29)
PAUSES = (0, 0.01, 0.05, 0.3, 3, None, None)  # after a step; None: until all that runs has ended
# What follows once all has caught up, when no later event can hide a fault, and in what share of the schedules.
ENDINGS = {"keep_a_card_busy": 0.2, "shift_the_scope": 0.35, "help_the_mirror": 0.25}
CHECKED = ("pk", "sk", "id", "state", "agenda", "due_at", "waiting", "created_at")


def play(seed, **settings):
    """Returns how many events were sent, and the faults that struck. `settings` overrule the seed's choices."""
    declared.clear()  # or it would keep every schedule that has been played in memory
    schedule = Schedule(seed)
    for name, value in settings.items():
        owners = schedule, schedule.sursa, schedule.world, schedule.world.threads
        setattr(next(each for each in owners if hasattr(each, name)), name, value)
    entropy = random.Random(seed).randbytes
    random.seed(seed)
    log_refusal = commands.log_refusal

    def note_refusal(lane, reason):
        schedule.journal.refused_replays.add((lane.consumer, lane.partition.rpartition(":")[2]))
        log_refusal(lane, reason)

    with (
        TemporaryDirectory() as folder,
        chdir(folder),  # `connect` would write its scope to the project's samconfig.toml
        schedule.world.running(),
        patch.object(commands, "log_refusal", note_refusal),
        patch.object(os, "urandom", entropy),
        patch.object(random.SystemRandom, "randbytes", staticmethod(entropy)),
        patch.object(listing, "PORTION", schedule.rng.choice((2, listing.PORTION))),
        patch.object(limits, "LARGEST_BATCH_BYTES", schedule.batch_bytes),
    ):
        try:
            schedule.play()
        except (Endless, Killed):  # the second is a command of the checker's that has timed out
            raise Violation(
                f"Seed {seed} (make soak SEED={seed}): P2: a function or a command never stops"
            ) from None
        except Exception as error:
            kind = Violation if isinstance(error, Violation) else RuntimeError
            raise kind(f"Seed {seed} (make soak SEED={seed}): {error}") from error
    return len(schedule.journal.events), schedule.world.struck


class Schedule(Story):
    def __init__(self, seed):
        super().__init__(seed)
        self.expires = self.rng.random() < 0.15
        self.starts_unloaded = self.rng.random() < 0.1
        self.endings = [name for name, share in ENDINGS.items() if self.rng.random() < share]
        self.rng.shuffle(self.endings)
        self.trusts_the_scope = self.rng.random() < 0.5
        self.expired_withheld = set()

    def play(self):
        world = self.world
        self.declare_consumers()
        self.connect()
        if self.syncs and self.rng.random() < 0.5:
            self.sync_fully()
        if self.starts_unloaded:
            self.add_consumer(broken=True)
        if self.expires:
            self.tell(self.events // 2)
            self.calm_down()
            self.outlast_the_retention()
        self.tell(self.events)
        self.calm_down()
        checker.check_limits(self.journal)
        checker.check_pauses(self.journal)
        self.check("steady")  # P5: whatever became of the others
        self.check_mirror()  # before any operator helps
        for event in self.journal.events.values():  # someone redelivers by hand what the feed had to bring
            if event.meant and event.acknowledged == NEVER and self.redelivers:
                self.sursa.redeliver(world.endpoint, event.id)
        self.fix_consumers()
        self.settle()
        for name in self.journal.lates:
            self.check(name)
        for ending in self.endings:
            getattr(self, ending)()
        if self.endings:
            self.pass_a_quiet_day()
        parked = self.check_mirror()
        self.check_the_end(parked)
        self.check_audit(parked)

    def tell(self, events):
        world, rng = self.world, self.rng
        world.fault_rate, self.troubled = self.fault_rate, True
        tasks = {self.sursa.deliver: 6, self.process: 9, self.sweep: 2, self.reconcile: 1}
        tasks |= {self.operate: 2, self.rotate: 0.3, self.change_scope_twice: self.administrator_weight / 6}
        steps = tasks | {self.emit: 10, self.pass_time: 2, self.redeliver: 2, self.outage: 0.4}
        steps |= {self.deploy: self.deploy_weight, self.administer: self.administrator_weight}
        steps |= {self.edit_quietly: self.quiet_weight}
        while len(self.journal.events) < events:
            [step] = rng.choices(list(steps), list(steps.values()))
            if step in tasks:
                self.start(step)
                world.join(rng.choice(PAUSES))
            else:
                step()
            self.check_due_times()

    def calm_down(self):
        world = self.world
        world.fault_rate, self.troubled, self.down = 0, False, False
        self.sursa.recover()
        self.lift_the_slowest_rate()
        world.time.advance(10)
        world.join()
        if world.endpoint.status == "disabled":
            self.enable()
        self.hand_down_the_spare()
        self.reconciled_at = world.time.now()
        self.settle_after()
        self.pass_a_quiet_day()

    def pass_a_quiet_day(self):
        self.settle_after(days=1)

    def keep_a_card_busy(self):
        """It leaves the sight of the endpoint or of the key, and then has an event before each look."""
        world, rng, card = self.world, self.rng, self.cards[0]
        self.move(card, "support")
        self.publish("card.updated", card)
        self.settle_after()
        self.move(card, rng.choice(WIDE), rng.choice((*WAYS_OUT, "tag", None)))
        self.titles[card] = "Busy"
        self.publish("card.updated", card)
        world.struck["busy card"] += 1
        for _ in range(6):
            for _ in range(3):
                self.sursa.deliver()
                self.sweep()
                world.process()
                world.time.wait(RECONCILER_PERIOD / 3)
            self.publish("card.viewed", card)
            self.reconcile()
        mirror_checker.check_busy_card(self.journal, card, "Busy", self.mirror_report())
        self.settle_after()

    def shift_the_scope(self):
        """Each change comes while the inbox is at some stage of acting on the last."""
        world, rng = self.world, self.rng
        for _ in range(rng.choice((2, 2, 3, 4))):
            self.change_scope()
            self.reconcile()
            for _ in range(rng.choice((1, 1, 2))):
                self.sweep()
                world.process()
                world.time.advance(1)
            for _ in range(rng.randrange(3)):
                world.process()
                world.time.advance(1)
                self.reconcile()
                world.time.advance(minutes=6)
                world.process()
            if rng.random() < 0.3:
                self.tend_mirrors()
                self.settle_after()
        self.settle_after()

    def help_the_mirror(self):
        """With a key that fits, and a `sync`, little is left that excuses a difference."""
        self.store_a_fitting_key()
        self.settle_after()
        self.sync_fully()
        self.settle_after()

    def outlast_the_retention(self):
        """Parked, paused and unloaded work stays as it is meanwhile, and must not expire."""
        world = self.world
        world.struck["retention outlasted"] += 1
        self.expired_withheld = self.withheld()
        kept = {row["id"] for row in self.rows() if row.get("state") == "wait"}
        kept |= {row.id for row in world.rows() if row.is_kept_for_a_timer}
        for _ in range(2):  # the feed keeps 30 days
            self.settle_after(days=RETENTION_DAYS / 2 + 1)
        world.expire_rows()
        checker.check_expiry(self.journal.events.values(), kept, self.stored())

    def settle_after(self, **span):
        if span:
            self.journal.leaps.append(self.world.tick())
        self.world.time.advance(**span)
        self.quiet_since = self.world.time.now()
        self.settle()

    def fix_consumers(self):
        self.fix_imports()
        for name in dict.fromkeys(self.operated):
            self.note_resuming(name)
            self.world.cli("resume", name, "--yes")
        if "spare" in self.world.consumers:
            self.command("replay", "--consumer", "spare", "--detach")
        self.settle()
        while parked := sorted({row["sk"][5:] for row in self.rows() if is_parked(row)} - {"mirror"}):
            for name in parked:
                self.world.cli("retry", "--all", "--consumer", name, "--yes", "--rate", "50")
            self.settle()

    def settle(self):
        """Run the schedules, skipping to the next time at which anything is due."""
        world, calls = self.world, self.journal.limited_calls
        rounds, calls_before = 0, len(calls)
        waits = EVENTS * len(self.journal.timers) + 10 * len(self.timed)
        if self.sursa.unlistable_types and not self.journal.a_card_was_read:
            waits += timedelta(days=4) // timedelta(minutes=16)  # a job lasts while its reads are retried
        while (
            rounds < 80 + waits + len(calls) - calls_before
        ):  # each timer, or call at a slow rate, takes a round
            rounds += 1
            self.rotate(start=False)
            self.sursa.deliver()
            if not self.feed_is_read() or world.time.now() - self.reconciled_at >= RECONCILER_PERIOD:
                self.reconcile()
                self.reconciled_at = world.time.now()
            self.sweep()
            world.process()
            self.check_due_times()
            rows = self.rows()
            stuck = {f"lane#{name}" for name in (*self.unloaded, *world.inbox.pauses.all())}
            due = [
                due_time(row)
                for row in rows
                if row.get("agenda") in ("events", "work", "unloaded")
                and not (is_parked(row) or row["sk"] in stuck or (world.broken and row["sk"] == "lane#*"))
            ]
            due += filter(None, [self.sursa.next_attempt_at()])
            busy = (
                world.notices.messages
                or world.wakes.messages
                or self.rotation
                or self.retirements
                or any(f"lane#{job.consumer}" not in stuck for job in world.inbox.jobs.running())
                or world.table.lagging
            )
            if (
                busy
                or world.endpoint.status != "active"
                or not self.feed_is_read()
                or any(row.get("state") == "held" for row in rows)
            ):
                world.time.advance(minutes=16)
            elif due:
                # A lane that is due may wait for a rate or for a batch to fill, until the next sweep.
                held_back = (self.limited or self.timed) and min(due) <= world.time.now()
                world.time.wait(timedelta(minutes=1) if held_back else min(due) - world.time.now())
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
        checker.check(self.journal, name, self.withheld())

    def check_due_times(self):
        world = self.world
        require(not world.surprises, "P2", "errors that no fault explains: {!r}", world.surprises)
        while world.changed:
            partition = world.changed.pop()
            keys = [place[1:] for place in world.table.main.lists[partition]]
            rows = self.rows(keys)
            waited_for = {(partition, f"lane#{name}") for row in rows for name in row.get("waiting", ())}
            lanes = (lane_rows.from_item(decode(world.table.main.items[key])) for key in waited_for & {*keys})
            checker.check_due_times(rows, {(lane.partition, lane.consumer): lane for lane in lanes})

    def rows(self, keys=None):
        """What the checks need of the rows that are open or in the due index. Decoding all would be slow."""
        items = self.world.table.main.items
        return [
            {name: plain(item[name]) for name in CHECKED if name in item}
            for item in (items.values() if keys is None else map(items.get, keys))
            if "agenda" in item or item.get("state", {}).get("S") in ("new", "held", "wait")
        ]

    def stored(self):
        return repr((self.world.items(), self.world.aws.objects))

    def check_the_end(self, parked):
        """`parked` holds the cards on which the mirror rightly waits for a person."""
        world, doubted = self.world, {object_key("card", card) for card in parked}
        unfinished = [
            item
            for item in world.unfinished()
            if not (
                item["pk"] in doubted and (item["sk"] == "lane#mirror" or item.get("waiting") == {"mirror"})
            )
        ]
        require(not unfinished, "P2", "unfinished: {}", unfinished)
        stored = self.stored()
        timing_checker.check(self.journal, stored)
        checker.check_scope(self.journal, self.withheld(), stored)
        checker.check_limits(self.journal)
        checker.check_pauses(self.journal)
        checker.check_erasures(self.journal, stored)
        require(
            world.inbox.signing_secret.read() == world.endpoint.secret,
            "P1",
            "the stored secret is not Sursa's alone",
        )

    def check_mirror(self):
        report = self.mirror_report()
        mirror_checker.check_calls(self.journal, report, self.world.mishaps)
        self.world.struck.update(mirror_checker.check_copy(self.journal, report))
        return report.parked

    def check_audit(self, parked):
        """Last of all, since `--trust-scope` hands over events that Sursa did not send."""
        world = self.world
        feed_begins = (world.time.now() - SURELY_IN_FEED).isoformat()

        def audit(everything):
            result = world.run_command("audit", "--json", *["--since", world.START.isoformat()] * everything)
            lines = list(map(json.loads, result.stdout.splitlines()))
            require(lines, "P6", "the audit did not finish: {}", result.output)
            return result.exit_code, {line.get("id") for line in lines if line.get("fails")}

        world.struck[kind := checker.check_audit(self.journal, audit, feed_begins, parked)] += 1
        if kind == checker.AFTER_A_LOSS and self.trusts_the_scope:
            world.struck["scope trusted"] += 1
            world.cli("reconcile", "--since", "30d", "--trust-scope")
            self.settle_after()
            checker.check_audit(self.journal, audit, feed_begins, parked)

    def withheld(self):
        return {row["id"] for row in self.rows() if row.get("state") == "withheld"} | self.expired_withheld


def due_time(row):
    return datetime.fromisoformat(re.search(r"\d{4}-[^#]+Z", row["due_at"])[0])


def is_parked(row):
    return "#parked#" in row.get("due_at", "")
