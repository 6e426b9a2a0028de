"""Notices changes to what would be deployed with the consumers."""

from pathlib import Path
from threading import Lock

from watchfiles import DefaultFilter, PythonFilter, watch


class Changes:
    def __init__(self, consumers: Path) -> None:
        beside = consumers.resolve().parent
        places: list[tuple[Path, DefaultFilter, bool]]
        if (beside / "processor.py").is_file():  # `sam build` takes the whole of the function's folder
            places = [(beside, DefaultFilter(), True)]
        else:  # it may be a home folder, too large and too busy to watch whole
            places = [(consumers, PythonFilter(), True), (beside, PythonFilter(), False)]
        self._lock = Lock()
        self._watches = [
            watch(
                place,
                watch_filter=wanted,
                recursive=recursive,
                rust_timeout=100,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
            for place, wanted, recursive in places
            if place.is_dir()
        ]
        self.happened()  # a watch begins when it is first asked

    def happened(self) -> bool:
        """Since the last call."""
        with self._lock:
            return sum(len(next(each, ())) for each in self._watches) > 0

    def close(self) -> None:
        with self._lock:
            for each in self._watches:
                each.close()
