"""How a project's own files are read on the developer's machine."""

import subprocess
import sys
from pathlib import Path

import pytest

from sursa_inbox.consumers.modules import find_modules
from sursa_inbox.errors import InboxError
from sursa_inbox_tools.dev.template import Template
from sursa_inbox_tools.typos import typo_warning

TEMPLATE = """
Parameters:
  Stage: {Type: String, Default: test}
  Hosts: {Type: CommaDelimitedList, Default: "a, b"}
  Token: {Type: String}
Mappings:
  Sizes: {test: {Batch: 5}}
Conditions:
  Live: !Equals [!Ref Stage, live]
  Trial: !And [!Not [!Condition Live], !Equals [true, "true"]]
Globals: {Function: {}}
Resources:
  Processor:
    Type: AWS::Serverless::Function
    Properties:
      Environment:
        Variables:
          VALUE: %s
"""


def template(tmp_path, expression):
    (tmp_path / "template.yaml").write_text(TEMPLATE % expression)
    return Template(tmp_path / "template.yaml")


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("true", "true"),
        ('!Sub "${AWS::StackName}-cards"', "sursa-inbox-local-cards"),
        ('{"Fn::Sub": ["${A}${!B}", {A: !Ref Stage}]}', "test${B}"),
        ('!Join ["+", !Ref Hosts]', "a+b"),
        ('!Select [1, !Split ["-", !Ref "AWS::Region"]]', "east"),
        ("!If [Trial, !FindInMap [Sizes, !Ref Stage, Batch], !Ref Token]", "5"),
        ('!If [Live, x, !Ref "AWS::NoValue"]', None),
    ],
)
def test_a_variable_has_the_value_that_cloudformation_gives_it(tmp_path, expression, value):
    found = template(tmp_path, expression)
    assert (found.variables().get("VALUE"), found.unknown_variables()) == (value, {})


@pytest.mark.parametrize(
    "expression",
    ["!Ref Token", "!GetAtt Index.Arn", "!ImportValue x", '"{{resolve:ssm:x}}"', "!Select [3, []]"],
)
def test_a_variable_that_needs_a_deploy_is_named_and_left_to_the_shell(tmp_path, expression):
    found = template(tmp_path, expression)
    assert (found.variables(), list(found.unknown_variables())) == ({}, ["VALUE"])


@pytest.mark.parametrize("text", ["", "a:\n\tb: 1"])
def test_a_damaged_template_is_named(tmp_path, text):
    (tmp_path / "template.yaml").write_text(text)
    with pytest.raises(InboxError, match=r"template\.yaml"):
        Template(tmp_path / "template.yaml")


def test_backups_and_tests_are_not_loaded(tmp_path):
    loaded = ["a", "help-center", "latest", "sub/b"]
    for name in [
        *loaded,
        "a.old",
        "a copy",
        "a (1)",
        ".#a",
        "test_a",
        "a_test",
        "conftest",
        "tests/x",
        "sub.bak/b",
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.py").touch()
    assert find_modules(tmp_path) == [f"consumers.{name.replace('/', '.')}" for name in loaded]


@pytest.mark.parametrize(("mask", "meant"), [("card.publshed", "card.published"), ("cards.*", "card.*")])
def test_a_slip_in_a_mask_gets_the_near_match(mask, meant):
    assert f"Did you mean {meant}?" in typo_warning(mask)


@pytest.mark.parametrize(
    "mask", ["*", "card.*", "card.updated", "card.unpublished", "person.created", "board.*"]
)
def test_a_type_that_sursa_may_well_have_is_no_slip(mask):
    assert typo_warning(mask) is None


def test_the_installed_package_is_not_an_old_copy_that_a_project_puts_on_the_path(tmp_path):
    (tmp_path / "sursa_inbox").mkdir()
    (tmp_path / "sursa_inbox/__init__.py").touch()
    script = "from sursa_inbox_tools.project import PACKAGE; print(PACKAGE)"
    found = Path(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip())
    assert (found / "receiving").is_dir()
