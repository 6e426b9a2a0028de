"""The receiver's cold start, warm latency and memory, taking turns with the two baselines."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import fields
from statistics import median
from typing import Any

from benchmarks import stand_in
from benchmarks.artifacts import Artifacts
from benchmarks.figure import Figure
from benchmarks.prose import prose
from sursa_inbox.aws.clients import SHORT_TIMEOUTS
from sursa_inbox.inbox import Resources
from sursa_inbox_tools.dev.functions import api_request
from sursa_inbox_tools.simulator import Sursa, new_secret, sign

RIVALS = ("receiver", "floor", "usual")
COLD_STARTS = 15
WARM_ROUNDS, ROUND = 60, 25
TUNING = ("parameter_validation", "user_agent", "inject_host_prefix", "disable_request_compression")
SECRET = new_secret()

_sursa = Sursa()


def delivery(data: dict[str, Any] | None = None) -> dict[str, Any]:
    event = _sursa.emit("card.updated", data=data or {"text": prose(_sursa.rng, 800)}) | {"sequence": 1}
    body = json.dumps(event)
    request = api_request(sign([SECRET], event["id"], int(time.time()), body.encode()), body)
    request["requestContext"]["stage"] = "$default"
    return request


def measure(artifacts: Artifacts) -> Iterator[Figure]:
    with stand_in.serving(
        lambda name, _: {"SecretString": SECRET} if name == "GetSecretValue" else {}
    ) as url:
        variables = {f"INBOX_{field.name.upper()}": "benchmark" for field in fields(Resources)}
        variables |= {"AWS_ENDPOINT_URL": url, "INBOX_RETENTION_DAYS": "90", "INBOX_QUEUE": f"{url}/0/q.fifo"}
        yield from _cold(artifacts, variables)
        yield from _warm(artifacts, variables)
        # Two costly kinds of body: many small objects, and text that Python keeps at four bytes a character.
        peaks = []
        for data in (
            {"items": [{"id": n} for n in range(315_000)]},
            {"text": "x" * 5_000_000 + "\U0001f600"},
        ):
            with artifacts.start("receiver", variables) as instance:
                instance.invoke(artifacts.payloads(delivery(data) for _ in range(2)))
                peaks.append(instance.peak_megabytes)
        shapes = "{:.0f} MB for small objects, {:.0f} MB for text".format(*peaks)
        yield Figure("Receiver peak memory, 5 MB body", shapes, max(peaks), 160, "MB")


def _cold(artifacts: Artifacts, variables: dict[str, str]) -> Iterator[Figure]:
    seconds = defaultdict(list)
    for _ in range(COLD_STARTS):
        for name in RIVALS:
            payload = artifacts.payloads([delivery()])
            with artifacts.start(name, variables) as instance:
                instance.invoke(payload)
                seconds[name].append(instance.age)
    ours, floor, usual = (median(seconds[name]) * 1000 for name in RIVALS)
    yield Figure(
        "Cold start against the usual recipe", f"{ours:.0f} ms and {usual:.0f} ms", ours / usual, 0.4
    )
    yield Figure("Cold start against the floor", f"{ours:.0f} ms and {floor:.0f} ms", ours / floor, 1.5)


def _warm(artifacts: Artifacts, variables: dict[str, str]) -> Iterator[Figure]:
    seconds: defaultdict[str, list[float]] = defaultdict(list)
    with ExitStack() as stack:
        instances = {name: stack.enter_context(artifacts.start(name, variables)) for name in RIVALS}
        settings = {name: getattr(SHORT_TIMEOUTS, name) for name in TUNING}
        instances["tuned"] = stack.enter_context(
            artifacts.start("floor", variables | {"FLOOR_CONFIG": json.dumps(settings)})
        )
        for _ in range(WARM_ROUNDS):
            payloads = artifacts.payloads(delivery() for _ in range(ROUND))
            for name, instance in instances.items():
                seconds[name] += instance.invoke(payloads)["seconds"]
        peaks = [instance.peak_megabytes for instance in instances.values()]
    ours, floor, usual = (median(seconds[name][ROUND:]) * 1000 for name in RIVALS)
    yield Figure(
        "Warm receiver against the floor",
        f"{ours:.2f} ms and {floor:.2f} ms; usual {usual:.2f} ms",
        ours / floor,
        1.25,
    )
    tuned = median(seconds["tuned"][ROUND:]) * 1000
    yield Figure(
        "Warm receiver against a floor with its botocore settings", f"{ours / tuned:.2f} x ({tuned:.2f} ms)"
    )
    yield Figure(
        "Receiver peak memory", "floor {1:.0f} MB, usual {2:.0f} MB".format(*peaks), peaks[0], 100, "MB"
    )
