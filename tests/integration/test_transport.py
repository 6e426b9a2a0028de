"""The Sursa client over real HTTP."""

import pytest

from sursa_inbox.errors import SursaRefused
from sursa_inbox.sursa.api import Admin
from sursa_inbox_tools.simulator import Response, Sursa, serve


def test_a_redirect_does_not_carry_the_key_elsewhere(time):
    sursa, elsewhere = Sursa(), Sursa()
    with serve(sursa) as url, serve(elsewhere) as other:
        sursa.fail("/v1/", Response(307, {"location": f"{other}/v1/webhooks"}))
        with pytest.raises(SursaRefused, match="Redirects are not followed"):
            Admin(url, sursa.admin_key).endpoints()
    assert (len(sursa.requests), elsewhere.requests) == (1, [])


def test_a_dropped_connection_and_a_503_are_tried_again(time):
    sursa, start = Sursa(), time.now()
    for _ in range(2):  # the first is repeated at once
        sursa.fail("/v1/", Response(0))
    sursa.fail("/v1/", Response(503, {"Retry-After": "25"}))
    with serve(sursa) as url:
        assert "card.updated" in Admin(url, sursa.admin_key).catalog()
    assert 25 < (time.now() - start).total_seconds() <= 26
