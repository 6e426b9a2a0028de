"""Proxies, private CAs and dropped connections, against servers on this machine."""

import os
import select
import socket
import ssl
import struct
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from threading import Thread

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from urllib3.exceptions import ProtocolError

from sursa_inbox import Consumer, forward, http
from sursa_inbox.errors import InboxError, SursaUnavailable
from sursa_inbox.sursa import transport
from sursa_inbox.testing import make_event, run
from sursa_inbox_tools.stack_lookup import loopback_without_proxy


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self.command)
        if self.server.resets:
            self.server.resets -= 1
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        self.send_response(204)
        self.end_headers()

    do_POST = do_GET

    def do_CONNECT(self):
        self.server.seen.append(self.headers["Proxy-Authorization"])
        self.close_connection = True
        with (
            socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as target,
            suppress(OSError),
        ):
            self.send_response(200)
            self.end_headers()
            other = {target: self.connection, self.connection: target}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    def log_message(self, *_):
        pass


@contextmanager
def serving(context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.resets = [], 0
        server.url = f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            monkeypatch.delenv(name)


@pytest.fixture
def proxy():
    with serving() as server:
        yield server


@pytest.fixture
def site(tmp_path):
    """Its certificate is self-signed, and in the file `site.ca`."""
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=site"),
        datetime.now(UTC),
    )
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1)
        )
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (tmp_path / "ca").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca", tmp_path / "key")
    with serving(context) as server:
        server.ca = str(tmp_path / "ca")
        yield server


def get(url):
    return transport.send("GET", url, {}, None, 5).status


@pytest.mark.parametrize(
    ("variable", "scheme", "ca"),
    [
        ("HTTPS_PROXY", "http://", "SSL_CERT_FILE"),
        ("https_proxy", "", "REQUESTS_CA_BUNDLE"),
        ("ALL_PROXY", "http://", "CURL_CA_BUNDLE"),
        ("all_proxy", "http://", "AWS_CA_BUNDLE"),
    ],
)
def test_sursa_and_a_forwarder_are_reached_through_a_proxy(site, proxy, monkeypatch, variable, scheme, ca):
    monkeypatch.setenv(variable, f"{scheme}me:p%40ss@127.0.0.1:{proxy.server_port}")
    monkeypatch.setenv(ca, site.ca)
    monkeypatch.setenv("NODE_SECRET", "whsec_" + b64encode(bytes(range(32))).decode())
    assert get(site.url) == 204
    node = Consumer("node", late="skip")
    node.on("card.*")(forward.http(site.url, secret="NODE_SECRET"))
    run(node, [make_event("card.updated")])
    assert (site.seen, proxy.seen) == (["GET", "POST"], [f"Basic {b64encode(b'me:p@ss').decode()}"] * 2)


def test_exempt_hosts_and_plain_http_to_this_machine_go_directly(site, proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", proxy.url)
    monkeypatch.setenv("AWS_CA_BUNDLE", site.ca)
    with serving() as plain:
        assert get(plain.url) == 204
    monkeypatch.setenv("NO_PROXY", "localhost, 127.0.0.1")
    assert (get(site.url), proxy.seen) == (204, [])


def test_a_tls_error_says_what_failed(site):
    with pytest.raises(SursaUnavailable, match=r"self.signed certificate.*SSL_CERT_FILE"):
        get(site.url)


@pytest.mark.parametrize(
    ("variable", "value"),
    [("ALL_PROXY", "socks5://me:hidden@127.0.0.1:1"), ("CURL_CA_BUNDLE", "missing.pem")],
)
def test_a_bad_setting_is_named_without_its_password(site, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(InboxError, match=variable) as caught:
        get(site.url)
    assert "hidden" not in str(caught.value)


def test_only_a_safe_request_is_repeated_after_a_reset_and_only_once():
    with serving() as server:
        assert get(server.url) == 204
        server.resets = 1
        assert get(server.url) == 204
        server.resets = 1
        assert http.request("POST", server.url, headers={"idempotency-key": "1"}).status == 204
        for method, resets in [("POST", 1), ("GET", 2)]:
            server.resets = resets
            with pytest.raises(ProtocolError):
                http.request(method, server.url)


@pytest.mark.parametrize(("own", "both"), [("corp.example", "127.0.0.1,corp.example"), ("*", "*")])
def test_dev_keeps_the_hosts_that_the_user_has_exempted(monkeypatch, own, both):
    monkeypatch.setenv("NO_PROXY", own)
    assert loopback_without_proxy() == {"no_proxy": both, "NO_PROXY": both}


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "AWS_CA_BUNDLE"])
def test_the_ca_bundle_is_parsed_once_for_all_connections(site, monkeypatch, variable):
    monkeypatch.setenv(variable, site.ca)
    parsed = []
    for name in ("load_default_certs", "load_verify_locations"):
        real = getattr(ssl.SSLContext, name)
        monkeypatch.setattr(
            ssl.SSLContext, name, lambda *a, name=name, real=real, **k: (parsed.append(name), real(*a, **k))
        )

    def request(_):
        return http.request("GET", site.url, headers={"Connection": "close"}).status

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(request, range(8))) == {204}
    assert http.new_pool(site.url).request("GET", site.url).status == 204
    assert (
        sorted(parsed) == ["load_default_certs", "load_verify_locations"][: 1 + (variable != "SSL_CERT_FILE")]
    )
