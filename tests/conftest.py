import gc
import logging
import os
import sys
from importlib.metadata import entry_points
from pathlib import Path
from subprocess import CompletedProcess

import pytest

os.environ.update(OCTANT_OFFLINE="1", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
# Test processes run side by side. The tests of the kernels ask for more threads themselves.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all that the tests' imports have made


def pytest_unconfigure():
    gc.unfreeze()  # or extension modules would report their objects as leaked


@pytest.fixture(scope="session", autouse=True)
def isolate_directories(tmp_path_factory):
    os.environ["OCTANT_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["OCTANT_DATA"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture(autouse=True)
def reset_logging():
    """Undo the logging setup of an in-process command, which bypasses `caplog`."""
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("octant_cnn"):
            log = logging.getLogger(name)
            log.handlers.clear()
            log.setLevel(logging.NOTSET)
            log.propagate = True


@pytest.fixture(scope="session")
def real_data():
    """The directory of real datasets, which is not part of the repository."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("no real data beside the checkout")
    return directory


@pytest.fixture
def no_figures(monkeypatch):
    """A run's figures take about as long as its training at the smoke budget."""
    monkeypatch.setattr("octant_cnn.reporting.pictures._render_figures", lambda directory: {})
    monkeypatch.setattr("octant_cnn.reporting.page.render_table_figures", lambda *_: {})


@pytest.fixture
def command(monkeypatch, capsys):
    """Calls a command's `main` in this process, which spares the seconds that importing takes."""

    def run(name, *arguments):
        (script,) = entry_points(group="console_scripts", name=name)
        arguments = [name, *map(str, arguments)]
        monkeypatch.setattr(sys, "argv", list(arguments))
        capsys.readouterr()
        try:
            script.load()()
            status = 0
        except SystemExit as exit_request:
            status = exit_request.code or 0
        return CompletedProcess(arguments, status, *capsys.readouterr())

    return run
