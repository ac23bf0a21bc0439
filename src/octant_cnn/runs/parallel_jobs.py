"""Running a sweep's jobs side by side on one machine, under `hydra/launcher=joblib`."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from omegaconf import DictConfig

from octant_cnn.runs.sweep_plan import set_hydra_option

JOB_LOG_FILE = "job.log"


def _count_gpus(trainer: DictConfig) -> int:
    """The GPUs among which a job may be given one. 0 if `trainer` chooses its devices itself."""
    import torch

    is_free = trainer.accelerator in ("auto", "gpu", "cuda") and trainer.devices == 1
    return torch.cuda.device_count() if is_free else 0


def configure_launcher(config: DictConfig) -> int:
    """By default, run one job on each GPU, or else on each core. Returns the number of workers."""
    from joblib import effective_n_jobs

    launcher = config.hydra.launcher
    if launcher.n_jobs == -1 and (gpu_count := _count_gpus(config.trainer)):
        set_hydra_option(config, "launcher.n_jobs", gpu_count)
    # joblib would give one worker several jobs at once, after a few that were already finished.
    set_hydra_option(config, "launcher.batch_size", 1)
    return effective_n_jobs(launcher.n_jobs)


@cache
def _acquire_worker_index(sweep_directory: Path) -> tuple[int, BaseFileLock]:
    """The lowest index that no other live process holds. The cache keeps the lock until exit."""
    for index in itertools.count():
        lock = FileLock(sweep_directory / f"worker-{index}.lock")
        with suppress(Timeout):
            lock.acquire(timeout=0)
            break
    return index, lock


def assign_gpu(config: DictConfig, sweep_directory: Path) -> None:
    """Give the job of `config` its worker's GPU, so that the workers are spread over all."""
    if (gpu_count := _count_gpus(config.trainer)) > 1:
        config.trainer.devices = [_acquire_worker_index(sweep_directory)[0] % gpu_count]


@contextmanager
def redirect_output(job_directory: Path) -> Iterator[None]:
    """Write what the job prints to its log file, as the jobs would garble one terminal."""
    with (
        (job_directory / JOB_LOG_FILE).open("w", buffering=1, encoding="utf-8") as file,
        redirect_stdout(file),
        redirect_stderr(file),
    ):
        yield
