"""The console on the in-memory world, behind a real server."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

from werkzeug import Response

from sursa_inbox_tools.console.app import create_app
from sursa_inbox_tools.console.guard import root_of
from sursa_inbox_tools.stack_lookup import Stack
from tests.support.memory_world import MemoryWorld
from tests.support.world import URL

TOKEN = "a-token-for-tests"


class Site:
    """The virtual clock's greenlets belong to one thread, so the test and the server both do their work on it."""

    def __init__(self):
        self._thread = ThreadPoolExecutor(1)
        self.world = self._app = None

    def bind(self, port):
        self.port, self.address = port, f"http://127.0.0.1:{port}"
        self.link = f"{self.address}/?token={TOKEN}"
        self.root = self.address + root_of(TOKEN)
        return lambda environ, start: self.run(self._answer, environ)(environ, start)

    def run(self, work, *arguments, **options):
        return self._thread.submit(work, *arguments, **options).result()

    def deliver(self, *arguments, **fields):
        """An event, which the processor has had its turn at."""
        event = self.run(self.world.event, *arguments, **fields)
        self.run(self.world.deliver, event)
        return event

    def process(self):
        self.run(self.world.process)

    def cli(self, *arguments):
        return self.run(self.world.cli, *arguments)

    def outcome(self, event, consumer):
        return self.run(self.world.outcome, event, consumer)

    @contextmanager
    def with_new_world(self):
        running = ExitStack()
        self.world = self.run(lambda: running.enter_context(MemoryWorld().running()))
        self.start()
        try:
            yield
        finally:
            self._app = None
            self.run(running.close)

    def start(self, **options):
        self._app = create_app(self._find_stack, token=TOKEN, port=self.port, **options)

    def _find_stack(self):
        world = self.world
        stack = Stack(world.resources.stack, world.template.outputs() | {"WebhookUrl": URL}, world.clients)
        stack.invoke = lambda function, payload: json.loads(json.dumps(world.invoke(function, payload)))
        return stack

    def _answer(self, environ):
        if not self._app:  # a page's last request may arrive after its test
            return Response(status=503)
        return self.world.as_function(
            "Operator", partial(Response.from_app, self._app, environ, buffered=True)
        )
