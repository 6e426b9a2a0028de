from datetime import UTC, datetime

import pytest

from sursa_inbox.errors import InboxError
from sursa_inbox.model.scope import Scope
from sursa_inbox.sursa.transport import checked_url
from sursa_inbox_tools.parse import read_moment
from sursa_inbox_tools.scope_settings import make_scope

NOW = datetime(2030, 1, 31, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "30d",
        " 30 Days ago",
        "30D",
        "720h",
        "4w2d",
        "2030-01-01T12:00",
        "2030-01-01 12:00:00 utc",
        "'2030-01-01t14:00+02:00'",
        "2030-01-01T12:00:00z",
    ],
)
def test_spellings_of_one_moment(text):
    assert read_moment(text, NOW) == datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize("text", ["30", "1M", "1 month", "01/02/2030", "-3d", "", "999999w", "2030-02-30"])
def test_what_is_no_moment_or_could_be_two_is_refused_with_examples(text):
    with pytest.raises(ValueError, match="30d"):
        read_moment(text, NOW)


def test_spellings_of_one_scope():
    clean = Scope(("card.*", "question.unanswered"), ("support", "sales"))
    assert (
        make_scope({"Events": "Card.*, question.unanswered", "collections": [" support", "sales,support"]})
        == clean
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"all_collections": True}, "name its events"),
        ({"events": "*"}, "either --collection"),
        ({"events": "*", "collections": "a", "all-collections": True}, "not both"),
        ({"events": "*", "all_collections": True, "tag": "a"}, "no setting 'tag'"),
        ({"events": "*", "all_collections": True, "tags": [""]}, "empty name"),
        ({"events": "*", "all_collections": True, "data_profile": ""}, "must be a name"),
        ({"events": "*", "all_collections": True, "admin": "false"}, "true or false"),
    ],
)
def test_a_slip_never_widens_the_scope(fields, message):
    with pytest.raises(ValueError, match=message):
        make_scope(fields)


@pytest.mark.parametrize(
    "url",
    ["http://sursa.example", "sursa.example", "http://127.0.0.1.example", "https://a:b@sursa.example", ""],
)
def test_sursas_address_must_be_https_or_on_this_machine(url):
    assert checked_url(" HTTP://127.0.0.1:8/ ") == "http://127.0.0.1:8"
    with pytest.raises(InboxError, match="https://"):
        checked_url(url)
