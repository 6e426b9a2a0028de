"""Makes a handler's spans part of its event's trace. It uses only the libraries that the consumer has."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from threading import Thread
from typing import Any

from sursa_inbox import traces

FLUSH_SECONDS = 2
REST_SECONDS = 300  # after a flush that took longer


@contextmanager
def within(header: str | None) -> Iterator[None]:
    """X-Ray's SDK, Powertools and boto3 read the variable. OpenTelemetry needs the parent in its context."""
    if header is None:
        yield
        return
    os.environ[traces.VARIABLE] = header
    token = _attach(header)
    try:
        yield
    finally:
        os.environ.pop(traces.VARIABLE, None)
        if token is not None:
            import_module("opentelemetry.context").detach(token)


class SpanSender:
    """OpenTelemetry sends spans from a thread, which Lambda may freeze as soon as the call has ended."""

    def __init__(self) -> None:
        self._not_before = 0.0

    @property
    def is_needed(self) -> bool:
        return "opentelemetry.sdk.trace" in sys.modules and time.monotonic() >= self._not_before

    def send(self) -> None:
        """The exporter keeps to no timeout of ours, and a collector that is down must not slow every call."""
        thread = Thread(target=_flush, daemon=True)
        with suppress(RuntimeError):  # the handler has left no thread to be had
            thread.start()
            thread.join(FLUSH_SECONDS)
        if thread.is_alive():
            self._not_before = time.monotonic() + REST_SECONDS


def _flush() -> None:
    with suppress(Exception):  # as when no provider has been set
        _opentelemetry().get_tracer_provider().force_flush()


def _attach(header: str) -> object:
    if (trace := _opentelemetry()) is None:
        return None
    fields = dict(part.partition("=")[::2] for part in header.split(";"))
    try:
        parent = trace.SpanContext(
            trace_id=int(fields["Root"].removeprefix("1-").replace("-", ""), 16),
            span_id=int(fields["Parent"], 16),
            is_remote=True,
            trace_flags=trace.TraceFlags(int(fields.get("Sampled") == "1")),
        )
    except (KeyError, ValueError):
        return None
    return import_module("opentelemetry.context").attach(
        trace.set_span_in_context(trace.NonRecordingSpan(parent))
    )


@cache
def _opentelemetry() -> Any:
    with suppress(ImportError):
        return import_module("opentelemetry.trace")
    return None
