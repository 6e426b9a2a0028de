"""The samples in the docs, and the example consumers."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from werkzeug import Response

from sursa_inbox import RetryLater
from sursa_inbox.testing import make_event, run
from sursa_inbox_tools.cli.main import main
from sursa_inbox_tools.dev.servers import serving
from sursa_inbox_tools.project import SHIPPED
from sursa_inbox_tools.simulator.organization import KNOWN_TYPES
from tests.support import command

PAGES = [SHIPPED / "README.md", *sorted((SHIPPED / "docs").glob("*.md"))]


def samples(language):
    return [
        sample for page in PAGES for sample in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


def test_every_python_sample_loads_as_a_consumer_and_its_tests_pass(tmp_path):
    for number, sample in enumerate(samples("python")):
        (folder := tmp_path / str(number)).mkdir()
        (folder / f"sample_{number}.py").write_text(sample)
        assert command.run("doctor", "--offline", "--consumers", folder, cwd=tmp_path).stdout.startswith("ok")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-o", "python_files=sample_*.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert f"{''.join(samples('python')).count('def test_')} passed" in result.stdout


def test_every_python_sample_and_the_starter_pass_mypy(tmp_path):
    starter = next(SHIPPED.glob("tools/*/scaffold/starter/functions/processor/consumers/*.in")).read_text()
    for number, sample in enumerate([*samples("python"), starter]):
        (tmp_path / f"sample_{number}.py").write_text(sample)
    command = [sys.executable, "-m", "mypy", "--disallow-untyped-defs", "--cache-dir", os.devnull, "."]
    paths = {"MYPYPATH": str(SHIPPED / "layers/inbox")}
    result = subprocess.run(command, cwd=tmp_path, env=os.environ | paths, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_reference_has_the_known_event_types():
    section = (SHIPPED / "docs/reference.md").read_text().partition("## Event types")[2].partition("\n## ")[0]
    assert re.findall(r"`(\w+\.\w+)`", section) == list(KNOWN_TYPES)


def command_lines():
    texts = samples("sh") + [main.get_command(None, name).help for name in main.list_commands(None)]
    lines = (line for text in texts for line in re.findall(r"^\s*sursa-inbox ([^#&|>\n]+)", text, re.M))
    return sorted({line.strip() for line in lines})


@pytest.mark.parametrize("line", command_lines())
def test_every_command_line_in_the_docs_and_the_help_parses(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my/consumers").mkdir(parents=True)
    for file in re.findall(r"\S+\.(?:txt|jsonl)", line):
        Path(file).touch()
    name, *arguments = shlex.split(line)
    assert main.get_command(None, name).make_context(name, arguments).args == []


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for page in [*PAGES, SHIPPED / "CHANGELOG.md"]:
        for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            headings = re.findall(r"^#+ (.+)", (page.parent / target if target else page).read_text(), re.M)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, page
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])


@pytest.fixture
def downstream(monkeypatch):
    """The requests that a stand-in for the user's system gets. It fails once the list has three."""
    requests = []

    def app(request):
        requests.append((request.method, request.path, json.loads(request.data or "null"), request.headers))
        return Response(status=500 if len(requests) > 3 else 404 if request.method == "DELETE" else 200)

    with serving(app) as url:
        for name, value in {"HELP_CENTER_URL": url, "COUNTER_URL": url, "HELP_CENTER_TOKEN": "t0"}.items():
            monkeypatch.setenv(name, value)
        yield requests


def test_the_help_center_has_just_the_verified_cards(downstream):
    example = pytest.importorskip("consumers.help_center", reason="the example was deleted")
    cards = {"a": {"verified": True, "title": "Refunds"}, "b": {"verified": True, "status": "archived"}}
    run(example.help_center, [make_event("card.updated", name) for name in "abc"], objects=cards)
    assert [request[:3] for request in downstream] == [
        ("PUT", "/articles/sursa-a", {"title": "Refunds", "body": None}),
        ("DELETE", "/articles/sursa-b", None),
        ("DELETE", "/articles/sursa-c", None),
    ]
    assert downstream[0][3]["Authorization"] == "Bearer t0"
    with pytest.raises(ConnectionError):
        run(example.help_center, [make_event("card.updated", "a")], objects=cards)


def test_the_help_center_example_waits_as_a_whole_when_refused(monkeypatch):
    example = pytest.importorskip("consumers.help_center", reason="the example was deleted")
    with serving(lambda request: Response(status=429, headers={"Retry-After": "7.0"})) as url:
        monkeypatch.setenv("HELP_CENTER_URL", url)
        monkeypatch.setenv("HELP_CENTER_TOKEN", "t0")
        with pytest.raises(RetryLater) as raised:
            run(example.help_center, [make_event("card.updated")], objects={})
    assert (raised.value.seconds, raised.value.whole_consumer) == (7, True)


def test_the_counter_counts_late_events_too_and_repeats_its_key(downstream):
    example = pytest.importorskip("consumers.unanswered", reason="the example was deleted")
    older, newer = (make_event("question.unanswered", "q1") for _ in range(2))
    run(example.unanswered, [newer, older, older])
    run(example.unanswered, [newer], replay="replay-1")
    keys = [request[3]["Idempotency-Key"] for request in downstream]
    assert (len(keys), keys[0] == keys[2] != keys[1]) == (3, True)
