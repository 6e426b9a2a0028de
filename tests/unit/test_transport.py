"""Reading the headers of a reply."""

import pytest

from sursa_inbox.http import retry_after


@pytest.mark.parametrize(
    "header", ["9" * 5000, "9" * 30, "31536000.5", "Fri, 31 Dec 9999 23:59:59 GMT"], ids=len
)
def test_a_huge_retry_after_is_a_wait_of_hours(header):
    assert 3600 <= retry_after(header) <= 86400
