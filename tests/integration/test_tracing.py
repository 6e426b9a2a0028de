"""Powertools' tracer and OpenTelemetry in a consumer's real process, with collectors on this machine."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry.instrumentation import auto_instrumentation
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from werkzeug import Response

from sursa_inbox import Consumer, traces
from sursa_inbox.consumers.calls import Call, Done
from sursa_inbox.consumers.pool import ProcessPool
from sursa_inbox_tools.dev.servers import serving
from sursa_inbox_tools.dev.template import Template
from sursa_inbox_tools.project import SHIPPED
from tests.support.processes import InProcess
from tests.support.real_processes import BODY, CONTEXT

PRIVATE = "a-private-title"
POWERTOOLS = """
from aws_lambda_powertools import Tracer
from sursa_inbox import Consumer
tracer = Tracer(service="shop")

@tracer.capture_method
def read(event):
    return event.data

@Consumer("app", late="skip").on("*")
{prefix}def handle(event, context):
    read(event)
"""
OPENTELEMETRY = """
from opentelemetry import trace
from sursa_inbox import Consumer
{setup}

@Consumer("app", late="skip").on("*")
{prefix}def handle(event, context):
    with trace.get_tracer("shop").start_as_current_span("index"):
        pass
"""
OWN_PROVIDER = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
trace.set_tracer_provider(TracerProvider())
trace.get_tracer_provider().add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
"""
ROOTS, PARENT = [f"1-6777aaaa-{number:024x}" for number in (1, 2)], "53995c3f42cd8ad8"
HEADERS = [f"Root={root};Parent={PARENT};Sampled=1;Lineage=1:a87bd80c:0" for root in ROOTS]


@pytest.fixture
def traced(monkeypatch):
    template = Template(SHIPPED / "template.yaml")
    template.refs["Tracing"] = "true"
    for name, value in template.variables().items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def collected(monkeypatch):
    """The spans that an OTLP collector gets. Without a flush, none would come for an hour."""
    spans = []

    def collect(request):
        sent = ExportTraceServiceRequest.FromString(request.data).resource_spans
        spans.extend(span for each in sent for scope in each.scope_spans for span in scope.spans)
        return Response()

    with serving(collect) as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")
        yield spans


def call_twice(folder, source):
    (folder / "consumers").mkdir()
    (folder / "consumers/app.py").write_text(source)
    pool, body = (
        ProcessPool(folder / "consumers"),
        BODY[:-1] + f', "data": {{"title": "{PRIVATE}"}}}}'.encode(),
    )
    try:
        assert pool.catalog(complete=True).broken == {}
        for header in HEADERS:
            runner = pool.reserve("app", 30)
            runner.start(Call("app", body, None, CONTEXT, trace=header))
            assert runner.wait(30) == Done()
            runner.release()
    finally:
        pool.close()


@pytest.mark.parametrize("prefix", ["", "async "])
def test_powertools_subsegments_join_each_events_trace_and_hold_no_body(
    traced, tmp_path, monkeypatch, prefix
):
    with socket.socket(type=socket.SOCK_DGRAM) as daemon:
        daemon.bind(("127.0.0.1", 0))
        daemon.settimeout(10)
        monkeypatch.setenv("AWS_XRAY_DAEMON_ADDRESS", f"127.0.0.1:{daemon.getsockname()[1]}")
        monkeypatch.setenv("LAMBDA_TASK_ROOT", str(tmp_path))
        call_twice(tmp_path, POWERTOOLS.format(prefix=prefix))
        sent = [json.loads(daemon.recv(65536).partition(b"\n")[2]) for _ in HEADERS]
    assert [(each["trace_id"], each["parent_id"]) for each in sent] == [(root, PARENT) for root in ROOTS]
    assert PRIVATE not in repr(sent)


@pytest.mark.parametrize("prefix", ["", "async "])
def test_opentelemetry_spans_join_each_events_trace_before_the_call_is_over(
    traced, collected, tmp_path, prefix
):
    call_twice(tmp_path, OPENTELEMETRY.format(setup=OWN_PROVIDER, prefix=prefix))
    found = [(span.trace_id.hex(), span.parent_span_id.hex()) for span in collected]
    assert found == [(root[2:].replace("-", ""), PARENT) for root in ROOTS]


