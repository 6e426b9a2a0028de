"""An invocation that has to stay does its queue's polling itself, so that it wastes no slot and blocks no group."""

from datetime import datetime, timedelta

from sursa_inbox.model.messages import Slot
from sursa_inbox.scheduler import tuning
from sursa_inbox.scheduler.instructions import Delete, Receive
from sursa_inbox.scheduler.moment import Moment
from sursa_inbox.scheduler.news import MessagesCame

DELETE_TOGETHER = 10


class Polling:
    def __init__(self, slot: Slot | None, now: datetime) -> None:
        self._slot = slot
        self._receive_at: datetime | None = now  # None while a poll is under way
        self._is_long = True
        self._deleting = False
        self._dealt_with: list[str] = []
        self._polled: dict[str, datetime] = {}  # the receipts that it has yet to delete, and when each came

    @property
    def is_idle(self) -> bool:
        return self._receive_at is not None and not self._deleting and not self._polled

    def came(self, news: MessagesCame, now: datetime) -> None:
        if news.polled:
            self._polled |= {each.receipt: now for each in news.messages if each.receipt}
            is_quiet = news.failed or not (self._is_long or news.messages)
            self._receive_at = now + timedelta(seconds=tuning.POLL_SECONDS * is_quiet)

    def dealt_with(self, receipts: list[str]) -> None:
        self._dealt_with += receipts

    def deleted(self) -> None:
        self._deleting = False

    def plan(self, moment: Moment, *, stays: bool, wants_work: bool, forwards: bool) -> None:
        """To forward messages it uses short polls, and so finds just what no free slot has taken."""
        if self._slot is None:
            return
        expiring = [each for each, at in self._polled.items() if moment.has_come(at + tuning.KEEP_POLLED_FOR)]
        dealt_with = [each for each in self._dealt_with if stays or each in self._polled]
        receipts = tuple(dict.fromkeys(expiring + dealt_with))[:DELETE_TOGETHER]
        if receipts and not self._deleting:
            self._deleting = True
            self._dealt_with = [each for each in self._dealt_with if each not in receipts]
            self._polled = {each: at for each, at in self._polled.items() if each not in receipts}
            moment.do(Delete(self._slot, receipts))
        if stays and (wants_work or forwards) and self._receive_at and moment.has_come(self._receive_at):
            self._receive_at, self._is_long = None, not forwards
            moment.do(Receive(self._slot, tuning.POLL_SECONDS * self._is_long))
