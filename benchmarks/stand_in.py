"""AWS on loopback, as cheaply as Python can."""

import base64
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

Response = Callable[[str, bytes], object]  # from the operation's name (none for S3) and the request's body


def _base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


@contextmanager
def serving(answer: Response) -> Iterator[str]:
    class Handler(StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self) -> None:
            while self.rfile.readline():
                lines = iter(self.rfile.readline, b"\r\n")
                headers = {
                    name.lower(): value.strip() for name, _, value in (line.partition(b":") for line in lines)
                }
                if b"expect" in headers:
                    self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                body = self.rfile.read(int(headers.get(b"content-length", 0)))
                operation = headers.get(b"x-amz-target", b"").decode().partition(".")[2]
                reply = json.dumps(answer(operation, body), default=_base64).encode() if operation else b""
                status = b"400 Bad Request" if reply.startswith(b'{"__type"') else b"200 OK"
                self.wfile.write(b"HTTP/1.1 %s\r\ncontent-length: %d\r\n\r\n%s" % (status, len(reply), reply))

    class Server(ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 128

    with Server(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
