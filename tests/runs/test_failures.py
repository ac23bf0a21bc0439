"""A run that cannot go on says why, exits with the right status, and keeps its last epoch."""

import json
import signal

import pytest
import torch

from tests.runs import faults
from tests.runs.processes import SMOKE, assert_same_run, count_saved_epochs, start_training, train

SIGNALS = pytest.mark.parametrize(
    ("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)]
)


def get_last_line(result):
    return result.stderr.splitlines()[-1]


def test_full_disk_is_reported_and_the_run_resumes(uninterrupted_run, tmp_path):
    result = train(tmp_path, faults=[faults.fill_disk_at(6)], status=1)
    assert get_last_line(result) == f"error: {tmp_path / 'last.ckpt'}: File too large"
    assert count_saved_epochs(tmp_path) == 1
    assert not list(tmp_path.glob(".partial-*"))
    train(tmp_path)
    assert_same_run(tmp_path, uninterrupted_run())


def test_read_only_directory_is_reported_and_the_run_resumes(uninterrupted_run, tmp_path):
    freeze = faults.make_read_only_at(6, tmp_path)
    result = train(tmp_path, faults=[faults.drop_privileges, freeze], status=1)
    assert get_last_line(result) == f"error: {tmp_path / 'last.ckpt'}: Permission denied"
    assert count_saved_epochs(tmp_path) == 1
    for overrides in ([], ["-m", "seed=0,1"]):
        result = train(tmp_path, *overrides, faults=[faults.drop_privileges], status=1)
        assert get_last_line(result).startswith(f"error: {tmp_path}")
        assert get_last_line(result).endswith("Permission denied")
    tmp_path.chmod(0o755)
    train(tmp_path)
    assert_same_run(tmp_path, uninterrupted_run())
    tmp_path.chmod(0o555)
    assert "overall accuracy" in train(tmp_path, faults=[faults.drop_privileges]).stdout


@SIGNALS
@pytest.mark.parametrize(
    ("hook", "call", "saved"), [("training_step", 6, 1), ("on_test_batch_start", 1, 2)]
)
def test_signal_sets_the_exit_status(signal_number, status, hook, call, saved, tmp_path):
    stop = faults.send_signal_at(hook, call, signal_number)
    result = train(tmp_path, "workers=1", faults=[stop], status=status)
    assert get_last_line(result) == "interrupted"
    assert count_saved_epochs(tmp_path) == saved
    assert not (tmp_path / "metrics.json").exists()


@SIGNALS
def test_signal_ends_a_sweep(signal_number, status, tmp_path):
    stop = faults.send_signal_at("training_step", 14, signal_number)
    train(tmp_path, "-m", "seed=0,1,2", faults=[stop], status=status)
    first, second = sorted(tmp_path.glob("cls-*"))
    assert (first / "metrics.json").exists()
    assert count_saved_epochs(second) == 1


@SIGNALS
def test_interrupted_table_writes_no_report(signal_number, status, tmp_path):
    stop = faults.send_signal_at("training_step", 10, signal_number)
    result = train(tmp_path, "experiment=table7", faults=[stop], status=status)
    assert "Table 7" not in result.stdout
    assert not list(tmp_path.glob("report.*"))


def test_sigterm_between_rows_ends_table(tmp_path):
    stop = faults.send_signal_in_finalizer(signal.SIGTERM)
    result = train(tmp_path, "experiment=table7", faults=[stop], status=143)
    assert get_last_line(result) == "interrupted"
    assert len(list(tmp_path.glob("cls-*"))) == 1


def test_signal_suppressed_by_a_library_still_stops_the_run(tmp_path):
    stop = faults.send_suppressed_signal_at("training_step", 6, signal.SIGTERM)
    train(tmp_path, faults=[stop], status=143)
    assert count_saved_epochs(tmp_path) == 1


@pytest.mark.parametrize(("task", "key"), [("cls", "xyz"), ("semseg", "features")])
def test_nan_keeps_the_last_good_checkpoint(task, key, tmp_path):
    result = train(tmp_path, f"task={task}", faults=[faults.inject_nan_at(8, key)], status=1)
    assert "NaN or infinite in epoch 2, and last.ckpt keeps epoch 1" in get_last_line(result)
    assert count_saved_epochs(tmp_path) == 1
    kept = torch.load(tmp_path / "last.ckpt", weights_only=True)["state_dict"]
    assert all(tensor.isfinite().all() for tensor in kept.values())


def test_diverging_job_does_not_stop_the_sweep(tmp_path):
    result = train(tmp_path, "-m", "recipe.learning_rate=1e30,0.001", status=1)
    assert "1 of 2 jobs failed" in result.stderr
    assert "lower recipe.learning_rate" in get_last_line(result)
    (finished,) = tmp_path.glob("*/metrics.json")
    record = json.loads(finished.with_name("run.json").read_text())
    assert record["overrides"] == ["recipe.learning_rate=0.001"]


def test_a_report_that_cannot_be_written_fails_the_table(tmp_path):
    (tmp_path / "report.md").write_text("my notes")
    result = train(tmp_path, "experiment=table7", "ablation=none", status=1)
    assert "report.md" in get_last_line(result)


@pytest.mark.parametrize(("epochs", "warns"), [(10**8, True), (2, False)])
def test_long_run_warns_of_its_duration_early(epochs, warns, tmp_path):
    stop = faults.send_signal_at("training_step", 8, signal.SIGTERM)
    result = train(tmp_path, f"trainer.max_epochs={epochs}", faults=[stop], status=143)
    assert ("warning: this will take about" in result.stderr) == warns


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trainer.precision=bf16-true", "keep coordinates in float32"),
        ("trainer.strategy=fsdp", "expected one of"),
        ("trainer.devices=0", "trainer.devices=0"),
        ("trainer.num_nodes=2", "torchrun"),
        ("trainer.max_epoch=2", "no such argument"),
        ("trainer.fast_dev_run=true", "budget=smoke"),
        ("seeed=1", "seeed"),
        ("seed=[", "no viable alternative"),
    ],
)
def test_invalid_settings_are_rejected_before_any_write(override, message, command, tmp_path):
    result = command("octant-train", *SMOKE, f"output_dir={tmp_path}", override)
    assert result.returncode == 1
    assert result.stderr.startswith("error: ")
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_second_process_waits_and_then_trains_nothing(uninterrupted_run, tmp_path):
    directory, gate = tmp_path / "run", tmp_path / "gate"
    first = start_training(directory, faults=[faults.pause_at("training_step", 6, gate)])
    first.wait_until(gate.exists)
    second = start_training(directory)
    second.wait_until(lambda: "waiting for it" in second.stderr.read_text())
    assert "other settings" in train(directory, "seed=1", status=1).stderr
    gate.unlink()
    first.finish()
    assert "already finished" in second.finish().stderr
    assert_same_run(directory, uninterrupted_run())


def test_a_waiting_process_takes_over_from_a_killed_one(uninterrupted_run, tmp_path):
    directory, gate = tmp_path / "run", tmp_path / "gate"
    first = start_training(
        directory, "workers=1", faults=[faults.pause_at("training_step", 6, gate)]
    )
    first.wait_until(gate.exists)
    second = start_training(directory)
    second.wait_until(lambda: "waiting for it" in second.stderr.read_text())
    first.process.kill()  # its worker outlives it
    assert "Resuming" in second.finish().stderr
    assert_same_run(directory, uninterrupted_run())


def test_run_preserves_partial_files_of_a_nested_run(tmp_path):
    (writing := tmp_path / "other" / ".partial-0-last.ckpt").parent.mkdir()
    writing.touch()
    train(tmp_path)
    assert writing.exists()
