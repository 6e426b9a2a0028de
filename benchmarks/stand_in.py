"""AWS on loopback, as cheaply as Python can."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

Response = Callable[[str, bytes], object]  # from the operation's name (none for S3) and the request's body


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
                reply = json.dumps(answer(operation, body)).encode() if operation else b""
                self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(reply), reply))

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
