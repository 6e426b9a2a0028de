"""Moving the endpoint to another address. Both endpoints exist for a moment, so every event is meant for one.

The new one's deliveries are refused, and so tried again, until all that was meant for the old one is in.
"""

from dataclasses import dataclass, replace
from datetime import timedelta
from secrets import token_hex

from sursa_inbox import clock
from sursa_inbox.endpoint.health import DISABLED, probe
from sursa_inbox.endpoint.rotate import fence_rotations
from sursa_inbox.errors import InboxError, SursaRefused, SursaUnavailable
from sursa_inbox.model.endpoint.connection import Connection, Endpoint, Move
from sursa_inbox.model.events.stored_event import State
from sursa_inbox.model.recovery.coverage import SECOND
from sursa_inbox.recovery.compare import LONGEST_RETRIES
from sursa_inbox.recovery.deliveries import Deliveries
from sursa_inbox.recovery.requests import Request
from sursa_inbox.sursa.api import Admin
from sursa_inbox_tools.operations import reconcile, registration
from sursa_inbox_tools.overlap import overlapped
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count

PATIENCE = timedelta(minutes=3)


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
            if url == old.url:
                return self._end(move)  # it is called off
            if self.admin.endpoint(old.endpoint_id).status == "disabled":
                raise InboxError(f"{DISABLED} What it has missed must be recovered before it can move.")
            if old.move is None or old.move.url != url:
                self._check_address(url)
            fence_rotations(setup, endpoint_ends=False)
            # Sursa shows a secret only once, so first check that it can be stored.
            secret.write(secret.read())
            move = replace(move, url=url)
            self._take_over(old, move)
        moved = self._connection()
        setup.progress.update(lambda found: found.after_move(moved))
        # If the move took days, Sursa has paused the new endpoint because its deliveries were refused.
        if self.admin.endpoint(moved.endpoint_id).status == "paused":
            with setup.expected_events.own_call():
                self.admin.resume(moved.endpoint_id)
        registration.remove(setup, self.admin, move.old_endpoint_id)
        secret.write(secret.read().split()[0])
        return self._end(move)

    def _end(self, move: Move) -> Connection:
        setup = self.stack.inbox.setup
        for stray in registration.strays(self.admin, move.token, self._connection().endpoint_id):
            registration.remove(setup, self.admin, stray)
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
        self._recover(old.endpoint_id)
        fence_rotations(setup, endpoint_ends=True)
        secret.write(" ".join(dict.fromkeys([value, *secret.read().split()])))
        setup.connection.update(lambda found: _at(new, found))

    def _recover(self, endpoint_id: str) -> None:
        """The feed may show an event late, so the deliveries that are under way say when all are in."""
        history, gives_up_at = self.stack.inbox.history, clock.now() + PATIENCE
        with Deliveries(self.admin, endpoint_id, clock.now() - LONGEST_RETRIES) as listed:
            owed = listed.under_way()
        while True:
            reconcile.apply(
                reconcile.Plan(self.stack, Request(up_to_now=True), starts_before_feed=False), lambda _: None
            )
            stored = overlapped(
                lambda each: any(row.state is not State.WITHHELD for row in history.with_id(each)), owed
            )
            if not (owed := [each for each, is_stored in zip(owed, stored, strict=True) if not is_stored]):
                return
            if clock.now() >= gives_up_at:
                raise InboxError(
                    f"The old endpoint is still owed {count(len(owed), 'event')} that the feed does not show "
                    f"yet, such as {owed[0]}, so it stays for now. Run `sursa-inbox connect` again in a few "
                    "minutes."
                )
            clock.sleep(PATIENCE.total_seconds() / 12)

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
