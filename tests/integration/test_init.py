"""`init` and `init --upgrade`. tests/acceptance/test_package.py builds what they write."""

import json
import os
import re
import subprocess
import sys
import tomllib
from dataclasses import replace
from itertools import count
from pathlib import Path
from shutil import copytree

import pytest
from click.testing import CliRunner

from sursa_inbox_tools.cli.main import main
from sursa_inbox_tools.project import PACKAGE, SHIPPED
from sursa_inbox_tools.scaffold.create import stack_name
from sursa_inbox_tools.scaffold.origin import digest
from sursa_inbox_tools.scaffold.pin import installed_version
from sursa_inbox_tools.scaffold.release import installed_release

NOW = installed_release()
CHANGED, REMOVED, ADDED = (
    "functions/sweeper/sweeper.py",
    "docs/local.md",
    "functions/new/new.py",
)
NEXT = replace(
    NOW,
    version="10.0",
    template=NOW.template.replace(b"MemorySize: 512", b"MemorySize: 640"),
    files={name: data for name, data in NOW.files.items() if name != REMOVED}
    | {CHANGED: b"2\n", ADDED: b"3\n"},
)
PERMISSION = (
    "          - Sid: Cons",
    "          - {Effect: Allow, Action: ses:*, Resource: '*'}\n          - Sid: Cons",
)
CLASH = ("MemorySize: 512", "MemorySize: 1024")


@pytest.fixture
def init(monkeypatch):
    def init(*arguments, release=NOW, **options):
        monkeypatch.setattr("sursa_inbox_tools.cli.init.installed_release", lambda: release)
        return CliRunner().invoke(main, ["init", *map(str, arguments)], catch_exceptions=False, **options)

    return init


@pytest.fixture
def project(init, tmp_path):
    assert init(tmp_path / "shop").exit_code == 0
    return tmp_path / "shop"


@pytest.fixture
def upgrade(init, project):
    return lambda *flags, release=NEXT: init(project, "--upgrade", "--yes", *flags, release=release)