UNDER_THE_LAYER = """
import json, os, sys, processor
from sursa_inbox.consumers.calls import Call
from tests.support.real_processes import BODY, CONTEXT
pool = processor.handlers()
runner = pool.reserve(*pool.catalog(complete=True).specs, 30)
runner.start(Call("app", BODY, None, CONTEXT, trace=sys.argv[1]))
print(runner.wait(30))
runner.release()
pool.close()
"""
# Ends the recursion, which the test is about, before it harms the machine.
COUNT_SERVERS = """
import os, sys
with open(os.environ["SERVERS"], "a") as servers:
    if "fork_server" in " ".join(sys.orig_argv[:3]):
        print("started", file=servers, flush=True)
    if servers.tell() > 20:
        os._exit(1)
"""


@pytest.mark.parametrize(
    "layer",
    [Path(auto_instrumentation.__file__).with_name("sitecustomize.py").read_text(), "import processor"],
    ids=["OpenTelemetry", "any that imports the handler"],
)
def test_a_layers_sitecustomize_starts_one_fork_server(traced, collected, tmp_path, layer):
    (tmp_path / "consumers").mkdir()
    (tmp_path / "consumers/app.py").write_text(OPENTELEMETRY.format(setup="", prefix=""))
    (tmp_path / "processor.py").write_text((SHIPPED / "functions/processor/processor.py").read_text())
    (tmp_path / "sitecustomize.py").write_text(COUNT_SERVERS + layer)
    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, (tmp_path, SHIPPED))),
        "SERVERS": str(tmp_path / "servers"),
        "AWS_LAMBDA_FUNCTION_NAME": "processor",
        "_HANDLER": "processor.handle",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_LOGS_EXPORTER": "none",
    }
    command = [sys.executable, "-c", UNDER_THE_LAYER, HEADERS[0]]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=90)
    assert (result.stdout.strip(), (tmp_path / "servers").read_text()) == (repr(Done()), "started\n"), (
        result.stderr
    )
    expected = [ROOTS[0][2:].replace("-", "")] if "opentelemetry" in layer else []
    assert [span.trace_id.hex() for span in collected] == expected


@pytest.mark.parametrize("is_on", [True, False])
def test_a_call_carries_the_trace_of_its_events_delivery_and_a_batch_the_processors(
    world, monkeypatch, is_on
):
    calls, reserve = [], InProcess.reserve

    def watched(*arguments, **options):
        runner = reserve(*arguments, **options)
        runner.start = lambda call, start=runner.start: (
            calls.append((call.consumer, call.trace)),
            start(call),
        )
        return runner

    monkeypatch.setattr(InProcess, "reserve", watched)
    if is_on:
        monkeypatch.setenv("INBOX_TRACING", "true")
    app, world.consumers["bulk"] = world.consumer(), Consumer("bulk", late="skip")
    world.consumers["bulk"].batch("*", size=2, wait=60)(lambda batch: None)
    for header in HEADERS:
        monkeypatch.setenv(traces.VARIABLE, header)
        world.post(event := world.event())
    app.on(event, ValueError())
    monkeypatch.setenv(traces.VARIABLE, "Root=processor")
    world.wait(minutes=1)
    world.wait(minutes=2)
    expected = [("app", HEADERS[0]), ("app", HEADERS[1]), ("app", HEADERS[1]), ("bulk", "Root=processor")]
    assert sorted(calls, key=lambda each: each[0]) == [
        (name, trace if is_on else None) for name, trace in expected
    ]
    assert ("Root=" in repr(world.items())) == is_on


def test_a_collector_that_is_down_does_not_cost_each_call_its_process(tmp_path, monkeypatch):
    imports = tmp_path / "imports"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        setup = OWN_PROVIDER + f"open({str(imports)!r}, 'a').write('x')"
        call_twice(tmp_path, OPENTELEMETRY.format(setup=setup, prefix=""))
    assert imports.read_text() == "x"
