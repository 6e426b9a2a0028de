"""One line of the report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    measured: str
    value: float | None = None
    most: float | None = None
    unit: str = "x"

    @property
    def missed(self) -> bool:
        return self.value is not None and self.most is not None and self.value > self.most

    def __str__(self) -> str:
        if self.value is None:
            return f"     {self.name}: {self.measured}"
        verdict = "MISS" if self.missed else "ok  "
        return f"{verdict} {self.name}: {self.value:.2f} {self.unit}, at most {self.most:g} ({self.measured})"
