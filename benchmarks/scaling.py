"""AWS calls and bytes read for each event, with 1,000 events and with 10,000."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

from benchmarks.figure import Figure
from benchmarks.model import modelled
from sursa_inbox import GiveUp

SHAPES = ("behind a parked lane", "spread over objects", "on one object")
SIZES = (10_000, 1_000)


def measure() -> Iterator[Figure]:
    with ProcessPoolExecutor() as pool:
        runs = {(shape, size): pool.submit(_per_event, shape, size) for size in SIZES for shape in SHAPES}
        for shape in SHAPES:
            large, small = (runs[shape, size].result() for size in SIZES)
            for name, before, after in zip(("Calls", "Bytes read"), small, large, strict=True):
                yield Figure(
                    f"{name} per event, {shape}", f"{before:,.1f} and {after:,.1f}", after / before, 1.1
                )


def _per_event(shape: str, size: int) -> tuple[float, float]:
    """The whole backlog arrives before the processor starts, except behind the lane, where it builds up."""
    with modelled() as world:
        world.call_seconds = 0
        app, parks = world.consumer(), shape == "behind a parked lane"
        stuck = world.consumer("stuck") if parks else app
        stuck.always = GiveUp("stuck") if parks else None
        world.aws.meter.clear()
        for number in range(size):
            name = f"c{number % (size // 10)}" if shape == "spread over objects" else "c1"
            world.post(world.event(object_id=name, gap=0.2))
            if parks:
                world.process()
        if parks:
            stuck.always = None
            world.cli("retry", "--all", "--consumer", "stuck", "--yes")
            world.sweep()  # no processor ran while the command waited, so its wake-up may have expired
        world.process()
        assert len(app.done) == len(stuck.done) == size
        return world.aws.calls / size, world.aws.meter["bytes read"] / size
