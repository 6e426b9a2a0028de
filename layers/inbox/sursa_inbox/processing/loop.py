"""The one loop: news goes to the scheduler, and each of its instructions to a thread, which sends back news."""

from collections import deque
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import assert_never

from sursa_inbox import clock, threads
from sursa_inbox.processing import consumer_lease, messaging
from sursa_inbox.processing.call import HandlerCall
from sursa_inbox.processing.drain import open_lanes
from sursa_inbox.processing.invocation import Invocation, Letter
from sursa_inbox.processing.lane_listing import LaneListing
from sursa_inbox.processing.object_pass import read_objects
from sursa_inbox.scheduler import instructions as told
from sursa_inbox.scheduler import news
from sursa_inbox.scheduler.news import News
from sursa_inbox.scheduler.scheduler import Scheduler

THREAD_RETRY_SECONDS = 0.1
LONGEST_WAIT_SECONDS = 60.0


class Loop:
    def __init__(self, invocation: Invocation, scheduler: Scheduler) -> None:
        self._invocation, self._scheduler = invocation, scheduler
        self._listing = LaneListing(invocation)
        self._tasks = 0  # that have not sent their last letter
        self._unstarted: deque[Callable[[], None]] = deque()  # handlers may have taken all threads

    def run(self, first: News) -> None:
        items = [first]
        while True:
            moment = self._scheduler.handle(items, clock.now())
            for instruction in moment.instructions:
                self._carry_out(instruction)
            while self._unstarted and threads.started(self._unstarted[0]):
                self._unstarted.popleft()
            if not self._tasks and (self._scheduler.is_done or moment.again_at is None):
                return
            items = self._wait(moment.again_at)

    def _wait(self, until: datetime | None) -> list[News]:
        longest = THREAD_RETRY_SECONDS if self._unstarted else LONGEST_WAIT_SECONDS
        seconds = min((until - clock.now()).total_seconds(), longest) if until else longest
        letters = self._invocation.mailbox.get_all(seconds)
        self._tasks -= sum(letter.is_last for letter in letters)
        return [item for letter in letters for item in letter.news]

    def _start(self, work: Callable[[], Sequence[News] | None], *after_an_error: News) -> None:
        def task() -> None:
            last: Sequence[News] = after_an_error
            with self._invocation.surviving_errors():
                last = work() or ()
            self._invocation.mailbox.put(Letter(last, is_last=True))

        self._tasks += 1
        self._unstarted.append(task)

    def _carry_out(self, it: told.Instruction) -> None:
        """After the work comes the news to send if it raises.

        The steps of a `HandlerCall` catch their own errors, since only they know which lanes an error has touched.
        """
        invocation, start = self._invocation, self._start
        match it:
            case told.Claim():
                start(HandlerCall(invocation, it).claim)
            case told.Start():
                it.handle.stop_at = it.stop_at
                start(partial(it.handle.run, it.not_after))
            case told.Record():
                start(partial(it.handle.record, split=it.split))
            case told.FileEvent():
                start(partial(it.handle.file, it.ended, go_on=it.go_on), news.ObjectDone(it.partition))
            case told.ReadObjects():
                given_up = (news.ObjectDone(partition) for partition, _ in it.objects)
                start(partial(read_objects, invocation, it.objects), *given_up)
            case told.OpenLanes():
                failed = tuple(news.Closed(partition, failed=True) for partition in it.partitions)
                start(partial(open_lanes, invocation, it), news.LanesReturned(it.consumer, closed=failed))
            case told.ListLanes():
                start(partial(self._listing.list, it), news.LanesListed(it.consumer))
            case told.Recheck():
                start(it.handle.recheck)
            case told.Renew():
                start(it.handle.renew)
            case told.Extend():
                it.handle.stop_at = it.stop_at
            case told.TakeLease():
                start(partial(consumer_lease.take, invocation, it), news.LeaseNotHeld(it.consumer))
            case told.KeepLease():
                unsure = news.LeaseNotHeld(it.consumer, may_be_kept=True)
                start(partial(it.handle.keep, calls_soon=it.calls_soon), unsure)
            case told.Attend():
                start(partial(consumer_lease.attend, invocation, it.consumer))
            case told.Leave():
                start(partial(consumer_lease.leave, invocation, it), news.Left(it.consumer))
            case told.Receive():
                start(
                    partial(messaging.receive, invocation, it),
                    news.MessagesCame((), polled=True, failed=True),
                )
            case told.Delete():
                start(partial(messaging.delete, invocation, it), news.MessagesDeleted())
            case told.Send():
                start(partial(messaging.send, invocation, it.message))
            case told.Forward():
                start(partial(messaging.forward, invocation, it))
            case told.FinishImports():
                start(self._finish_imports, news.ImportsEnded())
            case _:
                assert_never(it)

    def _finish_imports(self) -> list[News]:
        self._invocation.processes.catalog(complete=True)
        self._invocation.read_flags()
        return [news.ImportsEnded()]
