from dataclasses import replace

import pytest

from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.mirrors.reader_view import ReaderView
from tests.support.model import at

ADMIN = Scope(("*",), (), admin=True)
READER, PUBLIC = replace(ADMIN, admin=False), replace(ADMIN, data_profile="public")
PUBLIC_READER = replace(READER, data_profile="public")


@pytest.mark.parametrize(
    ("scopes", "outdated"),
    [
        ((ADMIN, READER), True),
        ((ADMIN, READER, ADMIN), False),
        ((READER, PUBLIC_READER, READER), False),
        ((ADMIN, PUBLIC_READER, READER), True),
        ((READER, PUBLIC_READER, PUBLIC), True),
        ((ADMIN, READER, PUBLIC_READER, PUBLIC, ADMIN), False),
    ],
)
def test_a_key_is_outdated_until_every_narrowing_since_it_was_stored_is_undone(scopes, outdated):
    view = ReaderView(scopes[0], "key")
    for scope in scopes[1:]:
        view = view.after_seeing(scope, "key", at())
    assert (view.key_is_outdated, view.changes) == (outdated, len(scopes) - 1)
    assert not view.after_seeing(view.scope, "new", at()).key_is_outdated
