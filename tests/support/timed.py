"""Consumers and deliveries for tests in which the functions run side by side, in virtual time."""

from contextlib import contextmanager
from unittest.mock import patch

from tests.support.world import aws_error


class Timed:
    """A consumer whose calls take time. It notes when each began and ended, in seconds of the world's clock."""

    def __init__(self, world, name="app", seconds=0, *masks, **options):
        self.world, self.seconds, self.error = world, seconds, lambda event: None
        self.recorder = world.consumer(name, *masks, **options)
        self.recorder.always = self.handle
        self.spans, self.done_at = [], {}

    def handle(self):
        event, began = self.recorder.calls[-1][0], self.world.aws.now()
        self.spans.append(span := [began, None])
        try:
            self.world.time.advance(self.seconds)
        finally:
            span[1] = self.world.aws.now()
        if error := self.error(event):
            raise error
        self.done_at[event.id] = self.world.aws.now()

    @property
    def done(self):
        return list(self.done_at)


def send(world, *names, kind="card.updated", every=0):
    """Deliver an event on each object while everything runs. Returns when each was sent, by id."""
    sent = {}
    for name in names:
        event = world.event(kind, name, gap=0)
        sent[event["id"]] = world.aws.now()
        assert world.post(event) == 204
        world.run_for(every)
    return sent


@contextmanager
def refusing(world, matches):
    """Every such call fails meanwhile."""
    before_call = world.before_call

    def refuse(*request):
        if (call := before_call(*request)).function and matches(call):
            raise aws_error()
        return call

    with patch.object(world, "before_call", refuse):
        yield


def longest_wait(consumer, sent):
    return max(consumer.done_at[name] - at for name, at in sent.items())
