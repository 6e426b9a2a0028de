"""Logs and metrics. A line has a fixed name and fields: never a body, a secret or a handler's message."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from sursa_inbox.causes import cause as cause
from sursa_inbox.errors import InboxError

NAMESPACE = "SursaInbox"
MOST_VALUES = 100  # of one metric in one line
SILENT = 100  # above every log level

Measure = Callable[..., None]  # `measure` for one stack

# A message is a name, so Powertools need not try to read it as JSON.
logger = Logger(service="sursa-inbox", location=None, utc=True, json_deserializer=str)


def measure(stack: str, **values: float) -> None:
    """Emit metrics as one log line, which costs no AWS call."""
    _emit(_document(stack, None, *values), {name: [float(value)] for name, value in values.items()})


def measure_calls(stack: str, consumer: str, waited: Sequence[int], ran: Sequence[int]) -> None:
    """In milliseconds, a value for each event that was handled. An idle consumer's metrics cost nothing."""
    for start in range(0, len(ran), MOST_VALUES):
        part = slice(start, start + MOST_VALUES)
        _emit(_document(stack, consumer, "Waited", "Ran"), {"Waited": waited[part], "Ran": ran[part]})


def _emit(document: dict[str, Any], values: Mapping[str, Sequence[float]]) -> None:
    if logger.registered_handler.level == SILENT:
        return
    stamped = {**document, "_aws": document["_aws"] | {"Timestamp": int(time.time() * 1000)}, **values}
    sys.stdout.write(json.dumps(stamped, separators=(",", ":")) + "\n")  # in one piece, as threads share it


@lru_cache(maxsize=128)
def _document(stack: str, consumer: str | None, *names: str) -> dict[str, Any]:
    """All but the values and the time. Cached, since Powertools is slow to make it."""
    metrics = EphemeralMetrics(namespace=NAMESPACE)
    metrics.service = ""  # the alarms know one dimension, whatever POWERTOOLS_SERVICE_NAME says
    metrics.add_dimension("Stack", stack)
    if consumer:
        metrics.add_dimension("Consumer", consumer)
    for name in names:
        unit = MetricUnit.Seconds if name.endswith("Age") else MetricUnit.Count
        metrics.add_metric(name, MetricUnit.Milliseconds if consumer else unit, 0)
    return dict(metrics.serialize_metric_set())


@contextmanager
def muted() -> Iterator[None]:
    """For a use case that runs in a person's terminal, where these lines would be noise."""
    handler, level = logger.registered_handler, logger.registered_handler.level
    handler.setLevel(SILENT)
    try:
        yield
    finally:
        handler.setLevel(level)


def explain(error: BaseException) -> str:
    """The message of one of the inbox's own errors, which is safe to log, and the cause of any other."""
    return str(error) if isinstance(error, InboxError) else cause(error)
