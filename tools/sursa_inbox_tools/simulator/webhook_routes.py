"""The API under /v1/webhooks."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from datetime import timedelta

from .calls import Call
from .endpoints import Delivery, Endpoint
from .organization import Organization
from .responses import Json, Refusal, Response, invalid, not_found, reply, timestamp
from .sender import Sender
from .signing import new_secret
from .transport import is_loopback

# Work that reaches the receiver, and so must run after the lock is released.
Later = Callable[[], Response]

MOST_ENDPOINTS = 20
LONGEST_OVERLAP_HOURS = 168
TEXT_FIELDS = ("url", "description", "role", "data_profile", "payload")
LIST_FIELDS = ("events", "collections", "tags")


def route(org: Organization, sender: Sender, call: Call) -> Response | Later:
    match call.method, call.path[2:]:
        case "POST", []:
            return _create(org, call.fields())
        case "GET", []:
            return call.page_by_id(org.endpoints, lambda each: _show(org.endpoints[each]), org.page_size)
        case "GET", ["catalog"]:
            return call.page([{"type": name} for name in sorted(org.event_types)], None)
        case _, [endpoint_id, *_] if endpoint_id in org.endpoints:
            return _route_endpoint(org, sender, org.endpoints[endpoint_id], call)
    raise not_found("endpoint")


def _route_endpoint(org: Organization, sender: Sender, endpoint: Endpoint, call: Call) -> Response | Later:
    match call.method, call.path[3:]:
        case "GET", []:
            return reply(_show(endpoint))
        case "DELETE", []:
            del org.endpoints[endpoint.id]
            org.note_about(endpoint, "deleted")
            return Response(204)
        case "POST", ["test"]:
            return lambda: reply({"status_code": sender.send_test(endpoint).status})
        case "POST", ["resume"]:
            org.resume(endpoint)
            org.note_about(endpoint, "resumed")
            return reply(_show(endpoint))
        case "POST", ["rotate-secret"]:
            overlap = _overlap(call.fields())
            endpoint.rotate(new_secret(org.rng), overlap, org.now())
            org.note_about(endpoint, "secret_rotated")
            return reply({"secret": endpoint.secret})
        case "POST", ["revoke-previous-secret"]:
            endpoint.previous_secret = None
            return reply(_show(endpoint))
        case "GET", ["deliveries"]:
            return _list_deliveries(org, endpoint, call)
        case "POST", ["deliveries", delivery_id, "redeliver"]:
            kept = endpoint.deliveries[_first_kept(org, endpoint) :]
            delivery = next((each for each in reversed(kept) if str(each.id) == delivery_id), None)
            if delivery is None:
                raise not_found("delivery")
            endpoint.requeue(delivery, org.now())
            org.note_about(endpoint, "redelivery_requested")
            return reply(_show_delivery(delivery))
    raise not_found("path")


def _list_deliveries(org: Organization, endpoint: Endpoint, call: Call) -> Response:
    deliveries, size = endpoint.deliveries, call.page_size(org.page_size)
    start, end = _first_kept(org, endpoint), len(deliveries)
    if {"oldest": False, "newest": True}[org.delivery_order]:
        if call.after:
            end = bisect_left(deliveries, call.after, key=lambda each: each.id)
        chosen = deliveries[max(start, end - size) : end][::-1]
    else:
        start = max(start, bisect_right(deliveries, call.after or 0, key=lambda each: each.id))
        chosen = deliveries[start : start + size]
    return call.page([_show_delivery(each) for each in chosen], chosen[-1].id if end - start > size else None)


def _first_kept(org: Organization, endpoint: Endpoint) -> int:
    if org.deliveries_kept is None:
        return 0
    return bisect_left(endpoint.deliveries, org.now() - org.deliveries_kept, key=lambda each: each.created_at)


def _create(org: Organization, fields: Json) -> Response:
    given = {name: value for name, value in fields.items() if value is not None}
    for name, value in given.items():
        _check_field(name, value)
    url = given.get("url", "")
    if not (url.startswith("https://") or (url.startswith("http://") and is_loopback(url))):
        raise invalid("url must be an https address, or an http address on loopback.")
    if given.get("payload", "full") not in ("full", "thin"):
        raise invalid("payload must be full or thin.")
    if len(org.endpoints) >= MOST_ENDPOINTS:
        raise Refusal(409, "webhooks.limit_reached", f"All {MOST_ENDPOINTS} endpoints are used. Delete one.")
    description = given.pop("description", "")
    endpoint = org.register(**given)
    endpoint.description = description
    org.note_about(endpoint, "created")
    return reply({**_show(endpoint), "secret": endpoint.secret}, 201)


def _check_field(name: str, value: object) -> None:
    if name in TEXT_FIELDS:
        if not isinstance(value, str):
            raise invalid(f"{name} must be a string.")
    elif name in LIST_FIELDS:
        if not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
            raise invalid(f"{name} must be a list of strings.")
    else:
        raise invalid(f"An endpoint has no field {name}. Use {', '.join(TEXT_FIELDS + LIST_FIELDS)}.")


def _overlap(fields: Json) -> timedelta:
    hours = fields.get("overlap_hours", 24)
    if type(hours) not in (int, float) or not 0 <= hours <= LONGEST_OVERLAP_HOURS:
        raise invalid(f"overlap_hours must be a number from 0 to {LONGEST_OVERLAP_HOURS}.")
    return timedelta(hours=hours)


def _show(endpoint: Endpoint) -> Json:
    return {name: getattr(endpoint, name) for name in ("id", "status", *TEXT_FIELDS, *LIST_FIELDS)}


def _show_delivery(delivery: Delivery) -> Json:
    shown = {name: getattr(delivery, name) for name in ("id", "event_id", "sequence", "status", "answers")}
    return shown | {"created_at": timestamp(delivery.created_at)}
