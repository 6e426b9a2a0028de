"""The command finds the stack where `sam deploy` put it."""

from pathlib import Path

import pytest
from botocore.compat import EC

from sursa_inbox.errors import InboxError
from sursa_inbox_tools import stack_lookup
from sursa_inbox_tools.samconfig import SamConfig
from sursa_inbox_tools.scope_settings import make_scope

YAML = """\
version: 0.1
default: &default
  global:
    parameters: {stack_name: "global", region: eu-north-1}
  deploy:
    parameters:
      stack_name: from-yaml  # ours
"""
SCOPE = make_scope({"events": ["card.*"], "collections": ["support"]})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_files_rank_as_they_do_for_sam():
    for name, text, stack in [
        ("samconfig.yml", YAML.replace("from-yaml", "from-yml"), "from-yml"),
        ("samconfig.yaml", YAML, "from-yaml"),
        ("samconfig.toml", '[default.global.parameters]\nstack_name = "from-toml"', "from-toml"),
    ]:
        Path(name).write_text(text)
        assert SamConfig("default").setting("stack_name") == stack


def test_a_scope_is_saved_to_yaml_with_its_comments_kept():
    Path("samconfig.yaml").write_text(YAML)
    assert SamConfig("default").save_scope(SCOPE)
    assert SamConfig("default").scope() == SCOPE
    assert not SamConfig("default").save_scope(SCOPE)
    assert "# ours" in Path("samconfig.yaml").read_text()


def test_a_scope_is_not_saved_into_another_environment_through_an_alias():
    Path("samconfig.yaml").write_text(YAML + "staging: *default\n")
    with pytest.raises(InboxError, match="alias"):
        SamConfig("staging").save_scope(SCOPE)
    assert SamConfig("default").scope() is None


@pytest.mark.parametrize("text", ["- a list", "a: [", "a: 1\na: 2"])
def test_broken_yaml_is_named(text):
    Path("samconfig.yaml").write_text(text)
    with pytest.raises(InboxError, match=r"samconfig\.yaml is not YAML"):
        SamConfig("default")


def test_the_sources_of_a_region_rank_as_they_do_for_sam(monkeypatch):
    def looks_in(region, flag=None):
        with pytest.raises(InboxError, match=f"no stack inbox in {region}"):
            stack_lookup.deployed_stack("default", "inbox", None, flag)

    monkeypatch.setattr(stack_lookup, "describe_stack", lambda *_: None)
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    looks_in("eu-west-1")
    Path("config").write_text("[default]\nregion = us-east-2")
    monkeypatch.setenv("AWS_CONFIG_FILE", "config")
    looks_in("us-east-2")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-west-2")
    looks_in("us-west-2")
    Path("samconfig.yaml").write_text(YAML)
    looks_in("eu-north-1")
    looks_in("sa-east-1", flag="sa-east-1")


def test_botocore_has_the_signer_that_aws_login_needs():
    assert EC is not None


@pytest.mark.parametrize(
    "overrides",
    [
        """'A=1 B="two words" C=x,y'""",
        """['A=1', 'B="two words" C=x,y']""",
        """'ParameterKey=A,ParameterValue=1 ParameterKey=B,ParameterValue="two words" C=x,y'""",
        "[{A: 1}, {B: two words, C: [x, y]}]",
    ],
)
def test_parameter_overrides_are_read_in_each_of_their_forms(overrides):
    Path("samconfig.yaml").write_text(
        f"default: {{deploy: {{parameters: {{parameter_overrides: {overrides}}}}}}}"
    )
    assert SamConfig("default").parameters() == {"A": "1", "B": "two words", "C": "x,y"}


@pytest.mark.parametrize(
    ("given", "value"), [("Note=it's", "it's"), (r"Note=^card-\d+$", r"^card-\d+$"), (r'Note="a\d"', r"a\d")]
)
def test_an_override_keeps_its_apostrophes_and_backslashes(tmp_path, monkeypatch, given, value):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "samconfig.toml").write_text(
        f"[default.deploy.parameters]\nparameter_overrides = '''{given} A=1'''"
    )
    assert SamConfig("default").parameters() == {"Note": value, "A": "1"}


def test_overrides_may_come_from_a_file_as_for_sam(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").write_text("RetentionDays: 45")
    (tmp_path / "samconfig.toml").write_text(
        '[default.deploy.parameters]\nparameter_overrides = "file://params.yaml"'
    )
    assert SamConfig("default").parameters() == {"RetentionDays": "45"}
