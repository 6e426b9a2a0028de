"""`make soak`: many schedules, on every core."""

import argparse
import os
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import tests.conftest  # noqa: F401 (for its fake credentials)
from tests.simulation.schedule import play


def try_seed(seed):
    try:
        return *play(seed), None
    except Exception as error:
        return 0, Counter(), str(error) if isinstance(error, AssertionError) else traceback.format_exc()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--schedules", type=int, default=2000)
    options = parser.parse_args()
    events, struck, failures = 0, Counter(), 0
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        seeds = range(options.first, options.first + options.schedules)
        for number, (sent, faults, failure) in enumerate(pool.map(try_seed, seeds, chunksize=5), 1):
            events, struck, failures = events + sent, struck + faults, failures + bool(failure)
            if failure or number % 100 == 0:
                print(failure or f"{number:,} schedules", flush=True)
    del struck[None]
    print(", ".join(f"{name}: {times:,}" for name, times in struck.most_common()))
    print(f"{options.schedules:,} schedules, {events:,} events, {failures:,} violations")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
