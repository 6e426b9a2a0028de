"""What the processor and the user's code say to each other."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Protocol

from sursa_inbox.consumers.context import Context
from sursa_inbox.model.consumers.spec import Spec

LONGEST_REPORT = 20  # seconds, for a process to start and for `on_failure` to run in it


@dataclass(frozen=True)
class Failed:
    cause: str  # safe to log
    message: str  # may quote the event or a secret
    timed_out: bool = False
    process_lost: bool = False  # it crashed or was stopped, so `on_failure` has not heard of this

    def __post_init__(self) -> None:
        object.__setattr__(self, "process_lost", self.process_lost or self.timed_out)


@dataclass(frozen=True)
class Catalog:
    specs: dict[str, Spec] = field(default_factory=dict)
    broken: dict[str, Failed] = field(default_factory=dict)  # the modules that failed to import
    loading: tuple[str, ...] = ()  # the modules whose first import has not ended yet
    modules: tuple[str, ...] = ()  # those that have imported, with or without a consumer
    build: str = ""  # a digest of the code, and of the variables that it names
    loaded_at: datetime = datetime.min.replace(tzinfo=UTC)  # noqa: RUF009 (when this instance read the code)

    def printable(self) -> "Catalog":
        """Without the import errors' messages, which may quote a secret."""
        return replace(self, broken={name: Failed(each.cause, "") for name, each in self.broken.items()})


@dataclass(frozen=True)
class Call:
    consumer: str
    body: bytes = field(repr=False)
    sequence: int | None
    context: Context
    timer: str | None = None
    trace: str | None = None


@dataclass(frozen=True)
class BatchItem:
    body: bytes = field(repr=False)
    sequence: int | None
    context: Context
    current: dict[str, Any] | None = field(default=None, repr=False)  # for a mirror: read before the call


@dataclass(frozen=True)
class BatchCall:
    consumer: str
    items: tuple[BatchItem, ...]
    trace: str | None = None


@dataclass(frozen=True)
class FailureReport:
    """Asks a process to tell `on_failure` of a call whose own process was lost."""

    call: Call | BatchCall
    failure: Failed


@dataclass(frozen=True)
class Done:
    failures: "dict[int, Failed | Later | GaveUp]" = field(default_factory=dict)  # from `batch.fail`, by item


@dataclass(frozen=True)
class Later:
    seconds: float
    whole_consumer: bool = False


@dataclass(frozen=True)
class GaveUp:
    reason: str


Reply = Done | Failed | Later | GaveUp


@dataclass(frozen=True)
class Ended:
    """A process's word on how a call went."""

    reply: Reply
    reusable: bool
    reporting: bool = False  # `on_failure` runs next, or spans are sent, and then another `Ended` follows


@dataclass(frozen=True)
class ReadRequest:
    """A handler has called `context.current()`. The processor answers, and counts what is gone."""

    object_type: str
    object_id: str
    item: int = 0  # in a batch


ReadResult = dict[str, Any] | Failed | Later | GaveUp | None


@dataclass(frozen=True)
class FindStep:
    """The answer is the text that an earlier attempt saved, or None."""

    name: str


@dataclass(frozen=True)
class SaveStep:
    name: str
    text: str = field(repr=False)


Question = ReadRequest | FindStep | SaveStep
Answer = ReadResult | str
Ask = Callable[[Question], Answer]


class Runner(Protocol):
    """A process of one consumer, reserved for one call. One thread at a time uses it, but for `answer`."""

    def start(self, call: Call | BatchCall) -> None: ...

    def wait(self, seconds: float) -> Reply | Question | None:
        """None if the handler is still running after that time. A crash is a `Failed`."""

    def answer(self, result: Answer) -> None:
        """The reply to a `Question`. Any thread may give it, and after `release` it is dropped."""

    def release(self) -> None:
        """Give the process back. If its call has not ended, it is killed before this returns.

        It first waits a few seconds for an `on_failure` that is running.
        """


class Processes(Protocol):
    """The consumers' processes. Any number of threads may use them at once."""

    def catalog(self, *, complete: bool = False) -> Catalog:
        """Starts the imports if need be. Unless `complete`, it waits only a few seconds for them, and once."""

    def reserve(self, consumer: str, seconds: float, *, failed_at: datetime | None = None) -> Runner | None:
        """None if no process is ready in that time, or the consumer is not loaded.

        For a retry, `failed_at` is the time of the last failure. The process has then started, or has had a
        success, since that time, so that a connection that went bad at import heals.
        """

    def report_failure(self, call: Call | BatchCall, failure: Failed) -> None:
        """Tell `on_failure`, in a new process, that a call of one event has timed out or crashed.

        Release the call's runner first. This returns at once if the consumer has no `on_failure`, takes at most
        `LONGEST_REPORT` seconds, and never raises.
        """
