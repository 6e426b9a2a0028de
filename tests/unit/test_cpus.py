"""Which CPUs the processor and its consumers may use."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs"
)

PROCESSOR = """
import os, sys
from pathlib import Path
from sursa_inbox.consumers.cpus import keep_to_one_cpu
from sursa_inbox.consumers.pool import ProcessPool

keep_to_one_cpu()
pool = ProcessPool(Path(sys.argv[1]))
print(len(os.sched_getaffinity(0)), *pool.catalog(complete=True).specs)
pool.close()
"""
CONSUMER = """
import os
from sursa_inbox import Consumer

app = Consumer("many" if len(os.sched_getaffinity(0)) > 1 else "one", late="skip")
app.on("*")(lambda event, context: None)
"""


@pytest.mark.parametrize("in_lambda", [True, False])
def test_only_in_lambda_the_processor_keeps_to_one_cpu_and_its_consumers_never_do(tmp_path, in_lambda):
    (folder := tmp_path / "consumers").mkdir()
    (folder / "app.py").write_text(CONSUMER)
    env = os.environ | ({"AWS_LAMBDA_FUNCTION_NAME": "processor"} if in_lambda else {})
    cpus, consumer = subprocess.check_output(
        [sys.executable, "-c", PROCESSOR, folder], env=env, text=True
    ).split()
    assert (cpus == "1", consumer) == (in_lambda, "many")
