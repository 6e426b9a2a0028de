"""The real handlers and real boto3 calls on a virtual clock, with a simulated Sursa and faults on demand.

Every call that a function makes is checked against its role in template.yaml.
"""

import json
import zlib
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache
from unittest.mock import patch

from botocore.exceptions import ClientError
from click.testing import CliRunner

from sursa_inbox import Consumer, Mirror
from sursa_inbox.aws.clients import Clients
from sursa_inbox.errors import InboxError, SursaUnavailable
from sursa_inbox.http import retry_after
from sursa_inbox.inbox import Inbox, Resources
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.keys import object_key
from sursa_inbox.storage.compression import decompressed
from sursa_inbox.storage.event_rows import from_item
from sursa_inbox.sursa import transport
from sursa_inbox_tools import stack_lookup
from sursa_inbox_tools.cli.main import main
from sursa_inbox_tools.dev.functions import Functions, api_request, queue_batch
from sursa_inbox_tools.dev.link import Link
from sursa_inbox_tools.dev.template import Template
from sursa_inbox_tools.project import SHIPPED
from sursa_inbox_tools.samconfig import SamConfig
from sursa_inbox_tools.simulator import Response, Sursa, sign
from sursa_inbox_tools.stack_lookup import Stack
from tests.support import policies
from tests.support.processes import Build, Hang, InProcess
from tests.support.time import Killed, Process, check_alive, current_process, inside

__all__ = ["API", "URL", "Hang", "Killed", "WatchedClients", "World", "aws_error", "ids"]

URL = "https://inbox.example/sursa"
API = "https://sursa.example"
MOST_ROUNDS = 1000


def aws_error(operation="Call"):
    return ClientError({"Error": {"Code": "InternalServerError"}}, operation)


@dataclass
class AwsCall:
    function: str | None
    operation: str
    params: dict
    needs: tuple
    reply: dict | None = None

    @property
    def sort_key(self):
        return (self.params.get("Item") or self.params.get("Key") or {}).get("sk", {}).get("S", "")

    def writes(self, prefix):
        return self.operation in ("PutItem", "UpdateItem") and self.sort_key.startswith(prefix)


@dataclass
class Recorder:
    """A consumer that notes each call, then does what `script` says for that event, or else `always`."""

    consumer: Consumer
    calls: list = field(default_factory=list)
    done: list = field(default_factory=list)
    script: dict = field(default_factory=lambda: defaultdict(list))
    always: object = None

    def __call__(self, event, context):
        self.calls.append((event, context))
        action = self.script[event.id].pop(0) if self.script[event.id] else self.always
        if isinstance(action, BaseException):
            raise action
        if action:
            action()
        self.done.append(event.id)

    def on(self, event, *actions):
        self.script[event["id"]] += actions

    @property
    def tried(self):
        return [event.id for event, _ in self.calls]

    @property
    def orders(self):
        return [context.order for _, context in self.calls]


def legible(item):
    """With its body decompressed too, or a search for leaked text would find nothing."""
    if "zlib_result" in item:
        return item | {
            "result": zlib.decompressobj().decompress(item["zlib_result"]) if "name" in item else b""
        }
    return item | {"body": decompressed(item["zlib_body"], item)} if "zlib_body" in item else item


def ids(*events):
    return [event["id"] for event in events]


class WatchedClients(Clients):
    """Made once, since a client takes longer to make than most tests take to run."""

    def __init__(self):
        super().__init__()
        self.world = None
        self.session.events.register("before-parameter-build", self._before)
        self.session.events.register("after-call", self._after)

    def _before(self, params, model, context, **_):
        context["call"] = self.world.before_call(model.service_model.service_name, model.name, dict(params))
        # moto would delay a message in real time, so the world does it.
        params.pop("DelaySeconds", None)
        if model.name == "SendMessageBatch":
            params["Entries"] = [
                {name: value for name, value in entry.items() if name != "DelaySeconds"}
                for entry in params["Entries"]
            ]

    def _after(self, parsed, context, **_):
        self.world.after_call(context["call"], parsed)


@cache
def shared():
    template = Template(SHIPPED / "template.yaml")
    functions = Functions(template)
    grants = {name: policies.role_grants(template, name) for name in functions.modules}
    grants["Viewer"] = policies.operator_grants(template, ["ViewerPolicy"])
    return template, functions, grants | {"Operator": policies.operator_grants(template)}


