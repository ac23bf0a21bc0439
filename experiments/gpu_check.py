"""Test and time the product on a GPU: `python -m experiments.gpu_check [RESULTS_FILE]`.

It needs no installation: `PYTHONPATH=src` is enough where the libraries are present.
"""

import subprocess
import sys
from pathlib import Path

import torch

from experiments.benchmarks import captured
from experiments.benchmarks.harness import format_rows
from octant_cnn.io.atomic import write_text
from octant_cnn.runs import provenance

DEFAULT_RESULTS_FILE = "outputs/gpu-check.txt"
_PYTEST = "-m pytest --quiet --tb=short --numprocesses=auto --maxprocesses=10 tests/ops -k cuda"


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("gpu-check: torch finds no CUDA GPU")
    results_file = Path(sys.argv[1] if sys.argv[1:] else DEFAULT_RESULTS_FILE)
    command = [sys.executable, *_PYTEST.split()]
    # The contenders compile while the tests run, and are timed once the GPU is idle.
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tests:
        try:
            steps = captured.build_steps()
        finally:
            print(test_output := tests.communicate()[0], flush=True)
    lines = [
        provenance.describe_hardware(torch.device("cuda")),
        ", ".join(f"{name} {version}" for name, version in provenance.get_versions().items()),
        f"commit {provenance.get_commit()}",
        f"tests: {test_output.splitlines()[-1]}",
        *format_rows(captured.compare_steps(steps)),
    ]
    write_text(results_file, "\n".join(lines) + "\n")
    print(*lines, f"Wrote {results_file}", sep="\n")
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
