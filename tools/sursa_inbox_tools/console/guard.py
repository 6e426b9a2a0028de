"""Who may use the console. It acts with the operator's AWS credentials, next to every other page in their browser."""

import hashlib
import hmac
import secrets
from urllib.parse import quote, urlencode

from flask import Flask, abort, g, redirect, request
from werkzeug import Response
from werkzeug.middleware.dispatcher import DispatcherMiddleware

COOKIE = "sursa-inbox"
READING = ("GET", "HEAD")
HEADERS = {
    # Bootstrap draws the arrows of its form controls with data: images.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # under no-referrer, a form's Origin would be "null"
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def root_of(token: str) -> str:
    """A browser sends a host's cookies to all its ports, so ours are for a path that no other server knows."""
    return "/" + hashlib.sha256(token.encode()).hexdigest()[:16]


class Guard:
    def __init__(self, token: str, port: int, *, read_only: bool) -> None:
        self._token = token
        self._session = secrets.token_urlsafe(32)
        self._root = root_of(token)
        self._hosts = [name if port == 80 else f"{name}:{port}" for name in ("127.0.0.1", "localhost")]
        self._read_only = read_only

    def protect(self, app: Flask) -> None:
        app.config["SESSION_COOKIE_PATH"] = f"{self._root}/"
        app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {self._root: app.wsgi_app})  # type: ignore[method-assign]
        app.before_request(self._admit)
        app.after_request(_add_headers)

    def _admit(self) -> Response | None:
        # Another site can point a name of its own at 127.0.0.1, and would then count as the same origin.
        host = request.headers.get("Host", "").lower()
        if host not in self._hosts:
            abort(403, f"The console answers only as http://{self._hosts[0]}.")
        if _is_asset():  # they hold nothing of the stack, and the page that refuses needs them
            return None
        if request.method in READING and _same(request.args.get("token", ""), self._token):
            return self._trade_token(host)
        if not _same(request.cookies.get(COOKIE, ""), self._session):
            abort(
                403,
                "Open the link that `sursa-inbox console` or `sursa-inbox dev` printed, with its token. "
                "Each start makes a new one.",
            )
        g.admitted = True
        # To SameSite, every port of this machine is the same site, so the cookie does not show who asks.
        site = request.headers.get("Sec-Fetch-Site", "same-origin")
        if request.method in READING:
            if site not in ("same-origin", "none") and request.headers.get("Sec-Fetch-Dest") != "document":
                abort(403, "Another site's page cannot load the console.")
        elif request.headers.get("Origin") != f"http://{host}" or site != "same-origin":
            abort(403, "Only the console's own pages can ask for a change.")
        elif self._read_only:
            abort(403, "This console is read-only. To change something, start it without --read-only.")
        return None

    def _trade_token(self, host: str) -> Response:
        """The redirect takes the token out of the address bar, from where it would be copied with a link."""
        query = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
        response = redirect(
            f"http://{host}{self._root}{quote(request.path)}{'?' if query else ''}{query}", 303
        )
        # Under Strict, a link that is clicked on another site would lose it in this very redirect.
        response.set_cookie(COOKIE, self._session, path=f"{self._root}/", httponly=True, samesite="Lax")
        return response


def _is_asset() -> bool:
    return request.method in READING and request.endpoint in ("static", "bootstrap.static")


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def _add_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    if not _is_asset():
        response.headers["Cache-Control"] = "no-store"  # so that an erased body is not left on the disk
    return response
