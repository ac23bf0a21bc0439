"""Sweeps and tables through Hydra's submitit launcher, on its local executor."""

import os
import signal
import sys

import psutil
import pytest
import yaml

from tests.runs import faults
from tests.runs.processes import assert_same_run, long_test, start_training

LOCAL = "hydra/launcher=submitit_local"


@pytest.fixture
def paused_jobs(tmp_path):
    """The environment in which the first job to reach its second epoch pauses, and its gate."""
    gate, once = tmp_path / "gate", tmp_path / "once"
    # With `PAUSE_CHILD`, the paused process is one of a DDP job's.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, pathlib, sys\n"
        f"once = pathlib.Path({str(once)!r})\n"
        "is_job = os.environ.get('SUBMITIT_LOCAL_LOCALID') == '0'\n"
        "is_child = '--multiprocessing-fork' in sys.orig_argv\n"
        "if is_job and is_child == ('PAUSE_CHILD' in os.environ) and not once.exists():\n"
        "    once.write_text(str(os.getpid()))\n"
        "    from tests.runs.faults import pause_at\n"
        f"    pause_at('training_step', 6, pathlib.Path({str(gate)!r}))()\n"
    )
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}, gate, once


def test_preempted_table_job_is_requeued(paused_jobs, uninterrupted_run, tmp_path):
    environment, gate, job = paused_jobs
    runs = tmp_path / "runs"
    table = start_training(runs, "experiment=table7", "ablation=none", LOCAL, **environment)
    table.wait_until(gate.exists)
    # As SLURM does it: a warning, and then the signal to requeue.
    process = psutil.Process(int(job.read_text()))
    process.send_signal(signal.SIGTERM)
    table.wait_until(lambda: any("Bypassing" in f.read_text() for f in runs.rglob("*_log.err")))
    process.send_signal(signal.SIGUSR2)
    assert "Table 7" in table.finish().stdout
    (log,) = runs.rglob("*_log.err")
    assert "Resuming from" in log.read_text()
    assert (runs / "report.html").exists()
    (directory,) = runs.glob("cls-*")
    assert_same_run(directory, uninterrupted_run())


def test_job_outlives_terminated_loader_workers(tmp_path):
    terminate_workers = faults.terminate_process_tree_at("training_step", 2)
    job = start_training(
        tmp_path, "workers=2", faults=[faults.install_requeue_handlers, terminate_workers]
    )
    job.wait_until(lambda: "signal to requeue" in job.stderr.read_text())
    os.kill(job.process.pid, signal.SIGUSR2)
    job.finish(faults.REQUEUED_STATUS)


@long_test
@pytest.mark.parametrize("signals_children", [True, False])
def test_preempted_ddp_job_is_requeued(signals_children, paused_jobs, tmp_path):
    environment, gate, job = paused_jobs
    runs = tmp_path / "runs"
    sweep = start_training(runs, "-m", "trainer.devices=2", LOCAL, PAUSE_CHILD="1", **environment)
    sweep.wait_until(gate.exists)
    launcher = psutil.Process(int(job.read_text())).parent()
    for process in [*launcher.children() * signals_children, launcher]:
        process.send_signal(signal.SIGTERM)
    expected = "signal to requeue" if signals_children else "Bypassing"
    sweep.wait_until(lambda: any(expected in f.read_text() for f in runs.rglob("*_log.err")))
    launcher.send_signal(signal.SIGUSR2)
    sweep.finish()
    (log,) = runs.rglob("*_log.err")
    assert "Resuming from" in log.read_text()
    assert list(runs.glob("cls-*/metrics.json"))


@long_test
def test_a_failed_job_fails_the_sweep(tmp_path):
    result = start_training(tmp_path, "-m", "batch_size=1", LOCAL).finish(1)
    assert "1 of 1 jobs failed" in result.stderr
    assert "batch_size" in result.stderr.splitlines()[-1]


def test_the_slurm_launcher_submits_jobs_that_requeue(tmp_path):
    sbatch, script = tmp_path / "sbatch", tmp_path / "script"
    sbatch.write_text(f'#!/bin/sh\ncp "$1" {script}\necho "no such partition" >&2\nexit 1\n')
    sbatch.chmod(0o755)
    (tmp_path / "srun").symlink_to(sbatch)
    overrides = "experiment=table7", "hydra/launcher=slurm", "hydra.launcher.partition=gpu"
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    result = start_training(tmp_path / "runs", *overrides, PATH=path).finish(1)
    assert "error: submitit: " in result.stderr
    assert "no such partition" in result.stderr
    for option in ("--partition=gpu", "--signal=USR2@", "--array=0-", "--ntasks-per-node=1"):
        assert f"#SBATCH {option}" in script.read_text()
    (config,) = tmp_path.glob("runs/.sweeps/*/multirun.yaml")
    assert yaml.safe_load(config.read_text())["hydra"]["launcher"]["max_num_timeout"] > 0
