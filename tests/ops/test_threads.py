import os
import subprocess
import sys

import pytest

REPORT = """
import os
from octant_cnn.ops.cpu.launch import get_thread_count
import torch
print(torch.get_num_threads(), get_thread_count(), "GOMP_SPINCOUNT" in os.environ)
"""


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("user_environment", "expected"),
    [({}, "1 1 True"), ({"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "ACTIVE"}, "2 2 False")],
)
def test_thread_count_follows_the_cpu_quota_unless_the_user_sets_it(user_environment, expected):
    environment = {key: value for key, value in os.environ.items() if "OMP_" not in key}
    environment["LOKY_MAX_CPU_COUNT"] = "1"  # joblib counts it as it does a container's quota
    result = subprocess.run(
        [sys.executable, "-c", REPORT],
        env=environment | user_environment,
        capture_output=True,
        text=True,
    )
    assert result.stdout.strip() == expected, result.stderr
