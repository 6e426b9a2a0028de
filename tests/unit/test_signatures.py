import json
from base64 import urlsafe_b64encode
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from standardwebhooks import Webhook

from sursa_inbox.errors import SecretError
from sursa_inbox.model.endpoint.signatures import read_secrets, signed_headers
from sursa_inbox.model.endpoint.verification import verify
from sursa_inbox_tools.simulator import sign

CASES = json.loads((Path(__file__).parents[1] / "cases/signatures.json").read_text(encoding="utf-8"))
NOW = datetime.fromtimestamp(CASES["now"], UTC)
SECRET, OTHER = "whsec_" + "a-b_" * 8, "whsec_" + "Zz09" * 8


@pytest.mark.parametrize("case", CASES["cases"], ids=lambda case: case["name"])
def test_signature_case(case):
    refusal = verify(case["headers"], case["body"].encode(), read_secrets(" ".join(case["secrets"])), NOW)
    assert (refusal is None) == case["valid"]


@pytest.mark.parametrize(
    ("secret", "age", "reason"),
    [
        (OTHER, 0, "no secret matched"),
        (SECRET, 301, "outdated by 301 s"),
        (SECRET, -400, "dated 400 s ahead"),
    ],
)
def test_a_refusal_says_why(secret, age, reason):
    headers = sign([secret], "evt_1", CASES["now"] - age, b"{}")
    assert verify(headers, b"{}", read_secrets(SECRET), NOW).reason == reason


def test_a_header_that_api_gateway_joined_with_commas_verifies():
    first, second = (sign([each], "evt_1", CASES["now"], b"{}") for each in (SECRET, OTHER))
    headers = {name: value for name, value in first.items() if name.startswith("webhook-")}
    for joint in (",", ", "):
        headers["webhook-signature"] = first["webhook-signature"] + joint + second["webhook-signature"]
        assert verify(headers, b"{}", read_secrets(SECRET), NOW) is None
        assert verify(headers, b"{}", read_secrets(OTHER), NOW) is None


@pytest.mark.parametrize(
    "pasted", ["{}\n", '"{}"', "'{}'\r\n", "  {}\t", "\ufeff{}", "\u201c{}\u201d", '" {} "']
)
def test_a_pasted_secret_is_the_clean_one(pasted):
    assert read_secrets(pasted.format(SECRET)) == read_secrets(SECRET)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("", "not set"),
        ("whsec_", "too short"),
        ("whsec_abc", "too short"),
        ("whsec_abc!", "not base64"),
        (SECRET[6:], "does not start with"),
        (f"{SECRET} whsec_abc!", "not base64"),
    ],
)
def test_a_malformed_secret_is_an_error_that_does_not_quote_it(value, cause):
    with pytest.raises(SecretError, match=cause) as error:
        read_secrets(value)
    assert SECRET[6:] not in str(error.value)


@given(
    key=st.binary(min_size=16, max_size=64),
    event_id=st.from_regex(r"evt_[0-9a-f]{1,32}", fullmatch=True),
    body=st.text(),
)
def test_the_verifier_agrees_with_the_standardwebhooks_library(key, event_id, body):
    [secret] = read_secrets("whsec_" + urlsafe_b64encode(key).decode().rstrip("="))
    # It gets the key as bytes, since it cannot decode the URL-safe secrets that Sursa issues.
    theirs = Webhook(key).sign(event_id, NOW, body)
    headers = {"webhook-id": event_id, "webhook-timestamp": str(CASES["now"]), "webhook-signature": theirs}
    assert verify(headers, body.encode(), [secret], NOW) is None
    assert verify(headers, body.encode() + b" ", [secret], NOW) is not None
    assert signed_headers(secret, event_id, body.encode(), NOW)["webhook-signature"] == theirs
