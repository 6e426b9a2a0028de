"""Logs and metrics. A line has a fixed name and fields: never a body, a secret or a handler's message."""

import traceback
from pathlib import Path

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

NAMESPACE = "SursaInbox"

logger = Logger(service="sursa-inbox", location=None, utc=True)


def measure(stack: str, **values: float) -> None:
    """Emit metrics as one log line, which costs no AWS call."""
    metrics = EphemeralMetrics(namespace=NAMESPACE)
    metrics.service = ""  # the alarms know one dimension, whatever POWERTOOLS_SERVICE_NAME says
    metrics.add_dimension("Stack", stack)
    for name, value in values.items():
        metrics.add_metric(name, MetricUnit.Seconds if name.endswith("Age") else MetricUnit.Count, value)
    metrics.flush_metrics()


def cause(error: BaseException) -> str:
    """What went wrong and where, without the message, which may quote an event."""
    frames = traceback.extract_tb(error.__traceback__)
    where = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    if operation := getattr(error, "operation_name", None):
        return f"{getattr(error, 'response', {}).get('Error', {}).get('Code')} from {operation}"
    return type(error).__name__ + where
