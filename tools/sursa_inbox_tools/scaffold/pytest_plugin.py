"""Stops a project's tests from passing on another version than the one it deploys.

pytest loads this wherever sursa-inbox is installed. Outside a project it does nothing.
"""

import pytest

from sursa_inbox.errors import InboxError
from sursa_inbox_tools.scaffold.pin import check_project


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    try:
        check_project(early_config.rootpath)
    except InboxError as error:
        raise pytest.UsageError(str(error)) from None
