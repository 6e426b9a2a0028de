"""One line of the report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    measured: str
    value: float | None = None
    most: float | None = None
    unit: str = "x"
    least: float | None = None

    @property
    def missed(self) -> bool:
        if self.value is None:
            return False
        too_high = self.most is not None and self.value > self.most
        return too_high or (self.least is not None and self.value < self.least)

    def __str__(self) -> str:
        if self.value is None:
            return f"     {self.name}: {self.measured}"
        verdict = "MISS" if self.missed else "ok  "
        limits = (("at least", self.least), ("at most", self.most))
        target = " and ".join(f"{words} {limit:g}" for words, limit in limits if limit is not None)
        return f"{verdict} {self.name}: {self.value:.2f} {self.unit}, {target} ({self.measured})"
