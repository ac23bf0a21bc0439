"""Commands in separate processes, forked from a server that has done the slow imports."""

import multiprocessing
import os
import socket
import sys
import time
from contextlib import suppress
from importlib.metadata import entry_points
from multiprocessing import forkserver
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psutil
import pytest
import torch

TASKS = ("cls", "partseg", "semseg", "det")
SMOKE = ("dataset=demo", "budget=smoke", "trainer=cpu")
TIMEOUT = 900  # seconds; only stops a deadlock from blocking the suite

long_test = pytest.mark.skipif(
    not os.environ.get("OCTANT_TEST_LONG"), reason="set OCTANT_TEST_LONG=1"
)

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.runs.warm"])


def _run_child(target, arguments, faults, environment, directory):
    os.setsid()
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(Path(directory, name), os.O_WRONLY | os.O_APPEND), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    multiprocessing.set_start_method("fork", force=True)
    for fault in faults:
        fault()
    if callable(target):
        return target(*arguments)
    (script,) = entry_points(group="console_scripts", name=target)
    sys.argv[:] = [target, *map(str, arguments)]
    script.load()()


class Process:
    """Runs a console script by name, or a function. Each of `faults` is called there first."""

    started = []  # noqa: RUF012

    def __init__(self, target, *arguments, faults=(), **environment):
        with patch.dict(os.environ, OMP_NUM_THREADS="1", PYTHONPATH=os.pathsep.join(sys.path)):
            forkserver.ensure_running()
        self.arguments, self.directory = arguments, TemporaryDirectory()
        self.stdout, self.stderr = (Path(self.directory.name, n) for n in ("stdout", "stderr"))
        self.stdout.touch()
        self.stderr.touch()
        environment = os.environ | {"OMP_NUM_THREADS": "1"} | environment
        self.process = _context.Process(
            target=_run_child, args=(target, arguments, faults, environment, self.directory.name)
        )
        self.process.start()
        self.started.append(self)

    def wait_until(self, condition):
        wait_until(lambda: condition() or not self.process.is_alive())
        assert condition(), self.stderr.read_text()

    def finish(self, status=0):
        """Wait for the exit, and assert its `status` and that no traceback was printed."""
        self.process.join(TIMEOUT)
        out, err = self.stdout.read_text(), self.stderr.read_text()
        assert status is None or self.process.exitcode == status, err
        assert "Traceback" not in err, err
        return CompletedProcess(self.arguments, self.process.exitcode, out, err)

    def clean_up(self):
        if self.process.is_alive():
            kill_tree(self.process.pid)
        self.directory.cleanup()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def kill_tree(pid):
    parent = psutil.Process(pid)
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def start_training(directory, *overrides, **options):
    return Process("octant-train", *overrides, *SMOKE, f"output_dir={directory}", **options)


def train(directory, *overrides, status=0, **options):
    return start_training(directory, *overrides, **options).finish(status)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def build_torchrun_environments(world_size):
    """The environment variables that torchrun sets for each rank."""
    shared = {"TORCHELASTIC_RUN_ID": "test", "WORLD_SIZE": str(world_size), "GROUP_WORLD_SIZE": "1"}
    shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_port())}
    return [shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(world_size)]


def finish_all(processes, status=0):
    return [process.finish(status) for process in list(processes)]


def load_weights(directory):
    return torch.load(directory / "model.pt", weights_only=True)["weights"]


def count_saved_epochs(directory):
    checkpoint = torch.load(directory / "last.ckpt", weights_only=True)
    return len(checkpoint["callbacks"]["MetricsHistory"]["history"])


def assert_same_run(directory, expected):
    torch.testing.assert_close(load_weights(directory), load_weights(expected), rtol=0, atol=0)
    for name in ("metrics.csv", "metrics.json"):
        assert (directory / name).read_text() == (expected / name).read_text()
    assert not list(directory.rglob(".partial-*"))
