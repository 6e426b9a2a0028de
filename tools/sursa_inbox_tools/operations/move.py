"""Moving the endpoint to another address. Both endpoints exist for a moment, so every event is meant for one.

The new one's deliveries are refused, and so tried again, until all that was meant for the old one is in.
"""

from dataclasses import dataclass, replace
from secrets import token_hex

from sursa_inbox import clock
from sursa_inbox.endpoint.health import probe
from sursa_inbox.endpoint.rotate import fence_rotations
from sursa_inbox.errors import InboxError, SursaRefused, SursaUnavailable
from sursa_inbox.model.endpoint.connection import Connection, Endpoint, Move
from sursa_inbox.model.recovery.coverage import SECOND
from sursa_inbox.recovery.requests import Request
from sursa_inbox.sursa.api import Admin
from sursa_inbox_tools.operations import reconcile, registration
from sursa_inbox_tools.stack_lookup import Stack


@dataclass(frozen=True)
class Mover:
    stack: Stack
    admin: Admin

    def move(self, url: str) -> Connection:
        """Run again, it finishes a move that was cut short."""
        setup, secret = self.stack.inbox.setup, self.stack.inbox.signing_secret
        old = self._connection()
        move = old.move or Move(url, token_hex(8), old.endpoint_id)
        if old.endpoint_id == move.old_endpoint_id:
            if old.move is None or old.move.url != url:
                self._check_address(url)
            fence_rotations(setup, endpoint_ends=False)
            secret.write(
                secret.read()
            )  # Sursa shows a secret only once, so first check that it can be stored
            move = replace(move, url=url)
            self._take_over(old, move)
        moved = self._connection()
        setup.progress.update(lambda found: found.after_move(moved))
        for endpoint_id in (
            move.old_endpoint_id,
            *registration.strays(self.admin, move.token, moved.endpoint_id),
        ):
            registration.remove(setup, self.admin, endpoint_id)
        secret.write(secret.read().split()[0])
        setup.connection.update(lambda found: replace(found, move=None))
        return self._connection()

    def _take_over(self, old: Connection, move: Move) -> None:
        setup, secret = self.stack.inbox.setup, self.stack.inbox.signing_secret
        setup.connection.update(lambda found: replace(found, move=move))
        try:
            endpoint_id, value = registration.register(
                self.stack, self.admin, replace(old, url=move.url), move.token
            )
        except SursaRefused:
            setup.connection.update(lambda found: replace(found, move=old.move))
            raise
        new = self.admin.endpoint(endpoint_id)
        if drift := replace(old, url=move.url).drift(new):
            raise registration.made_otherwise(endpoint_id, drift)
        clock.sleep(SECOND.total_seconds())  # so that no event of the next look's second is older than it
        reconcile.apply(
            reconcile.Plan(self.stack, Request(up_to_now=True), starts_before_feed=False), lambda _: None
        )
        fence_rotations(setup, endpoint_ends=True)
        secret.write(" ".join(dict.fromkeys([value, *secret.read().split()])))
        setup.connection.update(lambda found: _at(new, found))

    def _check_address(self, url: str) -> None:
        try:
            if (status := probe(self.stack.inbox.signing_secret, url)) == 204:
                return
            answer = f"it answers {status} to a signed probe"
        except SursaUnavailable as error:
            answer = str(error).rstrip(".")
        raise InboxError(
            f"The endpoint was not moved, since {url} does not lead to this stack's receiver: {answer}. "
            f"{self.stack.dns_advice(url)}".strip()
        )

    def _connection(self) -> Connection:
        connection = self.stack.inbox.setup.connection.read()
        assert connection is not None
        return connection


def _at(endpoint: Endpoint, connection: Connection) -> Connection:
    return replace(
        connection, endpoint_id=endpoint.id, url=endpoint.url, seen=endpoint, trouble=None, tested=False
    )
