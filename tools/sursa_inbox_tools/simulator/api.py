"""The API's front door: keys, idempotency and routing."""

from collections.abc import Mapping

from . import read_routes, webhook_routes
from .access import MANAGE_SCOPE, Key
from .calls import Call
from .organization import Organization
from .responses import Refusal, Response, not_found
from .sender import Sender
from .webhook_routes import Later

MANAGED_PATHS = (("v1", "webhooks"), ("v1", "webhook-events"))


class Api:
    def __init__(self, org: Organization, sender: Sender) -> None:
        self._org = org
        self._sender = sender
        self._replies: dict[tuple[str, ...], Response] = {}

    def handle(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> Response:
        try:
            call = Call.parse(method, target, body, self._org.cursor_generation)
            return self._handle(call, {name.lower(): value for name, value in headers.items()})
        except Refusal as refusal:
            return refusal.response

    def _handle(self, call: Call, headers: dict[str, str]) -> Response:
        idempotency_key = "" if call.method == "GET" else headers.get("idempotency-key", "")
        repeat = (idempotency_key, call.method, *call.path)
        with self._org.lock:
            key = self._admit(call, headers.get("authorization", ""))
            outcome = self._replies.get(repeat) or self._route(call, key)
            if isinstance(outcome, Response):
                return self._replies.setdefault(repeat, outcome) if idempotency_key else outcome
        response = outcome()
        with self._org.lock:
            return self._replies.setdefault(repeat, response) if idempotency_key else response

    def _admit(self, call: Call, authorization: str) -> Key:
        scheme, _, token = authorization.partition(" ")
        key = self._org.keys.get(token)
        if key is None or scheme.lower() != "bearer":
            raise Refusal(401, "auth.invalid_key", "The key is missing, unknown or revoked.")
        if call.path[:2] in MANAGED_PATHS:
            if not self._org.webhooks_enabled:
                raise Refusal(403, "webhooks.feature_disabled", "This organization's plan lacks webhooks.")
            if not key.manages_webhooks:
                raise Refusal(403, "auth.missing_scope", f"Use an admin key that has {MANAGE_SCOPE}.")
        return key

    def _route(self, call: Call, key: Key) -> Response | Later:
        org = self._org
        match call.method, call.path:
            case _, ["v1", "webhooks", *_]:
                return webhook_routes.route(org, self._sender, call)
            case "GET", ["v1", "webhook-events"]:
                return read_routes.list_events(org, call)
            case "GET", ["v1", "webhook-events", event_id]:
                return read_routes.get_event(org, event_id)
            case "GET", ["v1", plural] if plural.endswith("s"):
                return read_routes.list_objects(org, key, plural[:-1], call)
            case "GET", ["v1", plural, object_id] if plural.endswith("s"):
                return read_routes.get_object(org, key, plural[:-1], object_id)
        raise not_found("path")
