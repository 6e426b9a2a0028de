"""What keeps a consumer's requirements from breaking the processor."""

import tomllib

from packaging.requirements import Requirement

from sursa_inbox_tools.project import SHIPPED
from sursa_inbox_tools.scaffold.create import STARTER


def test_the_constraints_are_the_versions_that_the_layer_needs():
    project = tomllib.loads((SHIPPED / "pyproject.toml").read_text())
    declared = map(Requirement, project["project"]["dependencies"])
    needed = {
        str(each)
        for each in declared
        if each.name in project["dependency-groups"]["layer"] and not each.extras
    }
    lines = (SHIPPED / "functions/processor/constraints.txt").read_text().splitlines()
    assert {line for line in lines if not line.startswith("#")} == needed


def test_a_new_project_applies_the_constraints():
    assert (
        "-c constraints.txt" in (STARTER / "functions/processor/requirements.txt.in").read_text().splitlines()
    )
