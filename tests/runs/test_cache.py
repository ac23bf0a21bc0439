"""A cache that several processes want, or that does not fit on the disk."""

import os
import resource
import signal

import numpy as np
import pytest

from octant_cnn.cli.guard import report_errors
from octant_cnn.data.cache import get_or_build_cache
from tests.runs.processes import Process, finish_all, wait_until


def use_cache(notes, dies):
    def build(directory):
        (directory / "first").write_text("a")
        (notes / f"builder-{os.getpid()}").touch()
        wait_until((notes / "go").exists)
        if dies:
            os.kill(os.getpid(), signal.SIGKILL)
        (directory / "second").write_text("b")

    (notes / f"user-{os.getpid()}").touch()
    print(sorted(path.name for path in get_or_build_cache("things", 1, [], build).iterdir()))


def test_second_process_builds_the_cache_if_the_first_dies(tmp_path):
    cache = tmp_path / "cache"
    doomed = Process(use_cache, tmp_path, True, OCTANT_CACHE=str(cache))
    doomed.wait_until(lambda: list(tmp_path.glob("builder-*")))
    others = [Process(use_cache, tmp_path, False, OCTANT_CACHE=str(cache)) for _ in range(3)]
    doomed.wait_until(lambda: len(list(tmp_path.glob("user-*"))) == 4)
    (tmp_path / "go").touch()
    doomed.finish(-signal.SIGKILL)
    assert {result.stdout for result in finish_all(others)} == {"['first', 'second']\n"}
    assert len(list(tmp_path.glob("builder-*"))) == 2
    assert not list(cache.rglob(".partial-*"))


def exceed_file_size_limit(writer):
    def build(directory):
        if writer == "numpy":
            np.save(directory / "points", np.zeros(10**5))
        (directory / "points").write_bytes(bytes(10**6))

    resource.setrlimit(resource.RLIMIT_FSIZE, (10**4, 10**4))
    with report_errors():
        get_or_build_cache("things", 1, [], build)


@pytest.mark.parametrize("writer", ["numpy", "python"])
def test_cache_on_a_full_disk_is_reported_and_removed(writer, tmp_path):
    result = Process(exceed_file_size_limit, writer, OCTANT_CACHE=str(tmp_path)).finish(1)
    assert result.stderr.startswith(f"error: {tmp_path / 'things'}")
    assert not list(tmp_path.rglob("points*"))
