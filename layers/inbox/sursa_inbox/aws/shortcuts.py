"""Spares DynamoDB's and SQS's clients work that botocore repeats for each call, which is most of our computing.

The requests and results are a stock client's. Credentials, retries, connections, errors and events stay botocore's.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable
from functools import lru_cache
from hashlib import sha256
from typing import Any

import botocore
from botocore.auth import AUTH_TYPE_MAPS, SigV4Auth
from botocore.awsrequest import AWSRequest

# Some of this leans on botocore's insides, and users may install another version. That one is left as it is.
TESTED_WITH = "1.45."

# Their parameters and results are the JSON that is sent, but for binary values.
ON_ITEMS = frozenset({"GetItem", "BatchGetItem", "PutItem", "UpdateItem", "DeleteItem", "Query", "Scan"})
SIGNATURE = "sursa-inbox-v4"


def add_shortcuts(client: Any, service: str) -> None:
    if service not in ("dynamodb", "sqs") or not vars(botocore)["__version__"].startswith(TESTED_WITH):
        return
    AUTH_TYPE_MAPS.setdefault(SIGNATURE, _Signer)
    client.meta.events.register(f"choose-signer.{service}", _choose_signer)
    if resolver := getattr(client, "_ruleset_resolver", None):
        resolver.construct_endpoint = _remembering(resolver.construct_endpoint, service)
    if service == "dynamodb" and client.meta.service_model.resolved_protocol == "json":
        client.meta.events.register("before-parse.dynamodb", _parse)
        if serializer := getattr(client, "_serializer", None):
            serializer.serialize_to_request = _without_shapes(serializer.serialize_to_request)


def _remembering(resolve: Callable[..., Any], service: str) -> Callable[..., Any]:
    """Of a call's parameters, only the names of its tables can change the endpoint."""
    known: dict[tuple[str, ...], Any] = {}

    def endpoint(operation_model: Any, call_args: Any, **others: Any) -> Any:
        if service == "dynamodb" and operation_model.name not in ON_ITEMS:
            return resolve(operation_model, call_args, **others)
        key = (operation_model.name, call_args.get("TableName"), *call_args.get("RequestItems", ()))
        if key not in known:
            known[key] = resolve(operation_model, call_args, **others)
        return known[key]

    return endpoint


def _without_shapes(serialize: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def request(parameters: Any, operation: Any) -> Any:
        # DynamoDB would pass over a misspelt parameter, which botocore refuses.
        if operation.name not in ON_ITEMS or not parameters.keys() <= operation.input_shape.members.keys():
            return serialize(parameters, operation)
        return serialize({}, operation) | {"body": _ENCODER.encode(parameters).encode()}

    return request


def _parse(operation_model: Any, response_dict: Any, customized_response_dict: Any, **_: Any) -> None:
    """botocore then parses an empty reply, and adds this to it."""
    if operation_model.name not in ON_ITEMS or response_dict["status_code"] != 200:
        return
    try:
        reply = _DECODER.decode(response_dict["body"].decode())
    except ValueError:
        return
    members = operation_model.output_shape.members
    customized_response_dict.update({name: reply[name] for name in members if reply.get(name) is not None})
    response_dict["body"] = b""


def with_bytes(value: dict[str, Any]) -> dict[str, Any]:
    """A row may have an attribute named B or BS too, but its value is a dictionary."""
    if isinstance(value.get("B"), str):
        value["B"] = b64decode(value["B"])
    elif isinstance(value.get("BS"), list):
        value["BS"] = [b64decode(each) for each in value["BS"]]
    return value


_ENCODER = json.JSONEncoder(default=lambda value: b64encode(value).decode())
_DECODER = json.JSONDecoder(object_hook=with_bytes)


def _choose_signer(signature_version: object, **_: Any) -> str | None:
    return SIGNATURE if signature_version == "v4" else None


class _Signer(SigV4Auth):
    """The stock one copies the headers three times, into a class made for email."""

    def headers_to_sign(self, request: Any) -> Any:
        names, host = _signed_names(request.url, tuple(request.headers.keys()))
        values: dict[str, list[str]] = {name: [] for name in names}
        for name, value in request.headers.raw_items():
            values.get(name.lower(), []).append(" ".join(value.split()))
        values["host"] = values["host"] or [host]
        return values

    def canonical_headers(self, headers_to_sign: Any) -> str:
        return "\n".join(f"{name}:{','.join(values)}" for name, values in headers_to_sign.items())

    def signed_headers(self, headers_to_sign: Any) -> str:
        return ";".join(headers_to_sign)

    def payload(self, request: Any) -> str:
        if isinstance(request.data, bytes) and request.context.get("payload_signing_enabled", True):
            return sha256(request.data).hexdigest()
        return super().payload(request)


@lru_cache(maxsize=64)
def _signed_names(url: str, names: tuple[str, ...]) -> tuple[list[str], str]:
    """Which of these headers botocore signs, in order, and the host as it writes it."""
    nobody: Any = None
    signed = SigV4Auth(nobody, "", "").headers_to_sign(AWSRequest(url=url, headers=dict.fromkeys(names, "")))
    return sorted(set(signed)), signed["host"]
