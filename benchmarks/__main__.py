"""Measures every figure, and exits non-zero if one misses its target."""

import argparse
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import tests.conftest  # noqa: F401 (for its fake credentials)
from benchmarks import (
    bulk,
    cliffs,
    computing,
    console,
    cost,
    limits,
    local,
    mirrors,
    operating,
    processor,
    receiver,
    recipe,
    reconciler,
    scaling,
    scheduling,
    throughput,
    timing,
)
from benchmarks.artifacts import Artifacts
from benchmarks.figure import Figure

TIMED: dict[str, Callable[[Artifacts], Iterator[Figure]]] = {
    "receiver": receiver.measure,
    "processor": processor.measure,
    "computing": computing.measure,
    "reconciler": reconciler.measure,
    "mirrors": mirrors.measure,
}
COUNTED = {
    "scaling": scaling.measure,
    "throughput": throughput.new_events,
    "backlog": throughput.backlogs,
    "scheduling": scheduling.measure,
    "draining": scheduling.draining,
    "cliffs": cliffs.measure,
    "limits": limits.measure,
    "timing": timing.measure,
    "handlers": cost.handlers,
    "cost": cost.measure,
    "recipe": recipe.measure,
    "operating": operating.measure,
    "console": console.measure,
    "bulk": bulk.measure,
    "local": local.measure,
}


def figures(parts: list[str]) -> Iterator[Figure]:
    with TemporaryDirectory() as scratch:
        artifacts = Artifacts(Path(scratch))
        for part in parts:
            yield from TIMED[part](artifacts) if part in TIMED else COUNTED[part]()


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=[*TIMED, *COUNTED])
    parser.add_argument(
        "--calibrate",
        action="store_true",
        help="run `computing` first, and store the model's charges from it",
    )
    options = parser.parse_args()
    parts = options.only or [*TIMED, *COUNTED]
    if options.calibrate:
        TIMED["computing"] = partial(computing.measure, calibrate=True)
        parts = list(dict.fromkeys(["computing", *(options.only or ())]))
    start, missed = time.monotonic(), 0
    print(f"{platform.machine()}, {os.cpu_count()} cores")
    for figure in figures(parts):
        print(figure, flush=True)
        missed += figure.missed
    print(f"{missed} missed, in {time.monotonic() - start:.0f} s")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
