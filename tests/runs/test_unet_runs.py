"""The octant U-Net, whose batches vary in size, resumes and trains in several processes."""

import signal

from tests.runs import faults
from tests.runs.processes import assert_same_run, count_saved_epochs, finish_all, train
from tests.runs.test_distributed import start_pair, sum_weights

UNET = ("task=semseg", "model=octant_unet", "recipe=modern", "epoch_size=8")


def test_resuming_is_exact(uninterrupted_run, tmp_path):
    kill = faults.send_signal_at("training_step", 4)
    train(tmp_path, *UNET, faults=[kill], status=-signal.SIGKILL)
    assert count_saved_epochs(tmp_path) == 1
    train(tmp_path, *UNET)
    assert_same_run(tmp_path, uninterrupted_run(*UNET))


def test_two_ranks_keep_equal_weights(tmp_path):
    paths = [tmp_path / f"weights{rank}" for rank in range(2)]
    first, second = (
        [faults.record_after_hook("on_train_epoch_end", p, sum_weights)] for p in paths
    )
    finish_all(start_pair(tmp_path / "run", *UNET, first=first, second=second))
    sums = paths[0].read_text().split()
    assert len(set(sums)) == 2
    assert sums == paths[1].read_text().split()
