"""The local stack's two ports. They are apart so that a tunnel to the webhook does not expose the data."""

import json
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from io import BytesIO
from threading import Lock
from typing import Any

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response

from sursa_inbox_tools import loopback
from sursa_inbox_tools.dev.functions import api_request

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


def aws(
    invoke: Invoke, after: Callable[[str], None], own: Callable[[Request], Response | None] = lambda _: None
) -> App:
    """Stands in for AWS. `own` answers what it can, and moto the rest.

    Lambda's Invoke goes to `invoke`, since moto needs Docker for it.
    `after` gets the X-Amz-Target of each call that moto has answered.
    """
    moto = DomainDispatcherApplication(create_backend_app)
    one_at_a_time = Lock()  # moto's conditional writes are not atomic between threads

    def app(request: Request) -> Response:
        if "Origin" in request.headers or "Sec-Fetch-Site" in request.headers:
            return Response("Not for browsers: a web page must not read the stack's secrets.\n", 403)
        if request.method == "HEAD" and request.path == "/":  # a sign of life
            return Response()
        if call := re.fullmatch(r"/2015-03-31/functions/(\w+)/invocations", request.path):
            try:
                return Response(json.dumps(invoke(call[1], json.loads(request.get_data() or "{}"))))
            except Exception as error:
                failure = {"errorType": type(error).__name__, "errorMessage": str(error)}
                return Response(json.dumps(failure), headers={"X-Amz-Function-Error": "Unhandled"})
        body = request.get_data()
        if response := own(request):
            return response
        environ = request.environ | {"wsgi.input": BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        target = request.headers.get("X-Amz-Target", "")
        may_be_a_long_poll = target == "AmazonSQS.ReceiveMessage"
        with nullcontext() if may_be_a_long_poll else one_at_a_time:
            response = Response.from_app(moto, environ, buffered=True)
        after(target)
        return response

    return app
