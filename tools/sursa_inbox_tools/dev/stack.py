"""The whole stack on this machine: the real handlers, stand-ins for AWS, and threads in the place of its triggers."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from threading import Event, Thread, Timer
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from sursa_inbox.aws.clients import Clients
from sursa_inbox.errors import InboxError
from sursa_inbox.http import CA_VARIABLES
from sursa_inbox.inbox import Inbox, Resources
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.endpoint.signatures import read_secrets
from sursa_inbox.model.keys import object_key
from sursa_inbox.model.lanes.replay import is_event
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.telemetry import muted
from sursa_inbox_tools.dev import debugging, servers
from sursa_inbox_tools.dev.consumers import DebuggedPool, WatchedPool
from sursa_inbox_tools.dev.functions import Functions
from sursa_inbox_tools.dev.link import EVERYTHING, Link
from sursa_inbox_tools.dev.narrator import Fields, line, listening, narrate
from sursa_inbox_tools.dev.stores import Stores
from sursa_inbox_tools.dev.template import Template
from sursa_inbox_tools.dev.triggers import Triggers
from sursa_inbox_tools.simulator import Sursa, new_secret, serve
from sursa_inbox_tools.stack_lookup import FAKE_AWS, Stack, local_stack, loopback_without_proxy

KEPT_FROM_CONSUMERS = ("AWS_", "SURSA_ADMIN_KEY", "SURSA_WEBHOOK_SECRET")  # prefixes of the shell's variables


class LocalStack:
    def __init__(
        self,
        template: Path,
        consumers: Path,
        say: Callable[[str], None],
        parameters: Mapping[str, str] | None = None,
        *,
        debug: bool = False,
    ) -> None:
        self.sursa = Sursa()
        self.log: Callable[[str, Fields], None] = self._narrate
        self._say = say
        self._template = Template(template)
        self._template.override(parameters or {})
        self._functions = Functions(self._template, debugging.PROCESSOR_SECONDS if debug else None)
        self._debug = debug
        self._consumers = consumers
        self._stores = Stores()
        self._stopping = Event()

    @contextmanager
    def running(
        self, port: int = 0, secret: str | None = None, scope: Scope | None = None, link: Link | None = None
    ) -> Iterator[None]:
        """Without a `link`, it talks to the simulated Sursa."""
        self._simulated = link is None
        secrets = [each.text for each in read_secrets(secret)] if secret else []
        with ExitStack() as stack:
            self._aws_url = stack.enter_context(
                servers.serving(servers.aws(self.invoke, self._after_call, self._stores.over_http))
            )
            # Nothing in this process or in a consumer can reach a real account.
            kept = {
                name: value for name, value in os.environ.items() if not name.startswith(KEPT_FROM_CONSUMERS)
            }
            local = {"AWS_ENDPOINT_URL": self._aws_url, "INBOX_AWS_ENDPOINT": ""}
            local |= loopback_without_proxy() | {
                name: os.environ[name] for name in CA_VARIABLES if name in os.environ
            }
            # Otherwise a handler's `print` fails on a letter that the terminal lacks, which it would not in AWS.
            local["PYTHONIOENCODING"] = f"{sys.stdout.encoding}:backslashreplace"
            if not self._debug:
                local["PYTHONBREAKPOINT"] = f"{debugging.__name__}.say_how"
            stack.enter_context(patch.dict(os.environ, kept | FAKE_AWS | local, clear=True))
            stack.enter_context(muted())
            stack.enter_context(listening(lambda name, fields: self.log(name, fields)))

            self._stores.attach(clients := Clients())
            self._template.create(clients)
            api_url = link.api_url if link else stack.enter_context(serve(self.sursa))
            self._template.refs["SursaApiUrl"] = api_url
            os.environ.update(self._template.variables())
            for name, needed in self._template.unknown_variables().items():
                if name not in os.environ:
                    self._say(line("unset", f"{name} needs {needed}. Set it in the shell that starts `dev`."))
            self.inbox = Inbox(Resources.from_variables(os.environ), clients)
            self.inbox.signing_secret.write(" ".join(secrets := secrets or [new_secret()]))
            for module in self._functions.modules.values():
                module.inbox = lambda: self.inbox
            pool = DebuggedPool if self._debug else WatchedPool
            self._pool = pool(self._consumers, self._say)
            stack.callback(self._pool.close)
            self._functions.modules["Processor"].handlers = lambda: self._pool
            self._pool.refresh()

            self.triggers = Triggers(self.sursa, scope or EVERYTHING, self._newest_of)
            gateway = servers.gateway(self.invoke, self._describe)
            self.url = stack.enter_context(servers.serving(gateway, port)) + "/sursa"
            if link is None:
                link, self.endpoint = Link.simulated(
                    self.sursa, api_url, self.url, secrets[0], scope or EVERYTHING
                )
            link.store(self.inbox)
            jobs: list[Callable[[], None]] = [self._watch, self._sweep, self._reconcile]
            for queue, slots in self._template.event_sources().items():
                jobs += [
                    partial(self._stores.invoke_with_batches, self._template.refs[queue], self._process)
                ] * slots
            threads = [Thread(target=self._repeat, args=(job,), daemon=True) for job in jobs]
            for thread in threads:
                thread.start()
            stack.callback(self._stop, threads)
            yield

    def _stop(self, threads: list[Thread]) -> None:
        """The threads end before the environment has the user's own AWS settings again."""
        self._stopping.set()
        self._stores.close()
        self._pool.close()
        ends = time.monotonic() + 2  # an invocation may be sleeping until a retry
        for thread in threads:
            thread.join(ends - time.monotonic())

    def _newest_of(self, object_type: str, object_id: str) -> datetime | None:
        rows = filter(is_event, self.inbox.history.of_object(object_key(object_type, object_id)))
        return max((row.created_at for row in rows), default=None)

    def for_operator(self) -> Stack:
        """As `--local PORT` finds it."""
        return local_stack(urlsplit(self.url).port or 80)

    def invoke(self, name: str, payload: Any) -> Any:
        """A function of the template, its state machine, or one of the two that exist only for `trigger`."""
        if name == "Trigger":
            return self.triggers.make(**payload)
        if name == "Adopt":
            self.triggers.adopt(**payload)
            return {}
        if name == "Rotation":
            return self._rotate(payload)
        reply = self._functions.invoke(name, payload)
        if name == "Receiver" and reply["statusCode"] == 204:
            self.triggers.accepted(payload["headers"].get("webhook-id", ""))
        return reply

    def _after_call(self, target: str) -> None:
        if "PutSecretValue" in target:  # so that a retired secret is refused at once
            self.inbox.cached_signing_secret.forget()

    def _rotate(self, execution: dict[str, Any]) -> None:
        """Stands in for the rotation's state machine."""
        retirement = self.invoke("Rotator", execution | {"step": "rotate"})
        timer = Timer(
            retirement["wait_seconds"], self.invoke, ("Rotator", {"step": "retire", "request": retirement})
        )
        timer.daemon = True
        timer.start()

    def _describe(self) -> dict[str, Any]:
        outputs = self._template.outputs() | {"WebhookUrl": self.url}
        return {
            "aws": self._aws_url,
            "stack": self.inbox.resources.stack,
            "outputs": outputs,
            "simulated": self._simulated,
        }

    def _repeat(self, job: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            with self._reporting_errors():
                job()

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._stopping.wait(1):
                self._say(line("error", f"{type(error).__name__}: {error}"))

    def _process(self, batch: dict[str, Any]) -> None:
        with self._reporting_errors():
            self.invoke("Processor", batch)

    def _watch(self) -> None:
        if not self._stopping.wait(0.5) and self._pool.refresh():
            kept = self.inbox.due_index.list(DueCategory.UNLOADED)
            self.inbox.wake_queue.remind(entry.key[0] for entry in kept)

    def _sweep(self) -> None:
        self.invoke("Sweeper", {"job_seconds": 0})
        self._stopping.wait(1)

    def _reconcile(self) -> None:
        if not self._stopping.wait(60):
            with suppress(InboxError):  # it has logged why
                self.invoke("Reconciler", {})

    def _narrate(self, name: str, fields: Fields) -> None:
        if not self._stopping.is_set() and (text := narrate(name, fields)):
            is_failure = name in ("handler_failed", "lane_parked")
            failed = is_failure and self._pool.take_error(str(fields["consumer"]), str(fields["event_id"]))
            self._say(f"{text}\n{failed}" if failed else text)
