import pytest

from tests.runs.processes import Process, train


@pytest.fixture(autouse=True)
def clean_up_processes():
    yield
    while Process.started:
        Process.started.pop().clean_up()


@pytest.fixture(scope="session")
def uninterrupted_run(tmp_path_factory):
    """Returns a function that gives the directory of an uninterrupted run with its overrides."""
    directories = {}

    def get_run_directory(*overrides):
        if overrides not in directories:
            directories[overrides] = tmp_path_factory.mktemp("run")
            train(directories[overrides], *overrides)
        return directories[overrides]

    return get_run_directory
