import gc
import os
from datetime import UTC, datetime

import pytest
from hypothesis import settings

from sursa_inbox_tools.stack_lookup import FAKE_AWS
from tests.support.time import VirtualClock

for name in [name for name in os.environ if name.startswith(("AWS_", "SURSA_")) and name != "AWS_CA_BUNDLE"]:
    del os.environ[name]
os.environ.update(FAKE_AWS, SAM_CLI_TELEMETRY="0")

gc.set_threshold(100_000)  # at the default, collecting takes a twelfth of the tests' time

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture
def time():
    with VirtualClock(datetime(2026, 12, 31, 10, tzinfo=UTC)).installed() as virtual:
        yield virtual
