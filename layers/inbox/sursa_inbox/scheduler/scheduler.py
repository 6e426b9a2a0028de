"""One invocation's scheduler. Its `handle` takes news and returns instructions.

Work has two sources. A notice leads to an object's new events (`objects.py`), each of which is offered to its
consumers, so that an event on an idle lane needs no backlog. A wake-up leads to a consumer's due lanes. Both
kinds meet in `consumer.py`. For each consumer, `planning.py` then has lanes opened (`opening.py`) and claimed
(`claiming.py`), and `calls.py` takes a claim from there.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from random import Random

from sursa_inbox.model.consumers.consumer_state import ConsumerState
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.messages import Notice, Received, Slot, WakeUp
from sursa_inbox.scheduler import news, planning, tuning
from sursa_inbox.scheduler.consumer import ConsumerWork, Shared
from sursa_inbox.scheduler.instructions import FinishImports, Forward
from sursa_inbox.scheduler.moment import LONG_AGO, Moment
from sursa_inbox.scheduler.objects import Objects
from sursa_inbox.scheduler.polling import Polling

WELL = ConsumerState()  # not paused, held or failing


class Scheduler:
    def __init__(
        self,
        now: datetime,
        deadline: datetime,
        random: Random,
        *,
        slot: Slot | None = None,
        hops: int = 0,
        memory: int = tuning.DEFAULT_MEMORY,
        importing: bool = False,
    ) -> None:
        self._began, self._last_write = now, deadline - tuning.RESERVE
        self._slot, self._hops = slot, hops
        self._body_bytes = memory * tuning.BODY_SHARE_OF_MEMORY
        self._lifetime = random.uniform(*tuning.RETIRES_BETWEEN)
        self._shared = Shared(random, tuning.MOST_CALLS, self._body_bytes, hops == 0, importing=importing)
        self._objects, self._polling = Objects(hops), Polling(slot, now)
        self._consumers: dict[str, ConsumerWork] = {}
        self._read = news.ConsumersRead(LONG_AGO)
        self._retire_at = self._last_write
        if hops >= tuning.MOST_HOPS:
            self._retire_at = min(self._retire_at, now + tuning.LONGEST_LAST_HOP)
        self._must_finish_imports = importing
        self._filed_while_importing: dict[str, None] = {}

    @property
    def is_done(self) -> bool:
        has_work = self._objects.busy_since or not all(each.is_idle for each in self._consumers.values())
        return not (has_work or self._shared.importing) and self._polling.is_idle

    def handle(self, items: Iterable[news.News], now: datetime) -> Moment:
        """Call it with all news, and without any at the returned `again_at`."""
        moment = Moment(now)
        for item in items:
            self._apply(item, moment)
        self._plan(moment)
        return moment

    # News

    def _apply(self, item: news.News, moment: Moment) -> None:
        now = moment.now
        match item:
            case news.Claimed() | news.Rechecked() | news.Started() | news.Renewed() | news.Replied():
                self._consumers[item.consumer].calls[item.call].apply(item, now)
            case news.HoldAsked():
                self._consumers[item.consumer].hold(item.call, item.until)
            case news.CallEnded():
                if (call := self._consumers[item.consumer].ended(item, now)).for_offer:
                    self._objects.answered(call.partition, item.consumer, now, called=True)
            case news.LanesReturned():
                self._consumers[item.consumer].returned(item, now)
                for closed in item.closed:
                    if closed.work:
                        self._objects.file_by(closed.partition, item.consumer, closed.work.due)
                    if closed.file_before:
                        self._objects.notice(closed.partition, now, release_before=closed.file_before)
            case news.ConsumersRead():
                self._take_in(item)
            case news.EventRead():
                offers = (each for each in item.offers if self._consumer(each.work.consumer).offer(each, now))
                self._objects.offered(
                    item, {each.work.consumer for each in offers}, len(self._read.specs), now
                )
            case news.ObjectDone():
                self._objects.done(item)
                self._filed_while_importing |= {item.partition: None} if self._shared.importing else {}
            case news.LanesFiled():
                for work in item.works:
                    self._consumer(work.consumer).filed(work)
            case news.LanesListed():
                self._consumers[item.consumer].listed(item)
            case news.LeaseHeld():
                self._consumers[item.consumer].lease_held(item, now)
            case news.LeaseNotHeld():
                self._consumers[item.consumer].lease_not_held(item, now)
            case news.Left():
                self._consumers[item.consumer].left(item)
            case news.MessagesCame():
                self._polling.came(item, now)
                self._take_messages(item.messages, moment)
            case news.MessagesDeleted():
                self._polling.deleted()
            case news.ImportsEnded():
                self._shared.importing = False
                for partition in self._filed_while_importing:  # their events were kept, and can go on
                    self._objects.notice(partition, now)

    def _take_messages(self, messages: tuple[Received, ...], moment: Moment) -> None:
        if self._forwards and messages:
            moment.do(Forward(messages, Slot.WAKE_UPS if self._slot is Slot.NOTICES else Slot.NOTICES))
        for each in messages:
            if isinstance(each.message, Notice) and not self._forwards:
                self._objects.notice(each.message.partition, moment.now, each.receipt)
                continue
            if isinstance(each.message, WakeUp) and not self._forwards:
                self._consumer(each.message.consumer).wake(each.message.lanes)
                self._set_retirement()
            self._polling.dealt_with([each.receipt] if each.receipt else [])

    def _take_in(self, read: news.ConsumersRead) -> None:
        if read.at < self._read.at:
            return
        has_new_specs, self._read = read.specs is not self._read.specs, read
        self._shared.retired |= read.outdated
        for consumer in self._consumers.values():
            self._inform(consumer)
        if has_new_specs:
            self._set_retirement()

    def _consumer(self, name: str) -> ConsumerWork:
        if name not in self._consumers:
            self._consumers[name] = ConsumerWork(name, self._shared)
            self._inform(self._consumers[name])
        return self._consumers[name]

    def _inform(self, consumer: ConsumerWork) -> None:
        read, spec = self._read, self._read.specs.get(consumer.name)
        is_loaded = spec is not None and consumer.name in read.loaded and self._ever_fits(spec)
        consumer.read(spec, read.states.get(consumer.name, WELL), read.at, is_loaded=is_loaded)

    # When it stops taking work

    def _ever_fits(self, spec: Spec) -> bool:
        return self._began + timedelta(seconds=spec.timeout) < self._last_write

    def _set_retirement(self) -> None:
        """It retires while there is still time for a whole call of any consumer that it may serve."""
        woken = {name for name, each in self._consumers.items() if each.woken}
        timeouts = [
            spec.timeout
            for name, spec in self._read.specs.items()
            if self._ever_fits(spec)
            and (self._slot is Slot.WAKE_UPS or name in woken or spec.fits_beside_new_events)
        ]
        last_start = self._last_write - timedelta(seconds=max(timeouts, default=0))
        self._retire_at = min(self._retire_at, self._began + (last_start - self._began) * self._lifetime)

    @property
    def _forwards(self) -> bool:
        """If all of a queue's slots only finish long calls, as after a deploy, nothing else gets its messages."""
        return self._shared.retired and self._slot is not None and self._hops < tuning.MOST_HOPS

    # Planning

    def _plan(self, moment: Moment) -> None:
        shared, now = self._shared, moment.now
        shared.retired |= moment.has_come(self._retire_at)
        if self._must_finish_imports:
            self._must_finish_imports = False
            moment.do(FinishImports())
        busy = []
        for each in self._consumers.values():
            if each.is_idle:
                each.rest()
            else:
                busy.append(each)
        calls = [call for each in busy for call in each.calls.values()]
        shared.calls_left = tuning.MOST_CALLS - sum(call.takes_a_slot for call in calls)
        shared.bytes_left = self._body_bytes - sum(call.size for call in calls)
        for consumer in busy:
            planning.plan(consumer, moment)
            while consumer.given_back:
                self._objects.answered(consumer.given_back.pop(), consumer.name, now, called=False)
        for partition, name in self._objects.plan(moment, has_time=now < self._last_write):
            self._consumers[name].abandon(partition)
            moment.has_come(now + timedelta.resolution)  # it may have been all that the consumer waited for
        self._polling.dealt_with(self._objects.dealt_with)
        self._objects.dealt_with = []
        if self._slot:
            self._plan_polling(moment, busy)

    def _plan_polling(self, moment: Moment, busy: list[ConsumerWork]) -> None:
        starts = [self._objects.busy_since, self._began if self._shared.importing else None]
        starts += [each.busy_since for each in busy if not each.is_idle]
        starts += [call.since for each in busy for call in each.calls.values()]
        oldest = min(filter(None, starts), default=None)
        stays = oldest is not None and moment.has_come(oldest + tuning.OVERDUE)
        # While every consumer has offers waiting, the queue is the cheapest place for more events to wait.
        swamped = sum(len(each.offers) >= tuning.MOST_OFFERS // 2 for each in busy)
        has_room = swamped < max(len(self._read.specs), 1) and self._objects.in_io < tuning.MOST_OBJECTS_IN_IO
        wants_work = has_room and not self._shared.retired and self._hops < tuning.MOST_HOPS
        self._polling.plan(moment, stays=stays, wants_work=wants_work, forwards=self._forwards)
