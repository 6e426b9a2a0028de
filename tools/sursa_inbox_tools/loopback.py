"""A web server that only this machine can reach."""

import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Thread
from wsgiref.types import WSGIApplication

from werkzeug.serving import make_server

from sursa_inbox.errors import InboxError

HOST = "127.0.0.1"


@contextmanager
def serving(make_app: Callable[[int], WSGIApplication], port: int = 0) -> Iterator[str]:
    """Yields the address. `make_app` gets the port, which the system chooses if `port` is 0."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    try:
        listener = socket.create_server((HOST, port), backlog=128)
    except OSError as error:
        raise InboxError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
        ) from None
    with listener:
        port = listener.getsockname()[1]
        server = make_server(HOST, port, make_app(port), threaded=True, fd=listener.fileno())
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{HOST}:{port}"
        finally:
            server.shutdown()
