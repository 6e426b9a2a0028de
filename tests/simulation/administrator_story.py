"""What Sursa's administrator may do next, at any moment. Each step notes it in the journal."""

from dataclasses import replace

from tests.simulation.journal import Scope, Span
from tests.simulation.sursa_story import NARROW, QUIET_CARDS, TAGS, WIDE, SursaStory
from tests.support.world import API

CHOICES = {
    "collections": (WIDE, NARROW),
    "tags": ((), TAGS),
    "role": ("reader", "admin"),
    "data_profile": (None, "public"),
}
MASKS = (("*",), ("card.created", "card.updated", "card.deleted"))


class AdministratorStory(SursaStory):
    def __init__(self, seed):
        super().__init__(seed)
        rng, world = self.rng, self.world
        self.administrator_weight = rng.choice((0, 0, 1, 3))
        self.actions = ("scope", "scope", "scope", "switch", "blink", "test", "cursors")
        self.changeable = rng.choice((("collections",), ("collections", "tags"), tuple(CHOICES)))
        self.meddling_share = rng.choice((0, 0.05, 0.2))  # of the requests to Sursa
        self.masks = rng.choice(MASKS)
        self.send, world.send = world.send, self.answer_request

    def connect(self):
        rng, journal, look = self.rng, self.journal, self.begin()
        if self.unlimited:
            scope, self.masks = Scope(0, (), "admin", None), MASKS[0]
        else:
            scope = Scope(0, WIDE, "reader", rng.choice((None, None, "public")), rng.choice(((), (), TAGS)))
        journal.scopes.append(scope)
        journal.keys.append(replace(scope, tags=()))
        for card in QUIET_CARDS[:-1]:
            self.sursa.change_quietly("card.created", "card", card, self.fields_of(card))
            self.note_card(card)
        self.world.connect(
            events=self.masks,
            collections=scope.collections,
            tags=scope.tags,
            admin=self.unlimited,
            data_profile=scope.data_profile,
            thin=rng.random() < 0.2,
        )
        journal.looks.append(self.end(look))

    def begin(self):
        return Span(self.world.tick(), self.world.time.now())

    def end(self, span):
        span.ended, span.ended_at = self.world.tick(), self.world.time.now()
        return span

    def administer(self):
        endpoint, action = self.world.endpoint, self.rng.choice(self.actions)
        if endpoint.status == "disabled":
            self.enable()
        elif action == "scope":
            self.change_scope()
        elif action in ("switch", "blink"):
            self.world.struck[
                "endpoint disabled" if action == "switch" else "disabled between two looks"
            ] += 1
            self.change_endpoint(status="disabled")
            if action == "blink":
                self.edit()
                self.enable()
        elif action == "test":
            self.world.struck["test event"] += 1
            self.journal.administered.append(self.world.time.now())
            key = {"Authorization": f"Bearer {self.sursa.admin_key}"}
            self.sursa.api("POST", f"/v1/webhooks/{endpoint.id}/test", key)
        else:
            self.sursa.expire_cursors()

    def enable(self):
        self.sursa.resume(self.world.endpoint)
        self.change_endpoint(status="active")

    def change_scope(self):
        if self.unlimited or "scope" not in self.actions:
            return
        scope, name = self.journal.scopes[-1], self.rng.choice(self.changeable)
        [value] = set(CHOICES[name]) - {getattr(scope, name)}
        self.world.struck[f"endpoint's {name} changed"] += 1
        self.journal.scopes.append(replace(scope, tick=self.world.tick(), **{name: value}))
        self.change_endpoint(**{name: list(value) if isinstance(value, tuple) else value})

    def change_endpoint(self, **settings):
        self.journal.administered.append(self.world.time.now())
        self.note_event(
            self.sursa.change_endpoint(self.world.endpoint, feed_delay=self.feed_delay(), **settings)
        )

    def answer_request(self, method, url, *rest):
        """Sursa may change just before it answers, or while its answer is on the way."""
        self.meddle()
        try:
            status = None
            answer = self.send(method, url, *rest)
            status = answer.status
        finally:
            if status != 200 and url.startswith(cards := f"{API}/v1/cards/"):
                self.journal.failed_reads.append((url.removeprefix(cards), self.world.tick()))
        self.meddle()
        return answer

    def meddle(self):
        steps = [self.change_scope] * bool(self.administrator_weight)
        steps += [self.edit_quietly] * 2 * bool(self.quiet_weight)
        if self.troubled and steps and self.rng.random() < self.meddling_share / 2:
            self.world.struck["change during a request"] += 1
            self.rng.choice(steps)()
