"""Each recipe in the docs, as it is printed, against a stand-in for the service that it calls."""

import gzip
import json
import os
import re
import subprocess
import sys
from base64 import b64encode
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook
from werkzeug import Response

from sursa_inbox import RetryLater
from sursa_inbox.testing import make_event, run
from sursa_inbox_tools.dev.servers import serving
from sursa_inbox_tools.project import SHIPPED

PAGE = (SHIPPED / "docs/recipes.md").read_text()
RECIPES = dict(re.findall(r"^## ([^\n]+).*?```python\n(.*?)```", PAGE, re.S | re.M))
SECRET = "whsec_" + b64encode(b"k" * 32).decode()


def load(source):
    exec(source, names := {})
    return SimpleNamespace(**names)


@pytest.fixture
def service(monkeypatch):
    def app(request):
        request.get_data()
        service.requests.append(request)
        return service.answers.pop(0) if service.answers else Response('{"errors": false}')

    with serving(app) as url:
        service = SimpleNamespace(url=url, requests=[], answers=[])
        for name in ("HELP_CENTER_URL", "SEARCH_URL", "SLACK_WEBHOOK_URL"):
            monkeypatch.setenv(name, url)
        for name in ("HELP_CENTER_TOKEN", "SEARCH_AUTHORIZATION", "NODE_SECRET"):
            monkeypatch.setenv(name, SECRET)
        yield service


def test_the_help_center_is_paced_and_waits_as_a_whole_when_refused(service):
    articles = load(RECIPES["A rate-limited help center"]).articles
    service.answers = [Response(), Response(status=404), Response(status=429, headers={"Retry-After": "7.0"})]
    with pytest.raises(RetryLater) as raised:
        run(articles, [make_event("card.updated", name) for name in "abc"], objects={"a": {"title": "T"}})
    assert (raised.value.seconds, raised.value.whole_consumer) == (7, True)
    assert [(request.method, request.path) for request in service.requests[:2]] == [
        ("PUT", "/articles/sursa-a"),
        ("DELETE", "/articles/sursa-b"),
    ]
    assert service.requests[0].json["title"] == "T"


def test_the_index_gets_one_request_and_a_failed_item_fails_the_call(service):
    index = load(RECIPES["A bulk search index"]).index
    run(index, [make_event("card.updated", name) for name in "aab"], objects={"a": {"title": "Two\nlines"}})
    [request] = service.requests
    assert list(map(json.loads, request.data.splitlines())) == [
        {"index": {"_id": "a"}},
        {"title": "Two\nlines", "body": None},
        {"delete": {"_id": "b"}},
    ]
    service.answers = [Response('{"errors": true}')]
    with pytest.raises(ConnectionError):
        run(index, [make_event("card.updated")], objects={})


def test_the_digest_is_one_message_in_which_a_question_stays_text(service):
    digest = load(RECIPES["A Slack digest"]).digest
    rude = make_event("question.unanswered", "q1", data={"question": {"text": "<!channel>\n• *R&D*"}})
    thin = make_event("question.unanswered", "q2", data=None)
    run(digest, [rude, thin])
    [message] = (request.json for request in service.requests)
    assert message["text"] == f"Unanswered questions: 2\n• &lt;!channel&gt; • *R&amp;D*\n• {thin.id}"
    assert message["mrkdwn"] is False


def test_the_other_team_can_verify_what_it_gets(service):
    source, replaced = re.subn(r"https://[\w.]+", service.url, RECIPES["Forwarding to another team"])
    assert replaced == 1
    run(load(source).node, [event := make_event("card.updated")])
    [request] = service.requests
    assert Webhook(SECRET).verify(request.data, dict(request.headers))["id"] == event.id


def test_sentry_hears_of_a_failure_but_not_of_the_card(service):
    # In a process of its own, since `sentry_sdk.init` patches libraries for good.
    failure = """
import os
from sursa_inbox.testing import make_event, run
try:
    run(titles, [make_event("card.published", id="evt_1", data={"card": {"body": os.environ["BODY"]}})])
except KeyError:
    os._exit(0)  # as a frozen process would, it sends nothing more
"""
    settings = {"SENTRY_DSN": service.url.replace("//", "//key@") + "/1", "BODY": "hush"}
    subprocess.run(
        [sys.executable, "-c", RECIPES["Reporting errors"] + failure], env=os.environ | settings, check=True
    )
    [report] = (gzip.decompress(request.data).decode() for request in service.requests)
    assert "KeyError" in report and '"event":"evt_1"' in report and "hush" not in report
