"""`context.step`, in the handler's process."""

import inspect
import json
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from sursa_inbox.consumers.calls import Ask, Failed, FindStep, SaveStep
from sursa_inbox.consumers.failures import plain_str
from sursa_inbox.errors import ConsumerError, GiveUp, InboxError

LARGEST_RESULT = 2**20  # bytes of JSON
MOST_STEPS = 100
LONGEST_NAME = 100


class Steps:
    """The steps of one call."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._names: set[str] = set()
        self._coroutines: dict[str, Coroutine[Any, Any, Any]] = {}

    def check_awaited(self) -> None:
        """Once the handler has returned, refuse any async step that it did not await."""
        for name, coroutine in self._coroutines.items():
            if inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED:
                coroutine.close()
                raise ConsumerError(
                    f'Step "{name}" is async, and was not awaited. Write: await context.step(…).'
                )

    def run(
        self, name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        name = self._take(name, function)
        try:
            if (text := self._answer(FindStep(name))) is not None:
                stored = json.loads(text)
                is_async = stored["awaited"] or inspect.iscoroutinefunction(function)
                return self._tracked(name, _ready(stored["result"])) if is_async else stored["result"]
            result = function(*args, **kwargs)
        except BaseException:
            self._names.discard(name)  # so that a handler may try it again itself
            raise
        if inspect.isawaitable(result):
            # A later attempt cannot see that a lambda or a wrapper is async without calling it.
            return self._tracked(
                name, self._finish(name, result, is_hidden=not inspect.iscoroutinefunction(function))
            )
        return self._save(name, result, awaited=False)

    def _tracked(self, name: str, coroutine: Coroutine[Any, Any, Any]) -> Coroutine[Any, Any, Any]:
        self._coroutines[name] = coroutine
        return coroutine

    def _take(self, name: object, function: object) -> str:
        if (
            not isinstance(name, str)
            or not name.strip()
            or len(name) > LONGEST_NAME
            or not name.isprintable()
        ):
            raise ConsumerError(
                f"A step's name must be printable text of up to {LONGEST_NAME} characters, and comes first: "
                'context.step("translate", translate, title).'
            )
        if not callable(function):
            raise ConsumerError(
                f'Step "{name}" was given a result. Give it the function, and then the arguments: '
                f'context.step("{name}", function, argument).'
            )
        if name in self._names:
            raise ConsumerError(f'Step "{name}" is used twice in one call. Give each step a name of its own.')
        if len(self._names) >= MOST_STEPS:
            raise GiveUp(
                f'Step "{name}" is one too many: an event may have {MOST_STEPS}. Do more in each step.'
            )
        self._names.add(name := plain_str(name))
        return name

    async def _finish(self, name: str, running: Awaitable[Any], *, is_hidden: bool) -> Any:
        try:
            result = await running
        except BaseException:
            self._names.discard(name)
            raise
        return self._save(name, result, awaited=is_hidden)

    def _save(self, name: str, result: object, *, awaited: bool) -> Any:
        try:
            text = json.dumps(result, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
        except (TypeError, ValueError, RecursionError) as error:
            raise GiveUp(
                f'The result of step "{name}" is not JSON: {error}. Return only dicts, lists, text, numbers, '
                "booleans and None."
            ) from None
        encoded = text.encode(errors="backslashreplace")  # half a surrogate pair becomes JSON's escape
        if len(encoded) > LARGEST_RESULT:
            raise GiveUp(
                f'The result of step "{name}" has {len(encoded):,} bytes of JSON, and the limit is 1 MB. Store it '
                "elsewhere, and return its address."
            )
        self._answer(SaveStep(name, f'{{"awaited":{json.dumps(awaited)},"result":{encoded.decode()}}}'))
        return json.loads(encoded)

    def _answer(self, question: FindStep | SaveStep) -> str | None:
        if isinstance(answer := self._ask(question), Failed):
            raise InboxError(f'Step "{question.name}" could not be read or stored. {answer.message}')
        return answer if isinstance(answer, str) else None


async def _ready(result: object) -> object:
    return result
