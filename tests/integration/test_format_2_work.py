"""A stack that 0.2.0 left with work in every state ends as 0.2.0 itself ended it."""

from collections import defaultdict
from datetime import datetime, timedelta

from sursa_inbox import Consumer, Mirror
from sursa_inbox_tools.dev.functions import queue_batch
from sursa_inbox_tools.simulator import sign
from tests.support.format_2 import LONG, load, sample
from tests.support.memory_world import MemoryWorld

MINUTE = timedelta(minutes=1)


class Deployed:
    """The consumers. Each but the first three has a type of object to itself, and is named for its state."""

    def __init__(self, world, copy):
        self.runs, self.copy, self.before_call = defaultdict(list), dict(copy), lambda name, events: None
        world.consumers["mirror"] = Mirror("mirror", "card")
        world.consumers["mirror"].sync(lambda name, card: self.copy.update({name: card and card["version"]}))
        self._add(world, "app", "card.*")
        self._add(world, "audit", "card.*", late="deliver")
        self._add(world, "paused", "announcement.*")
        self._add(world, "failing", "source.*")
        self._add(world, "held", "import.*")
        self._add(world, "paced", "billing.*", rate="12/h")
        self._add(world, "slow", "question.*", timeout=600)
        self._add(world, "unloaded", "job.*")
        world.consumers["split"] = Consumer("split", late="deliver")
        world.consumers["split"].batch("export.*", size=8)(lambda batch: self._note("split", list(batch)))

    def _add(self, world, name, mask, late="skip", **options):
        world.consumers[name] = Consumer(name, late=late, **options)
        world.consumers[name].on(mask)(lambda event, context: self._note(name, [(event, context)]))

    def _note(self, name, items):
        self.before_call(name, [event for event, _ in items])
        for event, context in items:
            assert event.object.id != "large-new" or event.data["card"]["text"] == LONG
            call = [event.id, context.order, context.attempt, context.replay, context.idempotency_key]
            self.runs[f"{name} {event.object.id}"].append(call)


def restore(world, work):
    world.connect(collections=("support",))
    sursa, endpoint = world.sursa, world.endpoint
    del sursa.endpoints[endpoint.id]
    endpoint.id, endpoint.secret = work["endpoint"], work["signing_secret"].split()[0]
    sursa.endpoints[endpoint.id] = endpoint
    sursa.keys[work["reader_key"]] = sursa.keys[sursa.issue_key(collections=("support", "sales"))]
    world.inbox.reader_key.write(work["reader_key"])
    world.inbox.signing_secret.write(work["signing_secret"])
    world.time.moment = datetime.fromisoformat(work["now"])
    sursa.emit("card.updated", "confirming", collection="finance", created_at=work["moved_at"], deliver=False)
    sursa.objects |= {("card", name): card for name, card in work["cards"].items()}
    load(world, work)
    return Deployed(world, work["copy"])


def run_schedules(world):
    for _ in range(2):
        world.wait(MINUTE, minutes=16)
        world.reconcile(0)


def finish(world, work):
    for queue in ("notices", "wake_ups"):
        world.invoke("Processor", queue_batch(work[queue]))
    run_schedules(world)
    world.cli("resume", "paused", "--yes")
    world.cli("resume", "split", "--yes")
    world.cli("retry", "--all", "--consumer", "app", "--yes")
    world.cli("retry", "--all", "--consumer", "mirror", "--accept-gone", "--yes")
    run_schedules(world)
    for row in world.rows():  # each delivery comes again, signed with the older secret
        if row.delivered and row.body:
            older, now = work["signing_secret"].split()[1:], int(world.time.now().timestamp())
            assert world.request(sign(older, "e", now, row.body), row.body).status == 204
    world.wait(MINUTE, minutes=2)


def test_work_in_every_state_ends_as_it_would_have_without_the_upgrade():
    work = sample("work")
    with MemoryWorld().running() as world:
        deployed = restore(world, work)
        assert "1 withheld, 1 unreadable" in world.cli("status", code=None)
        assert "GiveUp: no such account" in world.cli("lanes")

        finish(world, work)

        assert deployed.runs == work["runs"]
        assert deployed.copy == work["copy_at_the_end"]
        assert (world.unfinished(), world.inbox.jobs.running()) == ([], [])


def test_a_rotation_in_its_overlap_is_finished():
    work = sample("work")
    with MemoryWorld().running() as world:
        restore(world, work)
        world.time.advance(work["retirement"]["wait_seconds"])
        world.invoke("Rotator", {"step": "retire", "request": work["retirement"]})
        assert world.inbox.signing_secret.read().split() == work["signing_secret"].split()[:1]
