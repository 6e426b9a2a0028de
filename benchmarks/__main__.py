"""Measures every figure, and exits non-zero if one misses its target."""

import argparse
import os
import platform
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import tests.conftest  # noqa: F401 (for its fake credentials)
from benchmarks import (
    bulk,
    console,
    cost,
    limits,
    mirrors,
    operating,
    processor,
    receiver,
    recipe,
    reconciler,
    scaling,
    scheduling,
)
from benchmarks.artifacts import Artifacts
from benchmarks.figure import Figure

TIMED = {
    "receiver": receiver.measure,
    "processor": processor.measure,
    "reconciler": reconciler.measure,
    "mirrors": mirrors.measure,
}
COUNTED = {
    "scaling": scaling.measure,
    "scheduling": scheduling.measure,
    "limits": limits.measure,
    "cost": cost.measure,
    "recipe": recipe.measure,
    "operating": operating.measure,
    "console": console.measure,
    "bulk": bulk.measure,
}


def figures(parts: list[str]) -> Iterator[Figure]:
    with TemporaryDirectory() as scratch:
        artifacts = Artifacts(Path(scratch))
        for part in parts:
            yield from TIMED[part](artifacts) if part in TIMED else COUNTED[part]()


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=[*TIMED, *COUNTED])
    start, missed = time.monotonic(), 0
    print(f"{platform.machine()}, {os.cpu_count()} cores")
    for figure in figures(parser.parse_args().only or [*TIMED, *COUNTED]):
        print(figure, flush=True)
        missed += figure.missed
    print(f"{missed} missed, in {time.monotonic() - start:.0f} s")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
