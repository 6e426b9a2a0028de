"""The real computing for an event: the built processor with its processes, taking turns with the recipe's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import mean

from benchmarks import instances
from benchmarks.artifacts import Artifacts
from benchmarks.charges import Charges
from benchmarks.figure import Figure
from benchmarks.instances import Workload
from sursa_inbox.model.consumers.deployment import TAKES_EFFECT_WITHIN

TURNS, RECIPE_TURN = 3, 100
MOST = 2.5
MODEL_ERROR = 1.25

TARGETED = (
    Workload("new events in SQS batches of ten", events=100),
    Workload("one consumer's backlog", events=150, backlog=True),
    Workload("handler batches of 100", events=200, backlog=True, size=100),
)
# The charges are not fitted to this one, so it shows whether they carry over.
CHECK = Workload("new events for three consumers", events=40, consumers=3)


@dataclass
class Run:
    ours: instances.Used = field(default_factory=instances.Used)
    usual: instances.Used = field(default_factory=instances.Used)

    @property
    def ratio(self) -> float:
        return self.ours.each("ms") / self.usual.each("ms")


def measure(artifacts: Artifacts, *, calibrate: bool = False) -> Iterator[Figure]:
    runs = {}
    for workload in (*TARGETED, CHECK):
        run = runs[workload] = _take_turns(artifacts, workload)
        name = f"Computing against the usual recipe, {workload.name}"
        measured = f"{run.ours}; usual recipe {run.usual.each('ms'):.2f} ms"
        if workload in TARGETED:
            yield Figure(name, measured, run.ratio, MOST)
        else:
            yield Figure(name, f"{run.ratio:.2f} x ({measured})")
    if calibrate:
        _fit([runs[workload] for workload in TARGETED]).save()
    charges = Charges.load()
    yield Figure("The model's charges, in ms", str(vars(charges)))
    for workload, run in runs.items():
        with instances.in_the_model(workload) as instance:
            charged = instance.turn(workload.events).each("ms")
        # As multiples of the recipe's, so that the speed of this machine drops out.
        ratio = charged / (charges.recipe_aws_call * run.usual.each("aws_calls"))
        yield Figure(
            f"The model against the real run, {workload.name}",
            f"{ratio:.2f} and {run.ratio:.2f} x the recipe; if it misses, run with --calibrate",
            ratio / run.ratio,
            most=MODEL_ERROR,
            least=1 / MODEL_ERROR,
        )


def _take_turns(artifacts: Artifacts, workload: Workload) -> Run:
    run = Run()
    with instances.built(artifacts, workload) as (ours, usual):
        ours.turn(workload.size or 30)
        usual.turn(20)
        ours.wait(
            TAKES_EFFECT_WITHIN.total_seconds() + 1
        )  # until then, a new consumer reads each object's history
        for _ in range(TURNS):
            run.ours.update(ours.turn(workload.events))
            run.usual.update(usual.turn(RECIPE_TURN))
    return run


def _fit(runs: list[Run]) -> Charges:
    """The charges with the least squared relative error."""
    usual = mean(run.usual.each("ms") for run in runs)
    scaled = [(run.ours, usual / run.usual.each("ms")) for run in runs]  # the machine's speed drifts

    def with_shares(row: float, handler: float) -> tuple[float, Charges]:
        """The error and the charges, if a row and a handler call cost these shares of an AWS call."""
        shapes = [
            (used["aws_calls"] + row * used["rows"] + handler * used["handler_calls"]) / (speed * used["ms"])
            for used, speed in scaled
        ]
        call = sum(shapes) / sum(x * x for x in shapes)
        error = sum((call * x - 1) ** 2 for x in shapes)
        return error, Charges(call, call * row, call * handler, usual / runs[0].usual.each("aws_calls"))

    fits = (with_shares(row / 100, handler / 20) for row in range(5, 101) for handler in range(1, 81))
    return min(fits, key=lambda fit: fit[0])[1]
