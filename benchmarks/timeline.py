"""A virtual clock for threads: one runs at a time, and time passes only when it waits."""

import heapq
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import count
from threading import Semaphore, Thread


class Timeline:
    def __init__(self, start: datetime) -> None:
        self.moment = start
        self._waiting: list[tuple[datetime, int, Semaphore]] = []
        self._order = count()
        self._errors: list[BaseException] = []

    def now(self) -> datetime:
        return self.moment

    def advance(self, seconds: float) -> None:
        turn = self._book(seconds)
        self._hand_over()
        turn.acquire()
        if self._errors:
            raise self._errors[0]

    def spawn(self, work: Callable[[], object]) -> None:
        turn = self._book(0)

        def run() -> None:
            turn.acquire()
            try:
                work()
            except BaseException as error:
                self._errors.append(error)
            self._hand_over()

        Thread(target=run, daemon=True).start()

    def _book(self, seconds: float) -> Semaphore:
        turn = Semaphore(0)
        heapq.heappush(
            self._waiting, (self.moment + timedelta(seconds=max(seconds, 0)), next(self._order), turn)
        )
        return turn

    def _hand_over(self) -> None:
        self.moment, _, turn = heapq.heappop(self._waiting)
        turn.release()
