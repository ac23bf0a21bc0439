"""Runs in several processes on gloo. Most are started here as torchrun or srun would start them."""

import json
import signal
import subprocess
import sys

import pytest
import torch

from octant_cnn.errors import InputError
from octant_cnn.reporting.history import read_history
from tests.runs import faults
from tests.runs.processes import (
    SMOKE,
    TASKS,
    TIMEOUT,
    Process,
    assert_same_run,
    build_torchrun_environments,
    count_saved_epochs,
    find_free_port,
    finish_all,
    kill_tree,
    long_test,
    start_training,
    train,
    wait_until,
)


def start_pair(directory, *overrides, first=(), second=()):
    return [
        start_training(directory, *overrides, faults=rank_faults, **rank)
        for rank_faults, rank in zip((first, second), build_torchrun_environments(2), strict=True)
    ]


@pytest.fixture(scope="module")
def pair_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pair")
    finish_all(start_pair(directory))
    return directory


def sum_weights(task):
    return sum(tensor.double().abs().sum().item() for tensor in task.state_dict().values())


def test_two_ranks_train_every_task_and_only_rank_zero_writes(tmp_path):
    first, second = (
        [
            faults.record_writes(tmp_path / f"writes{rank}"),
            faults.record_after_hook(
                "on_train_epoch_end", tmp_path / f"weights{rank}", sum_weights
            ),
        ]
        for rank in range(2)
    )
    sweep = ("-m", f"task={','.join(TASKS)}", "dataset.val_fraction=0.2", "trainer.max_epochs=1")
    leader, follower = finish_all(start_pair(tmp_path / "runs", *sweep, first=first, second=second))
    assert leader.stdout.count("on 2 x") == len(TASKS)
    assert not follower.stdout
    assert "deprecated" not in leader.stderr
    assert len(list(tmp_path.glob("runs/*/metrics.json"))) == len(TASKS)
    assert (tmp_path / "weights0").read_text() == (tmp_path / "weights1").read_text()
    assert str(tmp_path / "runs") in (tmp_path / "writes0").read_text()
    assert str(tmp_path / "runs") not in (tmp_path / "writes1").read_text()


@pytest.mark.parametrize(
    ("task", "size"), [("cls", 101), ("partseg", 27), ("semseg", 3), ("det", 9)]
)
def test_metrics_do_not_depend_on_world_size(task, size, uninterrupted_run, tmp_path):
    arguments = (
        f"checkpoint={uninterrupted_run(f'task={task}') / 'model.pt'}",
        f"dataset.limit={size}",
    )
    arguments += ("trainer.accelerator=cpu",)
    results = []
    for count in (1, 2, 3):
        directory = tmp_path / str(count)
        finish_all(
            Process("octant-eval", *arguments, f"output_dir={directory}", **rank)
            for rank in build_torchrun_environments(count)
        )
        files = [*directory.glob("*.json"), *directory.glob("results/*")]
        results.append({file.name: file.read_text() for file in files})
    assert results[0] == results[1] == results[2]
    assert "metrics.json" in results[0]
    if task == "cls":
        assert torch.tensor(json.loads(results[2]["confusion.json"])["matrix"]).sum() == size
    if task == "det":
        assert sum(name.endswith(".txt") for name in results[2]) == size


def get_learning_rate_and_momentum(task):
    (momentum,) = {m.momentum for m in task.modules() if isinstance(m, torch.nn.BatchNorm1d)}
    return json.dumps([task.trainer.optimizers[0].param_groups[0]["lr"], momentum])


