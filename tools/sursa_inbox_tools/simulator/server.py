"""Puts the simulated API on a loopback port."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Thread

from .responses import NO_RESPONSE
from .sursa import Sursa

STOP_POLL_SECONDS = 0.1


# HTTPServer would look up the host's name when it binds, which can take seconds.
class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128


@contextmanager
def serve(sursa: Sursa, port: int = 0) -> Iterator[str]:
    """Serve `sursa.api` for the length of the block, and yield the base URL."""

    class Handler(BaseHTTPRequestHandler):
        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def relay(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            response = sursa.api(self.command, self.path, dict(self.headers.items()), body)
            if response.status == NO_RESPONSE:
                return
            self.send_response(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.send_header("content-length", str(len(response.body)))
            self.send_header("connection", "close")
            self.end_headers()
            self.wfile.write(response.body)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

        def log_message(self, format: str, *args: object) -> None:
            pass

    with _Server(("127.0.0.1", port), Handler) as server:
        thread = Thread(target=server.serve_forever, args=(STOP_POLL_SECONDS,), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
            thread.join()
