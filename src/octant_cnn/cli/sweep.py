"""The start and the end of a multirun: its plan, and then its table and its exit status."""

import re
import shlex
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from octant_cnn.cli.sweep_job import JobOutcome, is_rank_zero, print_error
from octant_cnn.console import err, out
from octant_cnn.errors import RunError
from octant_cnn.runs.config import translate_config_error
from octant_cnn.runs.parallel_jobs import JOB_LOG_FILE, configure_launcher
from octant_cnn.runs.search import configure_search
from octant_cnn.runs.sweep_plan import SweepPlan, build_plan, get_experiment_name
from octant_cnn.signals import raise_if_interrupted

if TYPE_CHECKING:
    from octant_cnn.reporting.sweep_report import SweepReport

_SUMMARY_DIRECTORY = "summaries"
# Optuna raises after the last job if every trial has failed, or if a grid's last one has.
_SEARCH_END_ERROR = re.compile(r"^No trials are completed|^`Study.stop`")


@contextmanager
def translate_launcher_errors() -> Iterator[None]:
    """Convert a launcher's error for a job that could not start, or was killed, to a `RunError`."""
    try:
        yield
    except BrokenExecutor as error:
        raise RunError(
            "joblib: a worker was killed, as happens when memory runs out. Repeat the command "
            "with a lower hydra.launcher.n_jobs to resume."
        ) from error
    except RuntimeError as error:
        if not type(error).__module__.startswith("submitit"):  # an optional package
            raise
        cause = " ".join(str(error).splitlines()[:2])
        raise RunError(
            f"submitit: {cause}\nAny other jobs continue, and their logs are under .sweeps in "
            "output_dir. Repeat the command to run the missing jobs."
        ) from error


class SweepSummary(Callback):
    """Prints the sweep's table and its failed jobs, writes its report, and sets the exit status.

    Hydra would only warn of an exception in these hooks, so they exit instead.
    """

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        try:
            self.plan = build_plan(config)
            _start_sweep(config, self.plan)
        except Exception as error:
            is_config_error = isinstance(error, HydraException)
            print_error(translate_config_error(error) if is_config_error else error)
            sys.exit(1)

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        # Hydra calls this from a `finally` block, so also for an interrupted or aborted sweep.
        if (cause := sys.exception()) and not _SEARCH_END_ERROR.search(str(cause)):
            return
        raise_if_interrupted()
        files = Path(config.hydra.sweep.dir).rglob(JobOutcome.file_name)
        outcomes = sorted((JobOutcome.read(file.parent) for file in files), key=lambda o: o.index)
        failed = [outcome for outcome in outcomes if outcome.error]
        status = int(bool(failed))
        try:
            if is_rank_zero() and any(outcome.directory for outcome in outcomes):
                report = _write_report(config, outcomes)
                if config.logger.get("kind") == "wandb":
                    _log_to_wandb(config, self.plan, report)
        except Exception as error:
            print_error(error)
            status = 1
        if failed:
            err.print(f"error: {len(failed)} of {len(outcomes)} jobs failed")
            for outcome in failed:
                err.print(f"  {' '.join(outcome.overrides)}: {outcome.error}")
        if status:
            sys.exit(status)


def _start_sweep(config: DictConfig, plan: SweepPlan) -> None:
    worker_count = None
    if plan.is_parallel:
        worker_count = configure_launcher(config)
        logs = Path(config.hydra.sweep.dir, "*", JOB_LOG_FILE)
        out.print(f"Running up to {worker_count} jobs at a time, with their output in {logs}")
    if plan.is_search:
        configure_search(config, worker_count)
    plan.pass_to_jobs(config)


def _write_report(config: DictConfig, outcomes: list[JobOutcome]) -> "SweepReport":
    from octant_cnn.reporting.sweep_report import Experiment, Job, write_sweep_report
    from octant_cnn.runs.identity import select_distinguishing_overrides

    experiment = None
    if name := get_experiment_name(config):
        section = config.get("experiment") or {}
        experiment = Experiment(name, section.get("title"), section.get("baseline"))
    jobs = [
        Job(
            outcome.swept_values,
            select_distinguishing_overrides(outcome.overrides),
            outcome.directory,
        )
        for outcome in outcomes
        if outcome.directory or outcome.error
    ]
    return write_sweep_report(Path(config.output_dir).expanduser(), jobs, experiment)


def _log_to_wandb(config: DictConfig, plan: SweepPlan, report: "SweepReport") -> None:
    from octant_cnn.loggers.wandb_summary import log_summary
    from octant_cnn.runs.run_config import LoggerConfig
    from octant_cnn.runs.wandb_run import build_destination

    options = LoggerConfig(**config.logger)
    directory = Path(config.output_dir, _SUMMARY_DIRECTORY).expanduser()
    destination = build_destination(options, directory, plan.name)
    log_summary(destination, options.tags, report.tables, report.files)
    arguments = {"group": destination.group, "project": options.project, "entity": options.entity}
    arguments["task"] = next((r.record.task for t in report.tables for r in t.runs), None)
    words = (f"{key}={value}" for key, value in arguments.items() if value)
    out.print(f"For a dashboard in wandb: {shlex.join(['octant-dashboard', *words])}")