def files(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def cut_short(patch, method, after):
    real, calls = getattr(Path, method), count()

    def failing(*arguments, **options):
        if next(calls) == after:
            raise KeyboardInterrupt
        return real(*arguments, **options)

    patch.setattr(Path, method, failing)


def test_a_checkout_uses_its_own_files_and_not_a_copy():
    assert Path(__file__).resolve().parents[2] == SHIPPED.resolve()


def test_a_new_project_has_its_own_stack_and_all_that_the_template_names(project):
    config = tomllib.loads((project / "samconfig.toml").read_text())
    assert config["default"]["global"]["parameters"] == {"stack_name": "shop"}
    template = (project / "template.yaml").read_text()
    for name in re.findall(r"(?:Code|Content|Definition)Uri: (\S+)", template):
        assert (project / name).exists()
    for link in re.findall(r"\]\((.+?)\)", (project / "README.md").read_text()):
        assert (project / link).is_file()
    assert (project / ".gitignore").is_file()


def test_a_new_project_is_small_and_has_no_source_of_the_inbox_to_edit(project):
    names = [name for name in files(project) if not name.startswith("docs/")]
    assert len(names) <= 32
    assert [name for name in names if "sursa_inbox/" in name] == []


def test_the_docs_list_every_parameter():
    section = NOW.template.decode().partition("\nParameters:\n")[2].partition("\nRules:")[0]
    documented = re.findall(r"^\| `([A-Z]\w+)` \|", NOW.files["docs/deploying.md"].decode(), re.MULTILINE)
    assert sorted(documented) == sorted(re.findall(r"^  (\w+):", section, re.MULTILINE))


@pytest.mark.parametrize(
    ("folder", "stack"),
    [
        ("My_Inbox v2.", "my-inbox-v2"),
        ("2027", "inbox-2027"),
        ("Bücher", "bucher"),
        ("受信", "sursa-inbox"),
        ("a" * 24 + "-and-more", "a" * 24),
    ],
)
def test_any_folder_gives_a_valid_stack_name(folder, stack):
    assert stack_name(Path(folder)) == stack


def test_an_empty_repository_is_taken(init, tmp_path, monkeypatch):
    (tmp_path / "repo/.git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "repo")
    assert "a stack named repo " in init(".").output


def test_a_folder_with_files_is_refused_and_left_alone(init, project, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    before = files(tmp_path)
    for folder, message in (
        (tmp_path, "not empty"),
        (project, "--upgrade"),
        (tmp_path / "README.md", "a file"),
    ):
        result = init(folder)
        assert result.exit_code != 0 and message in result.stderr
    assert "`sursa-inbox init` wrote" in init(tmp_path, "--upgrade").stderr
    assert files(tmp_path) == before


def test_a_dry_or_interrupted_init_leaves_nothing(init, tmp_path, monkeypatch):
    assert init(tmp_path / "new", "--dry-run").exit_code == 0
    cut_short(monkeypatch, "mkdir", after=8)
    assert init(tmp_path / "new").exit_code != 0
    assert list(tmp_path.iterdir()) == []


def test_an_upgrade_replaces_the_inbox_and_keeps_what_is_the_users(project, upgrade):
    own = ["samconfig.toml", "README.md", "tests/test_search.py", "docs/ours.md"]
    own += ["functions/processor/requirements.txt", "functions/processor/consumers/search.py"]
    for name in own:
        (project / name).write_text("mine")
    edit(project / "template.yaml", *PERMISSION)

    assert upgrade().exit_code == 0

    after = files(project)
    assert {after[name] for name in own} == {b"mine"}
    assert NEXT.files.items() <= after.items() and REMOVED not in after
    assert after["template.yaml"].decode() == NEXT.template.decode().replace(*PERMISSION)
    assert "up to date" in upgrade().output
    assert files(project) == after


def test_an_upgrade_changes_nothing_on_a_dry_run_or_a_no(init, project, upgrade):
    before = files(project)
    assert f"remove  {REMOVED}" in upgrade("--dry-run").output
    assert init(project, "--upgrade", release=NEXT, input="n\n").exit_code == 1
    assert files(project) == before


def test_a_downgrade_is_refused(project, upgrade):
    upgrade()
    before = files(project)
    assert "Install 10.0 or later" in upgrade(release=replace(NOW, version="9.0")).stderr
    assert files(project) == before


def test_a_new_commit_with_the_same_version_is_taken(project, upgrade):
    upgrade(release=replace(NOW, template=NEXT.template))
    assert (project / "template.yaml").read_bytes() == NEXT.template


def test_a_conflict_loses_neither_side_and_stays_an_error_until_resolved(project, upgrade):
    template = project / "template.yaml"
    edit(template, *CLASH)
    mine = template.read_bytes()

    for result in (upgrade(), upgrade()):
        assert result.exit_code == 1 and "delete the markers" in result.stderr
    assert list(files(project / ".sursa-inbox/saved").values()) == [mine]
    assert re.search(r"<<<<<<< yours\n.* 1024\n=======\n.* 640\n>>>>>>> new\n", template.read_text())

    template.write_bytes(mine)
    assert "up to date" in upgrade().output


@pytest.mark.parametrize("name", [CHANGED, REMOVED, ADDED])
def test_an_edited_inbox_file_goes_only_when_asked_and_a_copy_stays(project, upgrade, name):
    (project / name).parent.mkdir(exist_ok=True)
    (project / name).write_text("mine")
    before = files(project)

    result = upgrade()
    assert result.exit_code == 1 and name in result.stderr and "--replace-edited" in result.stderr
    assert files(project) == before

    assert upgrade("--replace-edited").exit_code == 0
    assert files(project).get(name) == NEXT.files.get(name)
    assert list(files(project / ".sursa-inbox/saved").values()) == [b"mine"]


def test_an_edit_stays_if_the_new_version_leaves_that_file_alone(project, upgrade):
    (project / "docs/runbook.md").write_text("mine")
    assert "keep    docs/runbook.md" in upgrade().output
    assert (project / "docs/runbook.md").read_text() == "mine"


def test_other_line_ends_are_no_edit(project, upgrade):
    edit(project / "template.yaml", *PERMISSION)
    for name, content in files(project).items():
        (project / name).write_bytes(content.replace(b"\n", b"\r\n"))
    assert upgrade().exit_code == 0
    expected = NEXT.template.decode().replace(*PERMISSION).replace("\n", "\r\n")
    assert (project / "template.yaml").read_bytes() == expected.encode()


@pytest.mark.parametrize("change", [PERMISSION, CLASH], ids=["clean", "conflict"])
def test_an_upgrade_cut_short_at_any_write_ends_the_same_when_repeated(init, tmp_path, change):
    ends = []
    for step in count():
        project = tmp_path / str(step) / "shop"
        init(project)
        template = project / "template.yaml"
        edit(template, *change)
        with pytest.MonkeyPatch.context() as patch:
            cut_short(patch, "replace", after=step)
            first = init(project, "--upgrade", "--yes", release=NEXT)
        init(project, "--upgrade", "--yes", release=NEXT)
        if change == CLASH:
            assert template.read_text().count("<<<<<<<") == 1
            template.write_bytes(NOW.template.decode().replace(*CLASH).encode())
        assert init(project, "--upgrade", "--yes", release=NEXT).exit_code == 0
        ends.append(files(project))
        if "Aborted" not in first.stderr:
            break
    assert len(ends) > 6
    assert all(end == ends[-1] for end in ends)


def test_without_git_an_edited_template_is_refused_before_any_change(project, upgrade, monkeypatch):
    edit(project / "template.yaml", *PERMISSION)
    before = files(project)
    monkeypatch.setenv("PATH", str(project))
    assert "needs git" in upgrade().stderr
    assert files(project) == before


@pytest.mark.parametrize(
    "text", ["{", "[]", json.dumps({"format": 1, "version": "0.1", "files": {"../other": "0"}})]
)
def test_a_damaged_manifest_names_the_fix(project, upgrade, text):
    (project / ".sursa-inbox/manifest.json").write_text(text)
    assert "Restore it" in upgrade().stderr


PIN = "layers/inbox/version.txt"
EMBEDDED = "layers/inbox/sursa_inbox"
OLD_INI = """[pytest]
testpaths = tests
# As in Lambda, so the tests run on the copy of sursa_inbox that is deployed.
pythonpath = functions/processor layers/inbox
"""
PROGRAMS = {
    "dev": (".", "sursa-inbox dev --port 0"),
    "pytest": (".", "pytest"),
}


def run_in(project, program, path=Path(sys.executable).parent):
    folder, command = PROGRAMS[program]
    env = os.environ | {"PATH": f"{path}{os.pathsep}{os.defpath}"}
    return subprocess.run(
        command.split(), cwd=project / folder, env=env, capture_output=True, text=True, timeout=60
    )


@pytest.mark.parametrize("program", PROGRAMS)
def test_another_version_than_the_projects_is_refused(project, program):
    (project / PIN).write_text("10.0+0123456789ab\n")

    result = run_in(project, program)

    assert result.returncode != 0
    assert f"is for sursa-inbox 10.0+0123456789ab, but {installed_version()} is installed" in result.stderr
    assert "--upgrade" not in result.stderr


@pytest.mark.parametrize("pin", [f"{NOW.version}+0123456789ab", "<<<<<<< HEAD"])
def test_another_commit_or_a_damaged_pin_is_refused_until_an_upgrade(project, upgrade, pin):
    (project / PIN).write_text(pin)
    assert "init . --upgrade" in run_in(project, "pytest").stderr

    assert upgrade(release=NOW).exit_code == 0

    assert (project / PIN).read_bytes() == NOW.files[PIN]


def test_an_upgrade_names_each_new_resource(project, upgrade):
    added = (
        b"Resources:\n  Later: {Type: AWS::SQS::Queue}\n  Extra: {Type: AWS::IAM::Role, Condition: InVpc}\n"
    )
    release = replace(NEXT, template=NOW.template.replace(b"Resources:\n", added))
    output = upgrade(release=release).output
    assert re.findall(r"\w+ \(AWS::.*", output) == [
        "Later (AWS::SQS::Queue)",
        "Extra (AWS::IAM::Role, if InVpc)",
    ]


@pytest.fixture
def old_project(project):
    """In the shape that 0.1.0 wrote. tests/acceptance/test_upgrade.py upgrades a real one."""
    manifest = json.loads((project / ".sursa-inbox/manifest.json").read_text())
    del manifest["files"][PIN]
    (project / PIN).unlink()
    for name in ("layers/inbox/build.py", f"{EMBEDDED}/clock.py", f"{EMBEDDED}/aws/table.py"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_bytes(b"# old\n")
        manifest["files"][name] = digest(b"# old\n")
    (project / EMBEDDED / "aws/__pycache__").mkdir()
    (project / EMBEDDED / "aws/__pycache__/table.cpython-311.pyc").touch()
    (project / "pytest.ini").write_text(OLD_INI)
    (project / ".sursa-inbox/manifest.json").write_text(json.dumps(manifest | {"version": "0.1.0"}))
    return project


def test_a_project_of_0_1_0_is_refused_until_an_upgrade_makes_it_like_a_new_one(
    old_project, init, upgrade, tmp_path
):
    assert "is for sursa-inbox 0.1.0" in run_in(old_project, "dev").stderr

    assert upgrade(release=NOW).exit_code == 0

    init(tmp_path / "new/shop")
    assert files(old_project) == files(tmp_path / "new/shop")
    assert not (old_project / EMBEDDED).exists()
    assert "2 passed" in run_in(old_project, "pytest").stdout


def test_pytest_does_not_name_the_projects_old_copy_as_the_installed_one(old_project):
    copytree(PACKAGE, old_project / EMBEDDED, dirs_exist_ok=True)
    assert f"is installed in {PACKAGE.parent}." in run_in(old_project, "pytest").stderr


@pytest.mark.parametrize("name", ["clock.py", "aws/added.py"])
def test_the_users_work_in_the_old_copy_goes_only_when_asked_and_is_saved(old_project, upgrade, name):
    (old_project / EMBEDDED / name).write_text("mine")
    before = files(old_project)

    assert f"{EMBEDDED}/{name}" in upgrade().stderr
    assert files(old_project) == before

    assert upgrade("--replace-edited").exit_code == 0
    assert list(files(old_project / ".sursa-inbox/saved").values()) == [b"mine"]
    assert not (old_project / EMBEDDED).exists()


def test_an_upgrade_deletes_nothing_through_a_link(old_project, upgrade, tmp_path):
    (old_project / EMBEDDED).rename(tmp_path / "elsewhere")
    (old_project / EMBEDDED).symlink_to(tmp_path / "elsewhere")
    before = files(tmp_path / "elsewhere")

    assert "Remove the link" in upgrade().stderr
    assert files(tmp_path / "elsewhere") == before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("pythonpath=layers/inbox lib\n", "pythonpath= lib\n"),
        (
            "pythonpath =\n  lib\n  ./layers/inbox/\n  layers/inbox2\n",
            "pythonpath =\n  lib\n  layers/inbox2\n",
        ),
        ("pythonpath = lib layers/inbox\r\n", "pythonpath = lib\r\n"),
    ],
)
def test_the_users_own_pytest_settings_stay(old_project, upgrade, before, after):
    own = "[pytest]\nrequired_plugins = mine\nnorecursedirs = layers/inbox\n"
    (old_project / "pytest.ini").write_bytes((own + before).encode())

    upgrade()

    assert (old_project / "pytest.ini").read_bytes() == (own + after).encode()


def test_the_version_tells_other_code_from_other_line_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("sursa_inbox_tools.scaffold.pin.PACKAGE", tmp_path)
    versions = []
    for code in (b"a = 1\n", b"a = 1\r\n", b"a = 2\n"):
        (tmp_path / "module.py").write_bytes(code)
        versions.append(installed_version())

    assert versions[0] == versions[1] != versions[2]
