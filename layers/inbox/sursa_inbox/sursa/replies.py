"""Every assumption about what Sursa's guides leave open. docs/sursa-assumptions.md has the same names."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import quote

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from sursa_inbox.errors import AssumptionError, SecretError
from sursa_inbox.model.endpoint.connection import Endpoint
from sursa_inbox.model.endpoint.scope import Location, Scope
from sursa_inbox.model.endpoint.signatures import read_secrets
from sursa_inbox.model.events.envelope import Envelope
from sursa_inbox.model.recovery.missing import WEBHOOK
from sursa_inbox.model.recovery.paging import Trail


class _Reply(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True, coerce_numbers_to_str=True, defer_build=True)


class _List(_Reply):
    data: list[Any]
    next_cursor: str | None = Field(min_length=1)


class _Code(_Reply):
    code: str = Field(pattern=r"^[\w.-]{1,100}$")


class _Error(_Reply):
    error: _Code


class _Endpoint(_Reply):
    id: str
    url: str
    status: Literal["active", "paused", "disabled"]
    events: list[str]
    collections: list[str] | None
    tags: list[str] | None
    role: str
    data_profile: str | None
    payload: Literal["full", "thin"]
    description: str | None = None


class _Identified(_Reply):
    id: str


class _Secret(_Reply):
    secret: str = Field(repr=False)


class _Test(_Reply):
    status_code: int | None


class Delivery(_Reply):
    id: str
    event_id: str
    status: Literal["pending", "succeeded", "exhausted"]
    created_at: Annotated[datetime, AfterValidator(lambda at: at.replace(tzinfo=at.tzinfo or UTC))]


class _CatalogEntry(_Reply):
    type: str


R = TypeVar("R", bound=_Reply)


@dataclass(frozen=True)
class Page:
    items: list[Any] = field(repr=False)
    next_cursor: str | None


def page(body: bytes, cursor: str | None) -> Page:
    listing = _fit(_List, "Lists", _json(body, "Lists"))
    if cursor is not None and listing.next_cursor == cursor:
        raise _broken("Lists", "a page points to itself, so `cursor` is not how to ask for the next")
    return Page(listing.data, listing.next_cursor)


def followed(trail: Trail, page: Page) -> Trail:
    if page.next_cursor is not None and page.next_cursor == trail.landmark:
        raise _broken("Lists", "the cursors lead back to an earlier page")
    return trail.after(page.next_cursor)


def error_code(body: bytes) -> str | None:
    try:
        return _Error.model_validate_json(body).error.code
    except ValidationError:
        return None


def endpoint(body: bytes) -> Endpoint:
    return listed_endpoint(_json(body, "Endpoint"))


def listed_endpoint(fields: Any) -> Endpoint:
    it = _fit(_Endpoint, "Endpoint", fields)
    masks = tuple(mask.lower() for mask in it.events)
    limits = tuple(it.collections or ()), tuple(it.tags or ())
    scope = Scope(masks, *limits, it.role == "admin", it.data_profile or None, it.payload == "thin")
    return Endpoint(it.id, it.url, it.status, scope, it.description or "")


def registration(url: str, description: str, scope: Scope) -> dict[str, Any]:
    """The request that makes an endpoint. What is left out means no limit, and no admin role."""
    limits = {
        "collections": list(scope.collections),
        "tags": list(scope.tags),
        "role": scope.admin and "admin",
        "data_profile": scope.data_profile,
        "payload": scope.thin and "thin",
    }
    given = {name: value for name, value in limits.items() if value}
    return {"url": url, "description": description, "events": list(scope.events), **given}


def registered(body: bytes) -> tuple[str, str]:
    """The new endpoint's id and secret."""
    return _fit(_Identified, "Registration", _json(body, "Registration")).id, secret(body, "Registration")


def secret(body: bytes, assumption: str = "Rotation") -> str:
    try:
        return read_secrets(_fit(_Secret, assumption, _json(body, assumption)).secret)[0].text
    except SecretError:
        raise _broken(assumption, "`secret` is not `whsec_` and base64") from None


def test_status(body: bytes) -> int | None:
    return _fit(_Test, "Test event", _json(body, "Test event")).status_code


def delivery(item: Any) -> Delivery:
    return _fit(Delivery, "Delivery", item)


def unsorted_deliveries() -> AssumptionError:
    return _broken("Delivery", "the list is not sorted by `created_at`")


def feed_event(body: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = _json(body, "Event")
    _fit(_Identified, "Event", fields)
    return fields


def catalog_type(item: Any) -> str:
    return _fit(_CatalogEntry, "Catalog", item).type


def objects_path(object_type: str, paths: Mapping[str, str]) -> str:
    return paths.get(object_type) or f"/v1/{segment(object_type)}s"


def segment(text: str) -> str:
    """Text as one part of a path, even if it is `..` or has a slash."""
    quoted = quote(text, safe="", errors="surrogatepass")
    return quoted if quoted.strip(".") else quoted.replace(".", "%2E")


def one_object(body: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = _json(body, "Object")
    object_id(fields)
    return fields


def object_id(fields: Any) -> str:
    return _fit(_Identified, "Object", fields).id


def event_location(event: Mapping[str, Any], object_type: str) -> Location:
    data = event.get("data")
    return location(data.get(object_type) if isinstance(data, dict) else None)


def location(fields: Any) -> Location:
    """What does not fit says nothing, and so proves nothing."""
    if not isinstance(fields, dict):
        return Location()
    collection, tags = fields.get("collection"), fields.get("tags")
    named = isinstance(tags, list) and all(isinstance(tag, str) for tag in tags)
    return Location(collection if isinstance(collection, str) else None, tuple(tags or ()) if named else None)


def webhook_of(event: Envelope) -> str | None:
    """The id of the endpoint that the event is about."""
    return event.object[1] if event.object and event.object[0].lower() == WEBHOOK else None


def says_disabled(event_type: str) -> bool:
    """No name is known for a disabling. This only keeps an obvious one from passing for the inbox's own call."""
    return "disable" in event_type.lower()


def _json(body: bytes, assumption: str) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise _broken(assumption, "it is not JSON") from None


def _fit(shape: type[R], assumption: str, fields: Any) -> R:
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        what = (
            f"`{'.'.join(map(str, first['loc']))}`: {first['msg'].lower()}"
            if first["loc"]
            else "it is not an object"
        )
        raise _broken(assumption, what) from None


def _broken(assumption: str, what: str) -> AssumptionError:
    return AssumptionError(
        f'A reply from Sursa breaks the assumption "{assumption}": {what}. See docs/sursa-assumptions.md.'
    )
