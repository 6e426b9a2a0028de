"""List prices in us-east-1, and the requests that a world has been charged for."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

# US dollars for a million. S3's deletes, and DynamoDB's own expiry, are free.
PRICES = {
    "HTTP API": 1.00,
    "Lambda": 0.20,
    "SQS": 0.50,
    "write units": 0.625,
    "read units": 0.125,
    "secret reads": 5.00,
    "S3 puts": 5.00,
    "S3 gets": 0.40,
}
# US dollars a month. An alarm is charged for each metric that it reads.
SECRET, ALARM, METRIC = 0.40, 0.10, 0.30
# US dollars for a million GB-seconds of Lambda.
DURATION = {"arm64": 13.3334, "x86_64": 16.6667}


def requests(world: Any, deliveries: int) -> Counter[str]:
    meter, invocations = world.aws.meter, world.pollers.invocations
    own = ("SendMessage", "SendMessageBatch", "ReceiveMessage", "DeleteMessageBatch")
    by_lambda = 2 * invocations["Processor"]  # a receive and a delete, which pass the meter by
    return Counter(
        {
            "HTTP API": deliveries,
            "Lambda": deliveries + invocations.total(),
            "SQS": sum(meter[name] for name in own) + by_lambda,
            "write units": meter["write units"],
            "read units": meter["read units"],
            "secret reads": meter["GetSecretValue"],
            "S3 puts": meter["PutObject"],
            "S3 gets": meter["GetObject"],
        }
    )


def megabytes(template: Any, function: str) -> int:
    if function == "Processor":
        return int(template.refs["ProcessorMemory"])
    own = template.resources("Serverless::Function")[function]
    return int((template.document["Globals"]["Function"] | own)["MemorySize"])


def duration(world: Any) -> float:
    """US dollars for a million times the functions' running time so far, at the template's memory sizes."""
    template = world.template
    megabyte_seconds = sum(
        seconds * megabytes(template, name) for name, seconds in world.pollers.seconds.items()
    )
    return float(megabyte_seconds / 1024 * DURATION[template.refs["Architecture"]])


def dollars(millions: Mapping[str, float]) -> float:
    return sum(price * millions[name] for name, price in PRICES.items())