class World:
    def __init__(self, time, clients, seed=1):
        self.time, self.clients, clients.world = time, clients, self
        self.template, self.functions, self.grants = shared()
        self.calls, self.logs, self.denied = [], [], []
        self.addresses, self.outputs = {URL}, {"WebhookUrl": URL}
        self.consumers, self.broken, self.loading, self.build = {}, {}, (), None
        self._faults, self._visible_at, self._delayed = [], {}, []
        self.template.create(clients)
        self.template.refs["SursaApiUrl"] = API
        self.resources = Resources.from_variables(self.template.variables())
        self.inbox = Inbox(self.resources, clients)
        self.cold_start()
        self.functions.modules["Processor"].handlers = lambda: current_process().invocation.consumers
        self.sursa = Sursa(time.now, lambda _url, headers, body: self.request(headers, body), seed)
        self.endpoint = self.sursa.register(URL)
        self.inbox.signing_secret.write(self.endpoint.secret)

    def connect(self, reader=True, **settings):
        """Register anew with this scope, and store what `connect` would."""
        scope = Scope(**{"events": ("*",), "collections": ()} | settings)
        del self.sursa.endpoints[self.endpoint.id]
        link, self.endpoint = Link.simulated(self.sursa, API, URL, self.endpoint.secret, scope)
        replace(link, reader_key=link.reader_key if reader else "").store(self.inbox)
        self.inbox.setup.connection.update(lambda found: replace(found, url=URL))
        self.reader_key = link.reader_key

    def send(self, method, url, headers, body, seconds):
        """In the place of the inbox's HTTP requests."""
        if url in self.addresses:
            answer = self.request(headers, body)
        elif not url.startswith(API):
            raise SursaUnavailable(f"{url} gave no answer.")
        else:
            answer = self.sursa.api(method, url.removeprefix(API), headers, body or b"")
        if not answer.status:
            raise SursaUnavailable("No answer.")
        wait = {name.lower(): value for name, value in answer.headers.items()}.get("retry-after")
        return transport.Response(answer.status, retry_after(wait), answer.body)

    def cold_start(self):
        for module in self.functions.modules.values():
            module.inbox = cache(lambda: Inbox(self.resources, self.clients))

    # Faults

    def before(self, matches, action, skip=0):
        """Raise `action`, or call it, just before a function makes a matching call (after `skip` such)."""
        self._faults.append({"when": "before", "matches": matches, "action": action, "skip": skip})

    def after(self, matches, action, skip=0):
        self._faults.append({"when": "after", "matches": matches, "action": action, "skip": skip})

    def before_call(self, service, operation, params):
        check_alive()  # the `finally` blocks of a killed function reach nothing
        function = (process := current_process()) and process.function
        call = AwsCall(function, operation, params, function and policies.needed(service, operation, params))
        if function:
            if not policies.allows(self.grants[function], call.needs):
                self.denied.append((function, call.needs))
            on_global_index = params.get("IndexName", "").startswith("by-")
            if operation in ("GetItem", "Query") and params["ConsistentRead"] == on_global_index:
                self.denied.append((function, "a read that may lag", params))
            if operation == "BatchGetItem" and function == "Processor":
                assert all(request["ConsistentRead"] for request in params["RequestItems"].values())
            self.calls.append(call)
            self.strike("before", call)
        return call

    def after_call(self, call, reply):
        call.reply = reply
        if call.operation.startswith("SendMessage"):
            self.note_delays(call)
        if call.function:
            self.strike("after", call)

    def note_delays(self, call):
        entries = {entry.get("Id"): entry for entry in call.params.get("Entries", [call.params])}
        for sent in call.reply.get("Successful", [call.reply]):
            if delay := entries.get(sent.get("Id"), {}).get("DelaySeconds"):
                assert isinstance(delay, int) and 0 < delay <= 900, "SQS refuses this delay"
                self._visible_at[sent["MessageId"]] = self.time.now() + timedelta(seconds=delay)

    def strike(self, when, call):
        for fault in list(self._faults):
            if fault["when"] == when and fault in self._faults and fault["matches"](call):
                fault["skip"] -= 1
                if fault["skip"] < 0:
                    self._faults.remove(fault)
                    try:
                        if isinstance(fault["action"], BaseException):
                            raise fault["action"]
                        self.as_function(None, fault["action"])
                    except Killed:
                        current_process().invocation.kill()
                        raise

    @property
    def unused_faults(self):
        return list(self._faults)

    # Functions

    def spawn(self, work):
        """Run `work` beside the test, whenever that waits."""
        return self.time.spawn(work)

    def new_invocation(self, name):
        invocation = Process(self.time, name)
        if name == "Processor":
            self.build = Build.of(self, self.build)
            invocation.consumers = InProcess(self, self.build)
        return invocation

    def note_reply(self, process):
        """The processor has taken the reply of the handler that ran in this process."""

    def as_function(self, name, action):
        invocation = name and self.new_invocation(name)
        try:
            with inside(invocation):
                result = action()
                check_alive()
        finally:
            if invocation:
                invocation.kill()  # Lambda freezes whatever it leaves running
        check_alive()
        if not current_process():
            self.time.raise_errors()
        return result

    def invoke(self, name, payload):
        """None if the function was killed."""
        try:
            return self.as_function(name, lambda: self.functions.invoke(name, payload))
        except Killed:
            check_alive()
            return None

    def request(self, headers, body):
        reply = self.invoke("Receiver", api_request(headers, body)) or {"statusCode": 500}
        return Response(reply["statusCode"], reply.get("headers", {}), reply.get("body", "").encode())

    def take_notices(self):
        """Empty both queues, delayed messages included."""
        return self.take(self.resources.queue, True) + self.take(self.resources.wake_queue, True)

    def take(self, queue, delayed_too=False):
        sqs, now = self.clients["sqs"], self.time.now()
        while messages := sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10).get("Messages"):
            receipts = [{"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"]} for m in messages]
            sqs.delete_message_batch(QueueUrl=queue, Entries=receipts)
            self._delayed += [(queue, self._visible_at.pop(m["MessageId"], now), m["Body"]) for m in messages]
        taken = [each for each in self._delayed if each[0] == queue and (delayed_too or each[1] <= now)]
        self._delayed = [each for each in self._delayed if each not in taken]
        return [body for _, _, body in taken]

    def process(self):
        """Run the processor, one batch after another, until neither queue shows a message."""
        for _ in range(MOST_ROUNDS):
            with inside(None):
                bodies = self.take(self.resources.queue) or self.take(self.resources.wake_queue)
            if not bodies:
                return
            for start in range(0, len(bodies), 10):
                self.invoke("Processor", queue_batch(bodies[start : start + 10]))
        raise AssertionError("the processor keeps sending itself messages")

    def sweep(self):
        return self.invoke("Sweeper", {"job_seconds": 0})

    def reconcile(self, minutes=16):
        """The schedule's run, that much later, and then the processor's."""
        self.time.advance(minutes=minutes)
        report = self.invoke("Reconciler", {})
        self.process()
        return report

    def cli(self, *arguments, code=0, **options):
        """The command's output."""
        result = self.run_command(*arguments, **options)
        assert code in (None, result.exit_code), result.output
        return result.output

    def run_command(self, *arguments, role="Operator", **options):
        """Click's result. The command finds this world as its deployed stack."""
        stack = Stack(self.resources.stack, self.template.outputs() | self.outputs, self.clients)

        def invoke(function, payload):
            if role == "Viewer":
                raise stack_lookup.MayNotInvoke(f"Your AWS role may not invoke the {function.lower()}.")
            if (result := self.invoke(function, payload)) is None:
                raise InboxError(f"The {function} failed.")
            return json.loads(json.dumps(result))

        stack.invoke = invoke

        def find(environment, *_):
            stack.config = SamConfig(environment)
            return stack

        with patch.object(stack_lookup, "deployed_stack", find):
            return self.as_function(
                role,
                lambda: CliRunner().invoke(
                    main, list(map(str, arguments)), catch_exceptions=False, **options
                ),
            )

    def wait(self, step=None, **span):
        """Let time pass, with the sweeper and the processor at work after each `step`."""
        end = self.time.now() + timedelta(**span)
        while self.time.now() < end:
            self.time.wait(min(end - self.time.now(), step or timedelta(**span)))
            self.sweep()
            self.process()

    # Events and consumers

    def mirror(self, name="mirror", object_type="card"):
        """Returns the list of its calls."""
        self.consumers[name], calls = Mirror(name, object_type), []
        self.consumers[name].sync(
            lambda object_id, current: calls.append((object_id, current and current["version"]))
        )
        return calls

    def consumer(self, name="app", *masks, late="skip", **options):
        recorder = Recorder(Consumer(name, late=late, **options))
        recorder.consumer.on(*masks or ["*"])(recorder)
        self.consumers[name] = recorder.consumer
        return recorder

    def event(self, type="card.updated", object_id="c1", *, gap=1, **fields):
        """An event `gap` seconds after the last, which is in Sursa's feed and not yet delivered."""
        self.time.advance(gap)
        event = self.sursa.emit(type, object_id, deliver=False, **fields)
        return event | {"sequence": self.sursa.feed.by_id[event["id"]].sequence}

    def signed(self, body):
        return sign([self.endpoint.secret], "evt_header", int(self.time.now().timestamp()), body)

    def post(self, event):
        body = event if isinstance(event, bytes) else json.dumps(event).encode()
        return self.request(self.signed(body), body).status

    def deliver(self, *events):
        """Deliver them all, and then let the processor run."""
        assert [self.post(event) for event in events] == [204] * len(events)
        self.process()

    # Looking

    def items(self):
        pages = self.clients["dynamodb"].get_paginator("scan").paginate(TableName=self.resources.table)
        keys = [(item["pk"]["S"], item["sk"]["S"]) for page in pages for item in page["Items"]]
        return list(map(legible, self.inbox.table.get_many(keys).values()))

    def rows(self):
        return [from_item(item) for item in self.items() if "state" in item]

    def row(self, event):
        return next((row for row in self.rows() if row.id == event["id"]), None)

    def outcome(self, event, consumer="app"):
        result = self.row(event).results.get(consumer)
        return result and result.outcome

    def lane(self, consumer="app", object_id="c1"):
        return self.inbox.lanes.of(object_key("card", object_id)).get(consumer)

    def logged(self, name):
        return [fields for line, fields in self.logs if line == name]

    def unfinished(self):
        agendas = ("lanes", "parked", "work", "unloaded")
        return [
            item
            for item in self.items()
            if "open_key" in item
            or item.get("agenda") in agendas
            or ("timers" in item and from_item(item).is_kept_for_a_timer)
        ]
