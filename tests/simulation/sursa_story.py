"""What Sursa, its editors and its administrator may do next. Each step notes it in the journal."""

import json
from datetime import timedelta

from sursa_inbox_tools.simulator import Response
from tests.simulation.checker import Journal, Sent, Sighting
from tests.simulation.faults import FaultyWorld

WIDE, NARROW = ("support", "sales"), ("support",)
LATEST_IN_FEED = timedelta(hours=3)


class SursaStory:
    def __init__(self, seed):
        self.world = world = FaultyWorld(seed)
        rng, sursa = self.rng, self.sursa = world.rng, world.sursa
        self.journal, self.down, self.days_left = Journal(), False, 20
        self.cards = [f"c{n}" for n in range(rng.choice((1, 2, 4)))]
        self.collections = {card: rng.choice(("support", *WIDE)) for card in self.cards}
        self.collections |= {"finance": "finance", "draft": "support"}
        sursa.hide_from_role("reader", "card", "draft")
        sursa.feed_order = rng.choice(("oldest", "newest"))
        sursa.delivery_order = rng.choice(("oldest", "newest"))
        sursa.tie_order = rng.choice(("true", "reversed", "shuffled"))
        sursa.page_size = rng.choice((1, 3, 200))
        sursa.test_events_in_feed = rng.random() < 0.5
        sursa.id_only_data = rng.random() < 0.3
        self.unlimited = rng.random() < 0.15
        self.missed_share = rng.choice((0, 0.2, 0.7, 1))
        self.late_share = rng.choice((0, 0, 0.15))
        self.restless_share = rng.choice((0, 0.1, 0.3))  # of edits that change who sees the card
        self.administrator_weight = rng.choice((0, 1, 3))
        self.request, world.request = world.request, self.receive

    def connect(self):
        self.journal.unlimited = self.unlimited
        limits = {"collections": WIDE, "data_profile": self.rng.choice((None, None, "public"))}
        self.world.connect(thin=self.rng.random() < 0.2, **{"admin": True} if self.unlimited else limits)

    # Editors

    def emit(self):
        rng, sursa, endpoint = self.rng, self.sursa, self.world.endpoint
        self.world.time.advance(rng.choice((0, 0, 1, 1, 5)))
        card = rng.choices(list(self.collections), [10 / len(self.cards)] * len(self.cards) + [1, 1])[0]
        if card in self.cards and (rng.random() < self.restless_share or not self.sees(card)):
            self.change_audience(card)
        delay = (
            rng.choice((timedelta(minutes=35), LATEST_IN_FEED)) if rng.random() < self.late_share else None
        )
        listed = len(endpoint.deliveries)
        event = sursa.emit(
            "card.deleted" if card != "c0" and rng.random() < 0.1 else "card.updated",
            card,
            deliver=rng.random() >= self.missed_share,
            feed_delay=delay,
            collection=self.collections[card],
            text="x" * 70_000 * (rng.random() < 0.02),
        )
        meant = len(endpoint.deliveries) > listed
        sent = self.journal.events[event["id"]] = Sent(
            event["id"],
            card,
            event["created_at"],
            sursa.feed.by_id[event["id"]].sequence,
            meant=meant,
            allowed=meant or self.unlimited,
            never_outside=self.collections[card] in NARROW,
            late_in_feed=bool(delay),
            emitted=self.world.tick(),
        )
        event["data"]["note"] = sent.text
        self.note_sighting(card, sent)

    def change_audience(self, card):
        """Every change comes with an event. A card that is out of sight mostly comes back."""
        self.collections[card] = self.rng.choice(("support", *WIDE))
        self.sursa.show_to_role("reader", "card", card)
        self.sursa.show("public", "card", card)
        way = self.rng.choice(("role", "profile", "collection", None))
        if not self.sees(card) and self.rng.random() >= self.restless_share:
            return
        if way == "role":
            self.sursa.hide_from_role("reader", "card", card)
        elif way == "profile":
            self.sursa.hide("public", "card", card)
        elif way == "collection":
            self.collections[card] = "finance"
        self.world.struck[way and f"hidden by {way}"] += 1

    def sees(self, card):
        """The card's version if the endpoint could see it at the last change, or else None."""
        sightings = self.journal.sightings[card]
        return sightings[-1].version if sightings else None

    def note_sighting(self, card, event=None):
        state = self.sursa.objects.get(("card", card))
        seen = state and self.world.endpoint.wants("card.updated", self.sursa.place_of("card", card, state))
        version = state["version"] if seen else None
        if event or version != self.sees(card):
            widened = event is None and version is not None
            self.journal.sightings[card].append(Sighting(self.world.tick(), version, event, widened))

    # The administrator

    def administer(self):
        endpoint, action = (
            self.world.endpoint,
            self.rng.choice(("scope", "scope", "switch", "test", "cursors")),
        )
        if endpoint.status == "disabled":
            self.sursa.resume(endpoint)
        elif action == "switch":
            endpoint.status, self.journal.was_disabled = "disabled", True
            self.world.struck["endpoint disabled"] += 1
        elif action == "test":
            key = {"Authorization": f"Bearer {self.sursa.admin_key}"}
            self.sursa.api("POST", f"/v1/webhooks/{endpoint.id}/test", key)
            self.world.struck["test event"] += 1
        elif action == "cursors":
            self.sursa.expire_cursors()
        elif not self.unlimited:
            narrows = "sales" in endpoint.collections
            endpoint.collections = list(NARROW if narrows else WIDE)
            self.world.struck["endpoint narrowed" if narrows else "endpoint widened"] += 1
            for card in self.cards:
                self.note_sighting(card)

    # Deliveries

    def receive(self, headers, body):
        if self.down:
            return Response(502)
        if not (event := self.journal.events.get(name := json.loads(body)["id"])):
            if (answer := self.request(headers, body)).status == 204:
                self.journal.tests_acknowledged.add(name)
            return answer
        event.tried = min(event.tried, self.world.tick())
        if (answer := self.request(headers, body)).status == 204:
            event.acknowledged = min(event.acknowledged, self.world.tick())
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
            self.sursa.fail("/v1/", refusal, after=self.rng.randrange(4), times=4)
            return
        self.down = not self.down
        if self.down and self.days_left > 4 and self.rng.random() < 0.5:
            self.days_left -= 4
            self.world.struck["long outage"] += 1
            for _ in range(10):
                now = self.world.time.now()
                self.world.time.wait((self.sursa.next_attempt_at() or now) - now)
                self.sursa.deliver()
