"""A resumed run ends with the weights, the log and the metrics of an uninterrupted run."""

import os
import random
import signal

import pytest

from tests.runs import faults
from tests.runs.processes import TASKS, assert_same_run, count_saved_epochs, train

KILLED = -signal.SIGKILL
THREE_EPOCHS = ("trainer.max_epochs=3",)  # of four steps each
KILLS = int(os.environ.get("OCTANT_TEST_KILLS", 3))


@pytest.mark.parametrize("task", TASKS)
def test_resuming_is_exact_at_any_worker_count(task, uninterrupted_run, tmp_path):
    settings = (f"task={task}", "dataset.val_fraction=0.2", *THREE_EPOCHS)
    for workers, saved in ((2, 1), (0, 2)):
        kill = faults.send_signal_at("training_step", 6)
        train(tmp_path, *settings, f"workers={workers}", faults=[kill], status=KILLED)
        assert count_saved_epochs(tmp_path) == saved
    assert "Resuming" in train(tmp_path, *settings, "workers=1").stderr
    assert_same_run(tmp_path, uninterrupted_run(*settings))


@pytest.mark.parametrize(
    "settings",
    [
        "recipe=modern trainer.accumulate_grad_batches=3 trainer.gradient_clip_val=1",
        "trainer.max_steps=10",
        "dataset.val_fraction=0.2 trainer.check_val_every_n_epoch=2 trainer.limit_train_batches=3",
    ],
)
def test_resuming_is_exact_with_lightnings_options(settings, uninterrupted_run, tmp_path):
    settings = (*settings.split(), *THREE_EPOCHS)
    for kill in (
        faults.send_signal_at("training_step", 6),
        faults.send_signal_at("on_test_start", 1),
    ):
        train(tmp_path, *settings, faults=[kill], status=KILLED)
    train(tmp_path, *settings)
    assert_same_run(tmp_path, uninterrupted_run(*settings))


def test_spawned_workers_give_the_same_run(uninterrupted_run, tmp_path):
    train(tmp_path, *THREE_EPOCHS, "workers=1", faults=[faults.spawn_workers])
    assert_same_run(tmp_path, uninterrupted_run(*THREE_EPOCHS))


def test_resuming_is_exact_after_kills_at_random_times(tmp_path):
    expected, work = tmp_path / "uninterrupted", tmp_path / "work"
    train(expected, *THREE_EPOCHS, faults=[faults.record_work(work)])
    seconds, renames = map(float, work.read_text().split())
    draw, kills = random.Random(0), 0
    for attempt in range(3 * KILLS):
        kill = [
            faults.kill_after(draw.uniform(0.01, seconds)),
            faults.kill_during_save(draw.randint(1, 4), draw.random()),
            faults.kill_before_rename(draw.randint(1, int(renames))),
        ][attempt % 3]
        directory = tmp_path / str(attempt)
        status = train(directory, *THREE_EPOCHS, faults=[kill], status=None).returncode
        assert status in (0, KILLED, -signal.SIGPROF)
        log = directory / "metrics.csv"
        if log.exists():
            assert count_saved_epochs(directory) >= len(log.read_text().splitlines()) - 1
        train(directory, *THREE_EPOCHS)
        assert_same_run(directory, expected)
        if (kills := kills + bool(status)) == KILLS:
            break
    assert kills == KILLS


def test_corrupt_checkpoint_is_reported_and_preserved(tmp_path):
    train(tmp_path, faults=[faults.send_signal_at("training_step", 6)], status=KILLED)
    checkpoint = tmp_path / "last.ckpt"
    checkpoint.write_bytes(truncated := checkpoint.read_bytes()[:-100])
    message = train(tmp_path, status=1).stderr.splitlines()[-1]
    assert str(checkpoint) in message
    assert "starts anew" in message
    assert checkpoint.read_bytes() == truncated
