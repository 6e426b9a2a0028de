"""The local stack's two ports. They are apart so that a tunnel to the webhook does not expose the data."""

import json
import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from io import BytesIO
from threading import Condition, Lock
from typing import Any

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response

from sursa_inbox_tools import loopback
from sursa_inbox_tools.dev import queries
from sursa_inbox_tools.dev.functions import api_request
from sursa_inbox_tools.dev.poller import POLL_SECONDS

HOST = loopback.HOST
LARGEST_REQUEST = 6 * 1024 * 1024  # Lambda's limit

App = Callable[[Request], Response]
Invoke = Callable[[str, Any], Any]


def serving(app: App, port: int = 0) -> AbstractContextManager[str]:
    return loopback.serving(lambda _: Request.application(app), port)


def gateway(invoke: Invoke, describe: Callable[[], dict[str, Any]]) -> App:
    """Stands in for the HTTP API, and tells `--local PORT` where the rest of the stack is."""

    def app(request: Request) -> Response:
        match request.method, request.path:
            case "POST", "/sursa":
                request.max_content_length = LARGEST_REQUEST
                reply = invoke("Receiver", api_request(dict(request.headers), request.get_data()))
                return Response(status=reply["statusCode"], headers=reply.get("headers"))
            case "GET", "/stack":
                return Response(json.dumps(describe()), mimetype="application/json")
        return Response("Deliveries go to POST /sursa.\n", 404)

    return app


def aws(invoke: Invoke, after: Callable[[str], None]) -> App:
    """moto, and Lambda's Invoke call, for which moto would need Docker. `after` is told of each call."""
    moto = DomainDispatcherApplication(create_backend_app)
    one_at_a_time = Lock()  # moto's conditional writes are not atomic between threads

    queues_changed = Condition()

    def ask_moto(environ: dict[str, Any]) -> Response:
        with one_at_a_time, queries.by_partition():
            return Response.from_app(moto, environ, buffered=True)

    def long_poll(request: Request) -> Response:
        """It waits here, since a wait inside moto would hold up every other request."""
        asked = json.loads(request.get_data())
        ends, body = time.monotonic() + asked.pop("WaitTimeSeconds", 0), json.dumps(asked).encode()
        while True:
            response = ask_moto(
                request.environ | {"wsgi.input": BytesIO(body), "CONTENT_LENGTH": str(len(body))}
            )
            if b'"ReceiptHandle"' in response.get_data() or time.monotonic() >= ends:
                return response
            with queues_changed:
                queues_changed.wait(min(ends - time.monotonic(), POLL_SECONDS))

    def app(request: Request) -> Response:
        if "Origin" in request.headers or "Sec-Fetch-Site" in request.headers:
            return Response("Not for browsers: a web page must not read the stack's secrets.\n", 403)
        if call := re.fullmatch(r"/2015-03-31/functions/(\w+)/invocations", request.path):
            try:
                return Response(json.dumps(invoke(call[1], json.loads(request.get_data() or "{}"))))
            except Exception as error:
                failure = {"errorType": type(error).__name__, "errorMessage": str(error)}
                return Response(json.dumps(failure), headers={"X-Amz-Function-Error": "Unhandled"})
        target = request.headers.get("X-Amz-Target", "")
        response = long_poll(request) if target == "AmazonSQS.ReceiveMessage" else ask_moto(request.environ)
        if target.startswith(("AmazonSQS.SendMessage", "AmazonSQS.DeleteMessage")):
            with queues_changed:
                queues_changed.notify_all()
        after(target)
        return response

    return app
