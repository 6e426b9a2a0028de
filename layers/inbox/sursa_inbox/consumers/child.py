"""The life of a consumer's process: import one module, then answer calls, one at a time."""

import asyncio
import gc
import logging
import os
import re
import sys
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from io import TextIOWrapper
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Lock
from typing import Any, cast

from sursa_inbox.consumers import tracing
from sursa_inbox.consumers.calls import Answer, Done, Ended, FailureReport, Question
from sursa_inbox.consumers.consumer import Consumer, declared
from sursa_inbox.consumers.event_loop import event_loop
from sursa_inbox.consumers.failures import import_failure, plain_str
from sursa_inbox.consumers.leaks import LeakCheck
from sursa_inbox.consumers.modules import Declared, refuse_other_encodings
from sursa_inbox.consumers.registry import TOO_LATE_TO_READ, Registry
from sursa_inbox.errors import ConsumerError
from sursa_inbox.model.consumers.deployment import PACKAGE


def run(descriptor: int, folder: Path) -> None:
    pipe = Connection(descriptor)
    # A handler's own child must not hold the pipe, or it would hide this process's death.
    os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=pipe.close)
    _set_up_output()
    event_loop()  # before the import, where a client may ask for it
    module = pipe.recv()
    gc.disable()  # an import makes many objects and little garbage, so collecting takes a fifth of a large one
    try:
        consumers = _import(module, folder)
        found = tuple(_declaration(consumer, module) for consumer in consumers)
    except BaseException as error:
        pipe.send(import_failure(error))
        return
    gc.freeze()
    gc.enable()
    _flush()
    pipe.send(found)

    registry, leaks, spans = Registry(consumers), LeakCheck(), tracing.SpanSender()
    while True:
        call, reader = pipe.recv(), _Reader(pipe)
        tasks = asyncio.all_tasks(event_loop())
        lost = isinstance(call, FailureReport)
        with tracing.within((call.call if lost else call).trace):
            attempt = registry.lost_attempt(call) if lost else registry.attempt(call, reader.ask)
            reader.close()
            # What is left of a failed call, as after `gather`, would go on during a later one, out of order.
            abandoned = attempt.reply != Done() and not asyncio.all_tasks(event_loop()) <= tasks
            has_spans = spans.is_needed
            if attempt.unreported or has_spans:  # the outcome leaves first, so that neither can change it
                _flush()
                pipe.send(Ended(attempt.reply, reusable=False, reporting=True))
                attempt.report()
        if has_spans:
            spans.send()
        _flush()
        pipe.send(Ended(attempt.reply, reusable=not abandoned and not leaks.found()))


class _Reader:
    """The way to the processor during one call, shared by the handler's threads."""

    def __init__(self, pipe: Any) -> None:
        self._pipe = pipe
        self._lock = Lock()

    def ask(self, question: Question) -> Answer:
        with self._lock:
            if self._pipe is None:
                return TOO_LATE_TO_READ
            self._pipe.send(question)
            answer: Answer = self._pipe.recv()
            return answer

    def close(self) -> None:
        with self._lock:
            self._pipe = None


def _import(module: str, folder: Path) -> list[Consumer]:
    """The consumers that the module declares, itself or through a helper outside the folder."""
    if not folder.is_dir():
        raise ConsumerError(f"There is no folder {folder}. Create it, and put your consumers there.")
    # Whatever the folder is called, it is the package `consumers`, as it is in Lambda.
    sys.path.append(str(folder.parent))
    init = folder / "__init__.py"
    spec = spec_from_file_location(PACKAGE, init) if init.exists() else ModuleSpec(PACKAGE, None)
    assert spec is not None
    spec.submodule_search_locations = [str(folder)]
    sys.modules[PACKAGE] = package = module_from_spec(spec)
    try:
        if init.exists() and spec.loader:
            spec.loader.exec_module(package)
        import_module(module)
    except (SyntaxError, ValueError) as error:
        if re.search("null bytes|(?i:utf-8)", str(error)):
            refuse_other_encodings(folder, sys.modules)
        raise
    return [consumer for consumer in declared if consumer.module in (module, None)]


def _declaration(consumer: Consumer, module: str) -> Declared:
    spec = consumer.spec
    late: Any = plain_str(spec.late)
    return Declared(replace(spec, late=late, module=module), consumer.home, consumer.failure_hook is not None)


def _set_up_output() -> None:
    # A handler on the root logger would turn the user's `basicConfig` off. With this, `setLevel` alone works too.
    logging.lastResort = logging.StreamHandler()
    logging.lastResort.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    for stream in (sys.stdout, sys.stderr):  # whole lines, so that another process's never land inside one
        cast(TextIOWrapper, stream).reconfigure(line_buffering=True, write_through=False)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # the user's code may have closed or replaced it
            stream.flush()
