"""Nothing piles up from one epoch, or one job, to the next."""

import psutil
import pytest

from tests.runs import faults
from tests.runs.processes import long_test, train


def measure_megabytes(task):
    return psutil.Process().memory_info().rss / 1e6


@pytest.mark.parametrize(
    ("overrides", "count"),
    [
        ("trainer.max_epochs=30 dataset.val_fraction=0.02", 30),
        pytest.param(
            "-m seed=range(20) trainer.max_epochs=1 test.enabled=false dataset.val_fraction=0.1",
            20,
            marks=long_test,
        ),
    ],
    ids=["epochs", "jobs"],
)
def test_memory_does_not_grow(overrides, count, tmp_path):
    note = faults.record_after_hook("on_train_epoch_end", tmp_path / "memory", measure_megabytes)
    train(tmp_path / "runs", *overrides.split(), "epoch_size=8", faults=[note])
    sizes = list(map(float, (tmp_path / "memory").read_text().split()))
    assert len(sizes) == count
    assert min(sizes[-5:]) - max(sizes[3:8]) < 8, sizes
