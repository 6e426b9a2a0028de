"""The consumers in this process: loading them from a folder, and calling them."""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, Self

from sursa_inbox.consumers.calls import (
    Call,
    Catalog,
    Done,
    Failed,
    GaveUp,
    Later,
    ReadObject,
    ReadRequest,
    Reply,
)
from sursa_inbox.consumers.consumer import Consumer, declared
from sursa_inbox.consumers.failures import handler_reply, import_failure
from sursa_inbox.errors import ConsumerError, GiveUp, RetryLater, SursaError
from sursa_inbox.model.event import Event

PACKAGE = "consumers"


class Registry:
    def __init__(self, consumers: Iterable[Consumer], broken: Mapping[str, Failed] | None = None) -> None:
        self._consumers = {consumer.name: consumer for consumer in consumers}
        self._broken = dict(broken or {})

    @classmethod
    def load(cls, folder: Path, avoid: Mapping[str, Failed], announce: Callable[[str], None]) -> Self:
        """Import every module but those in `avoid`, calling `announce` before each."""
        broken = dict(avoid)
        for module in _modules(folder):
            if module not in broken and PACKAGE not in broken:
                announce(module)
                try:
                    _import(module, folder)
                except BaseException as error:
                    broken[module] = import_failure(error)
        # A module that failed half-way may have declared a consumer with only some of its handlers.
        whole = [consumer for consumer in declared if (consumer.module or PACKAGE) in sys.modules]
        for consumer in whole:
            try:
                _check(consumer, whole)
            except ConsumerError as error:
                broken[consumer.module or PACKAGE] = import_failure(error)
        return cls((consumer for consumer in whole if (consumer.module or PACKAGE) not in broken), broken)

    def catalog(self) -> Catalog:
        return Catalog({name: self._consumers[name].spec for name in sorted(self._consumers)}, self._broken)

    def call(self, call: Call, ask: ReadObject) -> Reply:
        if call.consumer not in self._consumers:
            return Later(60)  # its module imported before this process was restarted, and now does not
        try:
            event = Event.from_body(call.body, call.sequence)
            context = replace(call.context, _read=lambda: _current(event, ask))
            self._consumers[call.consumer].handle(event, context)
        except BaseException as error:  # sys.exit() in a handler is a failure like any other
            return handler_reply(error)
        return Done()


def _current(event: Event, ask: ReadObject) -> dict[str, Any] | None:
    if event.object is None or event.object.type is None:
        raise GiveUp("The event has no object, so `context.current()` has nothing to read.")
    match answer := ask(ReadRequest(event.object.type, event.object.id)):
        case Later(seconds):
            raise RetryLater(seconds)
        case GaveUp(reason):
            raise GiveUp(reason)
        case Failed(_, message):
            raise SursaError(message)
        case _:
            return answer


def _modules(folder: Path) -> list[str]:
    paths = (path.relative_to(folder).with_suffix("").parts for path in sorted(folder.rglob("*.py")))
    visible = (parts for parts in paths if not any(part.startswith(".") for part in parts))
    names = (".".join((PACKAGE, *parts)).removesuffix(".__init__") for parts in visible)
    return list(dict.fromkeys((PACKAGE, *names)))


def _import(module: str, folder: Path) -> None:
    if module != PACKAGE:
        import_module(module)
        return
    if not folder.is_dir():
        raise ConsumerError(f"There is no folder {folder}. Create it, and put your consumers there.")
    # Whatever the folder is called, it is the package `consumers`, as it is in Lambda.
    sys.path.append(str(folder.parent))
    init = folder / "__init__.py"
    spec = spec_from_file_location(PACKAGE, init) if init.exists() else ModuleSpec(PACKAGE, None)
    assert spec is not None
    spec.submodule_search_locations = [str(folder)]
    sys.modules[PACKAGE] = package = module_from_spec(spec)
    if init.exists() and spec.loader:
        spec.loader.exec_module(package)


def _check(consumer: Consumer, everyone: list[Consumer]) -> None:
    namesakes = [other for other in everyone if other.name.lower() == consumer.spec.name.lower()]
    if len(namesakes) > 1:
        homes = " and ".join(dict.fromkeys(str(other.module) for other in namesakes))
        raise ConsumerError(f'Two consumers are named "{consumer.name}", in {homes}. Rename the newer one.')
