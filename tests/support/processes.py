"""The consumers without their child processes, so that a slow or hanging handler costs only virtual time."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sursa_inbox.consumers.calls import Catalog, Failed, FailureReport
from sursa_inbox.consumers.registry import Registry
from tests.support.time import Killed, Mailbox, Process, current_process


class Hang(Exception):
    """Raised by a handler that would never return."""


@dataclass(frozen=True)
class Build:
    number: int
    loaded_at: datetime
    consumers: dict
    specs: dict
    broken: dict

    @classmethod
    def of(cls, world, last):
        """What is deployed now. A consumer made in a test counts as declared in `consumers.NAME`."""
        specs = {
            consumer.stored_name: replace(consumer.spec, module=consumer.module or f"consumers.{name}")
            for name, consumer in sorted(world.consumers.items())
        }
        if last is None:
            return cls(1, world.time.now(), dict(world.consumers), specs, dict(world.broken))
        if (last.specs, last.broken) == (specs, world.broken):
            return replace(last, consumers=dict(world.consumers))
        loaded_at = max(world.time.now(), last.loaded_at + timedelta(milliseconds=1))
        return cls(last.number + 1, loaded_at, dict(world.consumers), specs, dict(world.broken))


class InProcess:
    """One invocation's consumers: those that were deployed when it started."""

    def __init__(self, world, build):
        self.world, self.build = world, build
        self.registry, self._catalogs = Registry(build.consumers.values()), {}

    def catalog(self, *, complete=False):
        if (loading := () if complete else tuple(self.world.loading)) not in self._catalogs:
            self._catalogs[loading] = self._catalog(self.build, loading)
        return self._catalogs[loading]

    def _catalog(self, build, loading):
        specs = {
            name: spec for name, spec in build.specs.items() if spec.module not in (*build.broken, *loading)
        }
        modules = tuple(sorted({spec.module for spec in specs.values()}))
        return Catalog(specs, build.broken, loading, modules, f"build-{build.number}", build.loaded_at)

    def reserve(self, consumer, seconds, *, failed_at=None):
        spec = self.build.specs.get(consumer)
        if spec and spec.module in self.world.loading:
            self.world.time.advance(seconds)
        return Runner(self.world, self.registry) if consumer in self.catalog().specs else None

    def report_failure(self, call, failure):
        self.registry.lost_attempt(FailureReport(call, failure)).report()


class Runner:
    def __init__(self, world, registry):
        self._world, time = world, world.time
        self._time, self._registry = time, registry
        self._replies, self._answers = Mailbox(time), Mailbox(time)
        self._process = Process(time, "Processor", current_process())

    def start(self, call):
        self._time.spawn(lambda: self._run(call), self._process)

    def wait(self, seconds):
        if reply := self._replies.get(seconds):
            self._world.note_reply(self._process)
        return reply

    def answer(self, result):
        self._answers.put(result)

    def release(self):
        self._process.kill()

    def _run(self, call):
        attempt = self._registry.attempt(call, self._ask)
        if self._process.dead or raised(reply := attempt.reply, Hang):
            return
        if raised(reply, Killed):
            self._process.invocation.kill()
        else:
            attempt.report()
            self._replies.put(reply)

    def _ask(self, request):
        self._replies.put(request)
        return self._answers.get()


def raised(reply, kind):
    return isinstance(reply, Failed) and reply.cause.startswith(kind.__name__)
