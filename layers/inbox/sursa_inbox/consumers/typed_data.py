"""`Event[Model]` as the annotation of a handler's first parameter."""

import inspect
import json
import re
import sys
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from sursa_inbox.errors import ConsumerError, GiveUp
from sursa_inbox.model.events.event import Event

SHOWN_ERRORS = 5


class DataModel:
    def __init__(self, model: Any) -> None:
        self._adapter, self._name = TypeAdapter(model), getattr(model, "__name__", str(model))

    def parsed(self, event: Event[Any]) -> Event[Any]:
        """From JSON, so that a strict model takes a time as text."""
        try:
            return event.model_copy(update={"data": self._adapter.validate_json(json.dumps(event.data))})
        except ValidationError as error:
            if event.data is None:
                raise GiveUp(
                    f"data: the event has none, as on a thin endpoint. Annotate with Event[{self._name} | None]."
                ) from None
            found = error.errors(include_input=False)
        problems = [f"{'.'.join(map(str, ('data', *each['loc'])))}: {each['msg']}" for each in found]
        raise GiveUp(f"The event does not fit {self._name}. {'; '.join(problems[:SHOWN_ERRORS])}.")


def data_model_of(handler: Callable[..., object]) -> DataModel | None:
    """Call this once the handler's module has been imported, since a model may be defined after it."""
    try:
        annotation = next(iter(inspect.signature(handler).parameters.values())).annotation
    except (ValueError, StopIteration):
        return None
    name = getattr(handler, "__name__", "The handler")
    if isinstance(annotation, str):
        annotation = _evaluated(annotation, handler, name)
    annotation = getattr(annotation, "__value__", annotation)  # of a `type` alias
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    if not (isinstance(annotation, type) and issubclass(annotation, Event)):
        return None
    model: Any = annotation.model_fields["data"].annotation
    if model is Any or isinstance(model, TypeVar):
        return None
    try:
        return DataModel(model)
    except PydanticUserError:
        raise ConsumerError(
            f"{name}: {model!r} cannot check an event's data. Use a pydantic model."
        ) from None


def _evaluated(annotation: str, handler: Callable[..., object], name: str) -> object:
    function = inspect.unwrap(getattr(handler, "func", handler))
    names = getattr(function, "__globals__", None) or vars(sys.modules[type(function).__module__])
    try:
        return eval(annotation.strip("'\""), names)  # the user's own source, as `typing.get_type_hints` does
    except Exception as error:
        if not re.search(r"\bEvent\[", annotation):  # it may be imported for the type checker alone
            return None
        raise ConsumerError(
            f"{name}: the annotation {annotation} cannot be read: {error}. Import Event and the model at the top "
            "of the module, outside TYPE_CHECKING."
        ) from None