@pytest.mark.parametrize("count", [1, 2, 3])
def test_schedule_follows_the_global_sample_count(count, tmp_path):
    schedule = {"factor": 0.5, "rate_every": 12, "momentum_every": 24, "samples": 1}
    overrides = [f"recipe.schedule.{key}={value}" for key, value in schedule.items()]
    overrides += ["batch_size=6", "epoch_size=18", "trainer.sync_batchnorm=true"]
    notes = [
        faults.record_after_hook(
            "training_step", tmp_path / str(rank), get_learning_rate_and_momentum
        )
        for rank in range(count)
    ]
    finish_all(
        start_training(tmp_path / "run", *overrides, faults=[note], **rank)
        for note, rank in zip(notes, build_torchrun_environments(count), strict=True)
    )
    expected = [[0.001 / 2 ** (seen // 12), 0.5 / 2 ** (seen // 24)] for seen in range(0, 36, 6)]
    for rank in range(count):
        assert list(map(json.loads, (tmp_path / str(rank)).read_text().splitlines())) == expected


def test_the_devices_option_starts_the_processes(pair_run, tmp_path):
    result = train(tmp_path, "trainer.devices=2")
    assert "on 2 x" in result.stdout
    assert_same_run(tmp_path, pair_run)


def test_srun_starts_the_processes(pair_run, tmp_path):
    step = {"SLURM_NTASKS": "2", "SLURM_NNODES": "2", "SLURM_STEP_ID": "0", "SLURM_LOCALID": "0"}
    step |= {"SLURM_NODELIST": "127.0.0.1", "MASTER_PORT": str(find_free_port())}
    assert "--ntasks-per-node" in train(tmp_path, status=1, **step).stderr
    finish_all(
        start_training(
            tmp_path, SLURM_PROCID=rank, SLURM_NODEID=rank, SLURM_NTASKS_PER_NODE="1", **step
        )
        for rank in "01"
    )
    assert_same_run(tmp_path, pair_run)


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_surviving_rank_exits_and_both_ranks_resume(signal_number, status, pair_run, tmp_path):
    survivor, victim = start_pair(
        tmp_path, second=[faults.send_signal_at("training_step", 6, signal_number)]
    )
    victim.finish(status)
    assert "the same command resumes it" in survivor.finish(1).stderr
    assert count_saved_epochs(tmp_path) == 1
    finish_all(start_pair(tmp_path))
    assert_same_run(tmp_path, pair_run)


def test_nan_in_one_rank_fails_both_and_the_sweep_continues(tmp_path):
    pair = start_pair(tmp_path, "-m", "seed=0,1", second=[faults.inject_nan_at(6, "xyz")])
    assert "1 of 2 jobs failed" in pair[0].finish(1).stderr
    assert "NaN" in pair[1].finish(None).stderr
    assert len(list(tmp_path.glob("*seed1*/metrics.json"))) == 1


def test_a_failure_in_one_process_does_not_hang_the_other(tmp_path):
    failure = faults.raise_error_at("training_step", 2, InputError("room.txt: unreadable"))
    pair = start_pair(tmp_path, "-m", "seed=0,1", second=[faults.shorten_failure_timeout, failure])
    _, failed = finish_all(pair, status=1)
    assert "error: room.txt: unreadable" in failed.stderr


def test_batch_size_not_divisible_by_world_size_is_rejected(tmp_path):
    leader, _ = finish_all(start_pair(tmp_path, "batch_size=7"), status=1)
    assert "batch_size=7" in leader.stderr


@long_test
def test_two_torchrun_nodes_resume_after_one_is_killed(pair_run, tmp_path):
    directory, gate = tmp_path / "run", tmp_path / "gate"

    def nodes(*program):
        command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2"]
        command += ["--master-addr=127.0.0.1", f"--master-port={find_free_port()}"]
        arguments = [*program, *SMOKE, f"output_dir={directory}"]
        return [subprocess.Popen([*command, f"--node-rank={n}", *arguments]) for n in range(2)]

    (script := tmp_path / "paused.py").write_text(
        "from pathlib import Path\n"
        "from octant_cnn.cli.train import main\n"
        "from tests.runs.faults import pause_at\n"
        f"pause_at('training_step', 6, Path({str(gate)!r}))()\n"
        "main()\n"
    )
    started = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("PYTHONPATH", ":".join(sys.path))
        try:
            survivor, victim = started = nodes(script)
            wait_until(
                lambda: (gate.exists() and (directory / "metrics.csv").exists()) or survivor.poll()
            )
            kill_tree(victim.pid)
            wait_until(lambda: gate.unlink(missing_ok=True) or survivor.poll())
            assert len(read_history(directory)) == 1
            started += nodes("-m", "src.train")
            assert [node.wait(TIMEOUT) for node in started[2:]] == [0, 0]
        finally:
            for node in started:
                if node.poll() is None:
                    kill_tree(node.pid)
    assert_same_run(directory, pair_run)
