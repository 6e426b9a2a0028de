"""The mirrors, and what the operator does for them. Each step notes it in the journal."""

import json
import re
from dataclasses import replace

from sursa_inbox import Consumer, Mirror
from tests.simulation.consumer_story import ConsumerStory
from tests.simulation.journal import MirrorCall
from tests.simulation.mirror_checker import MirrorReport
from tests.support.time import Killed, current_process

KILLED = "killed"
USAGE_ERROR = 2


class MirrorStory(ConsumerStory):
    def __init__(self, seed):
        super().__init__(seed)
        rng = self.rng
        self.fields = ("title",) if rng.random() < 0.35 else None
        self.syncs = rng.random() < 0.7  # whether the operator ever runs a full `sync`
        self.replaces_keys = rng.random() < 0.6
        self.has_spare = rng.random() < 0.1  # a second mirror, whose name a plain consumer will take

    def declare_consumers(self):
        super().declare_consumers()
        self.world.consumers["mirror"] = self.new_mirror()
        self.world.consumers["mirror"].sync(self.sync)
        if self.has_spare:
            self.world.consumers["spare"] = Mirror("spare", "card")
            self.world.consumers["spare"].sync(lambda card, current: None)

    def new_mirror(self, **options):
        return Mirror("mirror", "card", fields=self.fields, **options)

    # Handlers

    def sync(self, card, current):
        with self.alone("mirror", card, call := self.note_mirror_call(card, current)):
            self.write_copies([call], 20)

    def note_mirror_call(self, card, fields):
        call = MirrorCall(card, fields, self.world.tick(), current_process().invocation.started)
        self.journal.mirror_calls.append(call)
        return call

    def write_copies(self, calls, timeout):
        """A call that fails has changed the copy all the same."""
        self.take_time(timeout)
        if self.troubled and self.rng.random() < self.failure_rate / 3:
            raise self.rng.choice((ValueError, Killed))
        for call in calls:
            call.succeeded = True

    # Deploys

    def deploy(self):
        if self.has_spare and self.rng.random() < 0.3:
            self.hand_down_the_spare()
        else:
            super().deploy()

    def hand_down_the_spare(self):
        if isinstance(self.world.consumers.get("spare"), Mirror):
            self.world.struck["a consumer took a mirror's name"] += 1
            heir = self.world.consumers["spare"] = Consumer("spare", late="deliver")
            heir.on("*")(lambda event, context: event.id in self.journal.events or self.note_unknown(event))

    # The operator

    def command(self, *arguments, **options):
        try:
            result = self.world.run_command(*arguments, "--yes", **options)
        except Killed:
            return KILLED
        assert result.exit_code != USAGE_ERROR, result.output
        self.exit_code = result.exit_code
        return result.output

    def tend_mirrors(self):
        key, scope = self.journal.keys[-1], self.journal.scopes[-1]
        if self.replaces_keys and (key.collections, key.audience) != (scope.collections, scope.audience):
            self.store_a_fitting_key()
        elif self.has_spare and self.rng.random() < 0.5:
            self.command("sync", "spare", "--detach")
        elif self.syncs and self.rng.random() < 0.5:
            self.sync_fully()
        else:
            self.world.struck["sync --changed"] += 1
            self.command("sync", "mirror", "--changed", "--detach")

    def sync_fully(self):
        self.world.struck["sync"] += 1
        self.journal.full_syncs.append(sync := self.begin())
        sync.succeeded = self.command("sync", "mirror", "--detach") != KILLED and self.exit_code == 0
        self.end(sync)

    def store_a_fitting_key(self):
        """By `connect`, which also stores the endpoint's settings as they are now."""
        world, span = self.world, self.begin()
        scope = self.journal.scopes[-1]
        key = self.sursa.issue_key(scope.role, (), scope.collections, scope.data_profile)
        flags = [f"--events={mask}" for mask in self.masks] + [f"--tag={tag}" for tag in scope.tags]
        flags += [f"--collection={name}" for name in scope.collections] or ["--all-collections"]
        flags += ["--admin"] * (scope.role == "admin") + ["--thin"] * (world.endpoint.payload == "thin")
        flags += [f"--data-profile={scope.data_profile}"] * bool(scope.data_profile)
        output = self.command("connect", *flags, env={"SURSA_READER_KEY": key})
        if world.inbox.reader_key.read() == key:
            world.struck["reader key replaced"] += 1
            self.journal.keys.append(replace(scope, tick=span.began, tags=()))
        if re.search(r"^Sync \d", output, re.MULTILINE):  # it may take --yes for the sync that it offers
            self.journal.full_syncs.append(self.end(span))

    def mirror_report(self):
        world = self.world
        status = json.loads(world.run_command("status", "--json").stdout)
        listed = world.run_command("lanes", "--consumer", "mirror", "--json").stdout
        lanes = map(json.loads, listed.splitlines())
        [entry] = [each for each in status["mirrors"] if each["name"] == "mirror"]
        return MirrorReport(
            fields=self.fields,
            listed_fields=self.sursa.listed_fields,
            listable="card" not in self.sursa.unlistable_types,
            events_have_data=not (self.sursa.id_only_data or world.endpoint.payload == "thin"),
            parked={lane["object"].removeprefix("card:") for lane in lanes if lane["state"] == "parked"},
            problem=entry["problem"],
            may_lack=entry["may_lack"],
            key_may_lack=entry["key_may_lack"],
            endpoint_trouble=status["endpoint"]["trouble"],
        )
