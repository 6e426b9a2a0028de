"""A stack with something to show on every page."""

from urllib.parse import urlencode

from sursa_inbox import GiveUp


def address(path, **query):
    return f"{path}?{urlencode(query)}"


class Outage:
    """`mail` handles everything. `search` is retrying two cards for one cause, and is parked on a third.

    Yesterday has a receipt, which names an unfinished event. A replay for `mail` is running.
    `text` goes into an object's id, a body, an error and an operator's reason.
    """

    def __init__(self, world, text="c1"):
        self.search, self.mail = world.consumer("search"), world.consumer("mail")
        world.connect()
        self.card = text
        self.done = world.event("card.published", text, data={"title": text})
        self.parked = world.event("card.updated", text, data={"title": text})
        self.behind = world.event("card.archived", text)
        self.search.on(self.parked, GiveUp(f"no title in {text}\nwhile indexing {text}"))
        world.deliver(self.done, self.parked, self.behind)
        world.reconcile()
        world.reconcile(minutes=15 * 60)
        self.retrying = [world.event("card.updated", card) for card in ("c2", "c3")]
        for event in self.retrying:
            self.search.on(event, ConnectionError("the index refused the connection"))
        world.deliver(*self.retrying)
        world.cli("replay", "--consumer=mail", "--rate=1", "--detach", "--yes", "--reason", f"about {text}")

    @property
    def pages(self):
        return {
            "overview": "/",
            "events": "/events",
            "event": address("/event", id=self.parked["id"]),
            "object": address("/object", type="card", id=self.card),
            "failures": "/failures",
            "audit": "/audit",
            "job": "/job",
            "plan": address("/plan/skip", consumer="search", id=self.parked["id"]),
        }
