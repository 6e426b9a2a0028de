from datetime import UTC, datetime

import pytest

from sursa_inbox.errors import InboxError
from sursa_inbox.model.endpoint.scope import Scope
from sursa_inbox.model.keys import object_key, object_name
from sursa_inbox.sursa.transport import checked_url
from sursa_inbox_tools.parse import read_moment, read_object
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
        "2030-1-1 12",
        "2030-01-01 14.30 +02:30",
        "2030-01-01, 9:00-03",
        "2030-01-01 12.00.00",
        "2030-01-01T12:00:00.000000Z",
        "20300101T120000Z",
    ],
)
def test_spellings_of_one_moment(text):
    assert read_moment(text, NOW) == datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "30",
        "1M",
        "1 month",
        "01/02/2030",
        "-3d",
        "",
        "999999w",
        "2030-02-30",
        "2030-01-01 14.5",
        "2030-01-01 14:30.5",
        "2030-01-01+02:00",
    ],
)
def test_what_is_no_moment_or_could_be_two_is_refused_with_examples(text):
    with pytest.raises(ValueError, match="30d"):
        read_moment(text, NOW)


def test_days_have_names():
    assert read_moment("Yesterday", NOW) == datetime(2030, 1, 30, tzinfo=UTC)
    assert read_moment("today 9:05", NOW) == datetime(2030, 1, 31, 9, 5, tzinfo=UTC)
    assert read_moment("now", NOW) == NOW


@pytest.mark.parametrize("object_id", ["c7", "c<b>7", "a b:ț", "100%", "a%20b", "\ud800", "ț" * 300])
def test_an_object_is_found_by_its_printed_name(object_id):
    partition = object_key("card", object_id)
    assert object_key(*read_object(object_name(partition))) == partition


@pytest.mark.parametrize("object_id", ["c<b>7", "100%", "%ff", "%41", "a+b"])
def test_an_object_is_found_by_its_own_id(object_id):
    assert read_object(f"card:{object_id}") == ("card", object_id)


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
