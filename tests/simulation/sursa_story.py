"""What Sursa and its editors may do next. Each step notes it in the journal."""

import json
from copy import deepcopy
from datetime import timedelta

from sursa_inbox_tools.simulator import Response
from sursa_inbox_tools.simulator.access import matches
from tests.simulation.faults import FaultyWorld
from tests.simulation.journal import CardState, Journal, Sent

WIDE, NARROW, TAGS = ("support", "sales"), ("support",), ("faq",)
LATEST_IN_FEED = timedelta(hours=3)
WAYS_OUT = ("role", "profile", "collection", "tag")
QUIET_CARDS = ("q0", "q1", "q2")  # no event ever names them, and all but the last are older than `connect`
SHORT_ITEMS = ((), ("title",), ("version",), ("title", "collection", "tags"))


class SursaStory:
    def __init__(self, seed):
        self.world = world = FaultyWorld(seed)
        rng, sursa = self.rng, self.sursa = world.rng, world.sursa
        self.journal, self.down, self.days_left, self.troubled = Journal(), False, 20, True
        self.cards = [f"c{n}" for n in range(rng.choice((1, 2, 4)))]
        self.collections = {card: rng.choice(("support", *WIDE)) for card in (*self.cards, *QUIET_CARDS)}
        self.collections |= {"finance": "finance", "draft": "support", "q0": "sales"}
        self.untagged, self.titles = {rng.choice(QUIET_CARDS)}, {}
        sursa.hide_from_role("reader", "card", "draft")
        sursa.feed_order = rng.choice(("oldest", "newest"))
        sursa.delivery_order = rng.choice(("oldest", "newest"))
        sursa.tie_order = rng.choice(("true", "reversed", "shuffled"))
        sursa.page_size = rng.choice((1, 3, 200))
        sursa.test_events_in_feed = rng.random() < 0.5
        sursa.id_only_data = rng.random() < 0.3
        sursa.listed_fields = frozenset(rng.choice(SHORT_ITEMS)) if rng.random() < 0.3 else None
        sursa.lists_by_offset = rng.random() < 0.4
        sursa.unlistable_types = {"card"} if rng.random() < 0.1 else set()
        self.unlimited = rng.random() < 0.15
        self.missed_share = rng.choice((0, 0.2, 0.7, 1))
        self.late_share = rng.choice((0, 0, 0.15))
        self.restless_share = rng.choice((0, 0.1, 0.3))  # of edits that change who sees the card
        self.viewed_share = rng.choice((0, 0.1, 0.3))  # of edits whose event some masks leave out
        self.quiet_weight = rng.choice((0, 1, 3))
        self.request, world.request = world.request, self.receive

    # Editors

    def emit(self):
        self.world.time.advance(self.rng.choice((0, 0, 1, 1, 5)))
        self.edit()

    def edit(self):
        rng = self.rng
        [card] = rng.choices(
            [*self.cards, "finance", "draft"], [10 / len(self.cards)] * len(self.cards) + [1, 1]
        )
        kind = self.draft_change(card)
        viewed = kind == "card.updated" and rng.random() < self.viewed_share
        self.publish(
            "card.viewed" if viewed else kind,
            card,
            deliver=rng.random() >= self.missed_share,
            feed_delay=self.feed_delay(),
        )

    def edit_quietly(self):
        card = self.rng.choice((*self.cards, *QUIET_CARDS))
        self.world.struck["change with no event"] += 1
        self.sursa.change_quietly(self.draft_change(card), "card", card, self.fields_of(card))
        self.note_card(card)

    def draft_change(self, card):
        """Decides what becomes of the card, and returns the type of event that would say so."""
        rng, state = self.rng, self.journal.cards[card][-1]
        if rng.random() < 0.5:
            self.titles[card] = f"Title {self.world.tick()}"
        in_sight = self.journal.scopes[-1].sees(state)
        if card not in ("finance", "draft") and (rng.random() < self.restless_share or not in_sight):
            # A card that is out of sight mostly comes back.
            leaves = in_sight or rng.random() < self.restless_share
            self.move(card, rng.choice(("support", *WIDE)), rng.choice((*WAYS_OUT, None)) if leaves else None)
        if state.fields is None:
            return "card.created"
        return "card.deleted" if card != "c0" and rng.random() < 0.1 else "card.updated"

    def move(self, card, collection, way_out=None):
        """Whoever calls this must save the card next."""
        sursa = self.sursa
        self.collections[card] = "finance" if way_out == "collection" else collection
        (sursa.hide_from_role if way_out == "role" else sursa.show_to_role)("reader", "card", card)
        (sursa.hide if way_out == "profile" else sursa.show)("public", "card", card)
        (self.untagged.add if way_out == "tag" else self.untagged.discard)(card)
        self.world.struck[way_out and f"hidden by {way_out}"] += 1

    def fields_of(self, card):
        return {
            "title": self.titles.get(card, "Untitled"),
            "collection": self.collections[card],
            "tags": [] if card in self.untagged else list(TAGS),
            "text": "x" * 70_000 * (self.rng.random() < 0.02),
        }

    def feed_delay(self):
        is_late = self.troubled and self.rng.random() < self.late_share
        return self.rng.choice((timedelta(minutes=35), LATEST_IN_FEED)) if is_late else None

    def publish(self, kind, card, **options):
        self.note_card(card, self.note_event(self.sursa.emit(kind, card, **self.fields_of(card), **options)))

    def note_event(self, event):
        endpoint, entry = self.world.endpoint, self.sursa.feed.by_id[event["id"]]
        meant = bool(endpoint.deliveries) and endpoint.deliveries[-1].event_id == event["id"]
        in_masks = matches(endpoint.events, event["type"])
        sent = self.journal.events[event["id"]] = Sent(
            event["id"],
            event["type"],
            event["object"]["id"],
            event["created_at"],
            entry.sequence,
            meant=meant,
            allowed=meant or self.unlimited,
            in_scope=self.sursa.could_receive(endpoint, event),
            in_masks=in_masks,
            never_outside=in_masks and entry.place.collection in NARROW and entry.place.tags == TAGS,
            late_in_feed=bool(entry.appears_at),
            emitted=self.world.tick(),
            emitted_at=self.world.time.now(),
        )
        event["data"]["note"] = sent.text
        return sent

    def note_card(self, card, event=None):
        fields = deepcopy(self.sursa.objects.get(("card", card)))
        place = fields and self.sursa.place_of("card", card, fields)
        self.journal.cards[card].append(CardState(self.world.tick(), fields, place, event))

    # Deliveries

    def receive(self, headers, body):
        if self.down:
            return Response(502)
        if not (event := self.journal.events.get(json.loads(body)["id"])):
            return self.request(headers, body)
        event.tried = min(event.tried, self.world.tick())
        if (answer := self.request(headers, body)).status == 204:
            event.acknowledged = min(event.acknowledged, self.world.tick())
            event.acknowledged_at = event.acknowledged_at or self.world.time.now()
        return answer

    def redeliver(self):
        if self.rng.random() < 0.3:
            self.sursa.lose_answers()
        elif events := [event for event in self.journal.events.values() if event.meant]:
            self.sursa.redeliver(self.world.endpoint, self.rng.choice(events[-6:]).id)

    def outage(self):
        """Of the endpoint, perhaps until Sursa gives up, or of Sursa's API."""
        if self.rng.random() < 0.5:
            refusal = Response(self.rng.choice((0, 429, 500)))
            path = self.rng.choice(("/v1/", "/v1/", "/v1/cards?"))
            self.sursa.fail(path, refusal, after=self.rng.randrange(4), times=4)
            return
        self.down = not self.down
        if self.down and self.days_left > 4 and self.rng.random() < 0.5:
            self.days_left -= 4
            self.world.struck["long outage"] += 1
            for _ in range(10):
                now = self.world.time.now()
                self.world.time.wait((self.sursa.next_attempt_at() or now) - now)
                self.sursa.deliver()
