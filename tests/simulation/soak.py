"""`make soak`: schedules on every core, until they have played enough events."""

import argparse
import os
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from math import ceil

import tests.conftest  # noqa: F401 (for its settings)
from tests.simulation.schedule import play
from tests.simulation.story import EVENTS


def try_seed(seed):
    try:
        return *play(seed), None
    except Exception as error:
        return 0, Counter(), str(error) if isinstance(error, AssertionError) else traceback.format_exc()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--events", type=int, default=200_000, help="at least this many, in all parts together"
    )
    parser.add_argument("--part", default="1/1", help="2/4 plays the second quarter of the schedules")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    part, parts = map(int, options.part.split("/"))
    if not 1 <= part <= parts:
        parser.error("--part N/M needs an N from 1 to M")
    total = ceil(options.events / EVENTS)
    seeds = range(options.first, options.first + total)[total * (part - 1) // parts : total * part // parts]
    events, struck, failures = 0, Counter(), 0
    with ProcessPoolExecutor(options.processes) as pool:
        for number, (sent, faults, failure) in enumerate(pool.map(try_seed, seeds, chunksize=5), 1):
            events, struck, failures = events + sent, struck + faults, failures + bool(failure)
            if failure or number % 200 == 0:
                print(failure or f"{number:,} of {len(seeds):,} schedules", flush=True)
    del struck[None]
    print(", ".join(f"{name}: {times:,}" for name, times in struck.most_common()))
    print(f"{len(seeds):,} schedules, {events:,} events, {failures:,} violations")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
