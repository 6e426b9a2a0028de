"""Planned failures of the API."""

from dataclasses import dataclass

from .responses import Response


@dataclass
class _Fault:
    path_part: str
    response: Response
    after: int
    times: int


class Faults:
    def __init__(self) -> None:
        self._planned: list[_Fault] = []

    def plan(self, path_part: str, response: Response, after: int, times: int) -> None:
        self._planned.append(_Fault(path_part, response, after, times))

    def take(self, target: str) -> Response | None:
        """Count a request against every fault that matches. Of those due, the first planned strikes."""
        response = None
        for fault in self._planned:
            if fault.path_part not in target:
                continue
            if fault.after > 0:
                fault.after -= 1
            elif fault.times > 0 and response is None:
                fault.times -= 1
                response = fault.response
        return response
