"""One job of a sweep. Its failure does not stop the others.

Jobs may run on other machines, so each writes its outcome to the sweep's directory.
"""

import gc
import os
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig

from octant_cnn.console import err, out
from octant_cnn.errors import EXPECTED_ERRORS, format_error
from octant_cnn.reporting.record import JsonFile
from octant_cnn.reporting.settings import format_settings
from octant_cnn.runs.job import JobContext, SearchError
from octant_cnn.runs.parallel_jobs import assign_gpu, redirect_output
from octant_cnn.runs.sweep_plan import SweepPlan
from octant_cnn.signals import raise_if_interrupted

if TYPE_CHECKING:
    from octant_cnn.runs.training import Outcome


class JobOutcome(JsonFile):
    """A job that the experiment skips has neither a directory nor an error."""

    file_name = "outcome.json"

    index: int
    overrides: list[str]
    swept_values: dict[str, str]
    directory: Path | None = None
    error: str | None = None


def is_rank_zero() -> bool:
    return os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0")) == "0"


def print_error(error: Exception) -> None:
    raise_if_interrupted()
    if not isinstance(error, EXPECTED_ERRORS):
        traceback.print_exception(error)
    err.print(f"error: {format_error(error)}")


def run_sweep_job(
    run: Callable[[JobContext], "Outcome | None"], config: DictConfig, job: Any
) -> float | None:
    """Call `run` for Hydra's `job`, record its outcome, and return its validation metric."""
    raise_if_interrupted()
    job_directory, overrides = Path(job.runtime.output_dir), list(job.overrides.task)
    plan = SweepPlan.read_in_job()
    values = plan.select_swept_values(overrides)
    context = JobContext(sweep_name=plan.name, swept_values=values, is_search=plan.is_search)
    if plan.is_parallel:
        assign_gpu(config, Path(job.sweep.dir).absolute())
    result, message = None, None
    with redirect_output(job_directory) if plan.is_parallel else nullcontext():
        try:
            result = run(context)
        except SearchError:
            raise
        except Exception as error:
            print_error(error)
            message = format_error(error).partition("\n")[0] or type(error).__name__
    raise_if_interrupted()
    gc.collect()  # a trainer and its task refer to each other, and hold the whole dataset
    if is_rank_zero():
        JobOutcome(
            index=job.job.num,
            overrides=overrides,
            swept_values=values,
            directory=result and result.directory.resolve(),
            error=message,
        ).write(job_directory)
        status = f"Job {job.job.num} {'failed' if message else 'finished'}: "
        out.print(status + format_settings(values) if plan.is_parallel else "")
    raise_if_interrupted()  # a finalizer swallows the interrupt that is raised inside it
    return None if result is None else result.validation_metric
