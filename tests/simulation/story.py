"""What Sursa, the schedules, the handlers and the operator may do next. Each step notes it in the journal."""

import json
from contextlib import suppress

from sursa_inbox import Consumer, GiveUp, Mirror, RetryLater
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.consumers.calls import Failed
from sursa_inbox.errors import InboxError
from sursa_inbox_tools.simulator import Response
from tests.simulation.checker import Journal, Run, Sent, require
from tests.simulation.faults import FaultyWorld
from tests.support.world import Hang, Killed

LATE = {"copy": "skip", "count": "deliver", "steady": "deliver"}  # `steady` never fails by itself
KILLED = "killed"
HIDDEN = "not for this endpoint"


class Story:
    def __init__(self, seed):
        self.world = world = FaultyWorld(seed)
        self.rng, self.sursa, self.journal = world.rng, world.sursa, Journal()
        self.troubled, self.down, self.days_left = True, False, 20
        self.running, self.copy, self.rotation, self.retirements = set(), {}, None, []
        self.cards = [f"c{n}" for n in range(self.rng.choice((1, 2, 4)))]
        self.sursa.feed_order = self.rng.choice(("oldest", "newest"))
        self.sursa.tie_order = self.rng.choice(("true", "reversed", "shuffled"))
        self.sursa.page_size = self.rng.choice((1, 3, 200))
        self.unreadable = {"hidden"}  # the cards that the reader key may fail to read
        self.redelivers = self.rng.random() < 0.5
        self.missed_share = self.rng.choice((0, 0.2, 0.7, 1))
        self.request, world.request, world.someone_else = world.request, self.receive, self.someone_else
        for name, late in LATE.items():
            world.consumers[name] = Consumer(name, late=late, **{} if name == "steady" else {"retry_for": 30})
            world.consumers[name].on("*")(lambda event, context, name=name: self.handle(name, event, context))
        world.consumers["mirror"] = Mirror("mirror", "card")
        world.consumers["mirror"].sync(lambda name, card: self.copy.update({name: card and card["version"]}))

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
        self.unreadable |= {card} if kind == "card.deleted" else set()
        in_scope = self.sursa.could_receive(self.world.endpoint, event)
        event["data"]["note"] = "" if in_scope else HIDDEN
        sequence = self.sursa.feed.by_id[event["id"]].sequence
        self.journal.events[event["id"]] = Sent(event["id"], card, event["created_at"], sequence, in_scope)

    def receive(self, headers, body):
        if self.down:
            return Response(502)
        event = self.journal.events.get(json.loads(body)["id"]) or Sent("", "", "", 0, True)
        self.withheld()
        event.tried = min(event.tried, self.world.tick())
        if (answer := self.request(headers, body)).status == 204:
            event.acknowledged = min(event.acknowledged, self.world.tick())
        return answer

    def withheld(self):
        """As the inbox lists them."""
        rows = self.world.table.main.items.values()
        listed = {row["id"]["S"] for row in rows if row.get("state") == {"S": "withheld"}}
        for event in map(self.journal.events.get, listed):
            unprovable = self.world.endpoint.data_profile and event.object in self.unreadable
            require(unprovable, "P6", f"{event} is withheld, though there is proof")
        self.journal.ever_withheld |= listed
        return listed

    def redeliver(self):
        if self.rng.random() < 0.3:
            self.sursa.lose_answers()
        elif events := [event for event in self.journal.events.values() if event.in_scope]:
            self.sursa.redeliver(self.world.endpoint, self.rng.choice(events[-6:]).id)

    def outage(self):
        """Of the endpoint, perhaps until Sursa gives up, or of Sursa's API."""
        if self.rng.random() < 0.5:
            self.unreadable |= set(self.cards)
            self.sursa.fail(
                "/v1/", Response(self.rng.choice((0, 429, 500))), after=self.rng.randrange(4), times=4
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
            self.sursa.fail("cursor=", Response(500), after=self.rng.randrange(2), times=4)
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
        try:
            return self.world.cli(*arguments, "--yes", code=None)
        except Killed:
            return KILLED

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
        if action.endswith(" all"):
            self.command(
                action.split()[0], "--consumer", name, "--detach", *["--all"] * (action == "retry all")
            )
        elif action in ("pause", "resume"):
            self.command(action, name)
        elif action == "sync":
            self.command("sync", "mirror", "--detach")
        elif action == "skip":
            if (
                output := self.command(action, event, "--consumer", name)
            ) == KILLED or "Skip 1 event" in output:
                self.journal.skips[name, event] = tick
        elif "Sent" in self.command(action, event, "--consumer", name) and action == "replay":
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
                with suppress(InboxError, *AWS_ERRORS):
                    world.invoke("Rotator", {"step": "retire", "request": result})
                    if not world.fault_rate:
                        self.retirements.remove((due, result))
