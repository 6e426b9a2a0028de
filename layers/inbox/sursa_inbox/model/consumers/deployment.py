"""The consumers that are deployed, as the table knows them.

This, and not what one instance has loaded, decides who gets an event. So an invocation of the old code that
outlasts a deploy keeps events for a new consumer, and a module that stops importing keeps its consumers.
Such a module may also have gained handlers, so every event is kept for it until this build has imported it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import LARGEST_CLOCK_SLIP
from sursa_inbox.model.events.stored_event import UNLOADED, StoredEvent
from sursa_inbox.model.keys import digest

PACKAGE = "consumers"  # if this does not import, no module in it does
TAKES_EFFECT_WITHIN = timedelta(seconds=5)  # for the write, and for the difference between two clocks
OLD_CODE_IS_INVOKED_FOR = timedelta(minutes=2)  # after a deploy, at most


@dataclass(frozen=True)
class Deployment:
    build: str = ""
    loaded_at: datetime = datetime.min.replace(tzinfo=UTC)  # noqa: RUF009 (when its first instance started)
    specs: dict[str, Spec] = field(default_factory=dict)
    since: dict[str, datetime] = field(default_factory=dict)  # each gets every event received from then on
    modules: tuple[str, ...] = ()  # those that have imported at some time
    unknown: tuple[str, ...] = ()  # those that no instance of this build has imported
    previous_build: str = ""
    renames: dict[str, str] = field(default_factory=dict)  # stored name to new name. It outlives `formerly`.
    unless_since: dict[str, datetime] = field(default_factory=dict)  # when each last gained an `unless`

    @property
    def fingerprint(self) -> str:
        masks = sorted(
            (name, (*spec.masks, *sorted(spec.unless), *(repr(each) for each in spec.timers)))
            for name, spec in self.specs.items()
        )
        return digest(repr((masks, self.unknown)))[:16]

    def label(self, consumer: str) -> str:
        """The name that people use, unless another consumer is now stored under that."""
        if spec := self.specs.get(consumer):
            return spec.label
        label = self.renames.get(consumer, consumer)
        return consumer if label in self.specs else label

    def notes_cancellers_from(self, consumer: str) -> datetime:
        """Whatever cancels a later event is noted on the consumer's lane when it is filed."""
        return self.unless_since.get(consumer, self.since[consumer]) + LARGEST_CLOCK_SLIP

    def without_rename(self, consumer: str) -> "Deployment":
        return replace(self, renames={old: new for old, new in self.renames.items() if old != consumer})

    def recipients(self, event: StoredEvent) -> list[str]:
        """Those that the event waits for or is owed to, including any that is no longer deployed."""
        takers = (name for name, spec in self.specs.items() if spec.takes(event.type, event.partition))
        return sorted({*event.waiting, *filter(event.awaits, takers)} - {UNLOADED})

    def is_of(self, build: str, specs: Mapping[str, Spec], imported: Collection[str]) -> bool:
        """Whether an instance is of this deploy. A setting that the digest misses shows in what the code declares."""

        def declared(every: Mapping[str, Spec], modules: Collection[str]) -> set[str]:
            return {name for name, spec in every.items() if spec.module in modules}

        compared = set(imported) & (set(self.modules) - set(self.unknown))
        return build == self.build and all(
            name in specs
            and name in self.specs
            and replace(specs[name], module="") == replace(self.specs[name], module="")
            for name in declared(specs, compared) | declared(self.specs, compared)
        )

    def yields_to(self, build: str, loaded_at: datetime, invoked_at: datetime) -> bool:
        """Whether an instance of another deploy is the current one.

        Just after a deploy, an instance of the old code may still start. Later on, that is a rollback.
        """
        is_newer = build != self.previous_build and loaded_at >= self.loaded_at
        return is_newer or invoked_at - OLD_CODE_IS_INVOKED_FOR >= self.loaded_at

    def merged(
        self,
        build: str,
        loaded_at: datetime,
        specs: Mapping[str, Spec],
        *,
        imported: Collection[str],
        broken: Collection[str],
        loading: Collection[str],
        now: datetime,
    ) -> "Deployment":
        """With what an instance has loaded. A module that it lacks keeps its last known consumers."""
        same_build, missing = self.is_of(build, specs, imported), {*broken, *loading}

        def is_missing(module: str) -> bool:
            return module in missing or PACKAGE in missing

        def is_unknown(module: str) -> bool:
            return not same_build or module in self.unknown or module not in self.modules

        def unless_since(name: str) -> datetime:
            is_known = name in self.unless_since and merged[name].unless <= self.specs[name].unless
            return self.unless_since[name] if is_known else now + TAKES_EFFECT_WITHIN

        lacking = {*missing, *filter(is_missing, self.modules)} - {*imported}
        merged = {name: spec for name, spec in self.specs.items() if is_missing(spec.module)} | dict(specs)
        renames = self.renames | {name: spec.label for name, spec in merged.items()}
        return Deployment(
            build,
            self.loaded_at if same_build else loaded_at,
            dict(sorted(merged.items())),
            {name: self.since.get(name, now + TAKES_EFFECT_WITHIN) for name in sorted(merged)},
            tuple(sorted({*imported, *filter(is_missing, self.modules)})),
            tuple(sorted(filter(is_unknown, lacking))),
            self.previous_build if same_build else self.build,
            {old: new for old, new in sorted(renames.items()) if old != new},
            {name: unless_since(name) for name in sorted(merged) if merged[name].unless},
        )
