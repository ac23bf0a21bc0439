"""One run: train or resume, test, and save."""

import glob
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import DictConfig
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import Logger

from octant_cnn.callbacks.best_epoch import BestEpoch
from octant_cnn.callbacks.last_checkpoint import LastCheckpoint
from octant_cnn.callbacks.progress_log import ProgressLog
from octant_cnn.callbacks.result_writer import ResultWriter
from octant_cnn.callbacks.sample_collector import SampleCollector
from octant_cnn.callbacks.step_recorder import StepRecorder
from octant_cnn.checkpoint.serialization import save_model
from octant_cnn.console import out
from octant_cnn.errors import InputError
from octant_cnn.loggers.history import HistoryLogger, MetricsHistory
from octant_cnn.loggers.wandb import WandbHistoryLogger
from octant_cnn.reporting.durations import format_duration
from octant_cnn.reporting.metric_keys import list_validation_keys
from octant_cnn.reporting.metrics_table import print_metrics
from octant_cnn.reporting.record import Metrics, RunRecord
from octant_cnn.runs import run_directory
from octant_cnn.runs.applicability import build_effective_config, check_card
from octant_cnn.runs.builder import (
    build_callbacks,
    build_datamodule,
    build_loggers,
    build_task,
    count_flops,
)
from octant_cnn.runs.checks import check_validation_split
from octant_cnn.runs.description import build_record, format_continuation, print_summary
from octant_cnn.runs.distributed import DistributedContext
from octant_cnn.runs.identity import format_run_name
from octant_cnn.runs.provenance import describe_hardware
from octant_cnn.runs.run_config import RunConfig
from octant_cnn.runs.run_store import RunStore
from octant_cnn.runs.selection import Selection
from octant_cnn.runs.trainer import build_trainer, evaluate_splits, guard_trainer_call
from octant_cnn.runs.version1 import apply_version1_defaults, has_version1_run
from octant_cnn.runs.wandb_run import open_wandb_logger

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    directory: Path
    validation_metric: float | None = None
    """The one that ranks a sweep, if the run has a validation split."""


def find_version1_config(composed: DictConfig, config: RunConfig) -> RunConfig | None:
    """`config` with the defaults of format version 1, if its `output_dir` has such a run."""
    if has_version1_run(config.output_directory, glob.escape(format_run_name(config, ""))):
        return RunConfig.from_hydra(apply_version1_defaults(composed), config.job)
    return None


def train(
    config: RunConfig,
    overrides: Sequence[str],
    in_sweep: bool,
    version1_config: RunConfig | None = None,
) -> Outcome:
    """Execute the run of `config`, unless the same command has one of `version1_config` to use."""
    if version1_config:
        run = Run(version1_config, overrides, in_sweep)
        if run.context.run_on_rank_zero(run.store.can_use_stored_run):
            return run.execute()
    return Run(config, overrides, in_sweep).execute()


class Run:
    """`in_sweep` makes `output_dir` the parent of the run directory. `overrides` are recorded."""

    def __init__(self, config: RunConfig, overrides: Sequence[str], in_sweep: bool) -> None:
        self.config, self.overrides, self.context = config, overrides, DistributedContext()
        self.datamodule = build_datamodule(config)
        info = self.datamodule.info
        self.task = build_task(config, self.datamodule)
        check_card(config, self.task.card)
        check_validation_split(config, bool(info.evaluation_sizes.get("val")))
        self.effective_config = build_effective_config(
            config, self.task.card, getattr(self.datamodule, "root", None)
        )
        self.record = build_record(config, overrides, self.task, info)
        self.store = RunStore(config, self.record, in_sweep)
        self.directory = self.store.base_directory  # until `execute` selects one for this code
        self.history, self.callbacks = MetricsHistory(), build_callbacks(config)
        self.best_epoch = BestEpoch(config.checkpoint_metric) if config.checkpoint_metric else None
        self.wandb_logger: WandbHistoryLogger | None = None

    def execute(self) -> Outcome:
        run_on_rank_zero = self.context.run_on_rank_zero
        with ExitStack() as resources:
            selection = run_on_rank_zero(lambda: self._open_directory(resources))
            self.directory = selection.directory
            if selection.is_finished:
                run_on_rank_zero(lambda: self._start(selection, resources))
            else:
                self._train_and_evaluate(selection, resources)
            return run_on_rank_zero(self._report_results)

    def _open_directory(self, resources: ExitStack) -> Selection:
        if shorter := self.store.find_shorter_run():
            epoch_count = self.record.epochs - shorter.epochs
            raise InputError(
                f"{self.directory} holds a finished run of {shorter.epochs} epochs, whose "
                "schedule has ended; choose another output_dir, or continue it as a new run:\n"
                f"  {format_continuation(self.config, self.overrides, epoch_count)}"
            )
        return self.store.open_directory(resources)

    def _start(self, selection: Selection, resources: ExitStack) -> None:
        """Print the summary, write the records of an unfinished run, and connect to wandb."""
        if selection.is_finished:
            self.record = RunRecord.read(self.directory)
        print_summary(self.config, self.record, self.directory)
        if selection.is_finished:
            log.info("This run is already finished.")
        selection.log_notice()
        if not selection.is_finished:
            flops = count_flops(self.task.network, self.datamodule)
            record = self.record.model_copy(update={"flops": flops})
            self.store.initialize_directory(self.directory, record, self.effective_config)
        if self.config.logger.kind == "wandb":
            self.wandb_logger = resources.enter_context(
                open_wandb_logger(self.config, selection, self.history, self.effective_config)
            )

    def build_trainer(self, writer: ResultWriter, history_logger: Logger) -> Trainer:
        config, context = self.config, self.context
        arguments: dict[str, Any] = {
            "default_root_dir": str(self.directory)
        } | config.trainer.model_dump()
        is_visible = context.is_rank_zero and arguments.get("enable_progress_bar") is not False
        advice = "; budget=cpu takes minutes" if config.budget.name == "full" else ""
        # The best epoch is copied before a weight average is swapped out of the network.
        # The last three are called in this order at the end of an epoch.
        callbacks = [
            *filter(None, [self.best_epoch]),
            StepRecorder(self.history, arguments.get("log_every_n_steps")),
            *self.callbacks,
            writer.collector,
            writer,
            self.history,
            LastCheckpoint(self.directory / run_directory.CHECKPOINT, context.run_on_rank_zero),
            ProgressLog(self.history, is_visible, advice),
        ]
        loggers = [history_logger, *build_loggers(config, self.directory)]
        return build_trainer(arguments, context, callbacks, loggers)

    def _train_and_evaluate(self, selection: Selection, resources: ExitStack) -> None:
        run_on_rank_zero, directory = self.context.run_on_rank_zero, self.directory
        writer = ResultWriter(SampleCollector())
        history_logger = HistoryLogger(self.history, directory, run_on_rank_zero)
        trainer = self.build_trainer(writer, history_logger)
        hardware = describe_hardware(trainer.strategy.root_device, self.context.world_size)
        self.record = self.record.model_copy(update={"hardware": hardware})
        run_on_rank_zero(lambda: self._start(selection, resources))
        if self.wandb_logger:
            trainer.loggers.append(self.wandb_logger)
        checkpoint = directory / run_directory.CHECKPOINT
        resume_path = checkpoint if run_on_rank_zero(checkpoint.exists) else None
        with guard_trainer_call():
            trainer.fit(self.task, datamodule=self.datamodule, ckpt_path=resume_path)
        totals: dict[str, Any] = {"epochs": len(self.history.rows)}
        if self.best_epoch:
            totals["best_epoch"] = self.best_epoch.restore_weights(self.task)
        splits = [
            split
            for split, size in self.datamodule.info.evaluation_sizes.items()
            if size and (split != "test" or self.config.test.enabled)
        ]
        metrics = evaluate_splits(trainer, self.task, self.datamodule, splits)

        def save_results() -> None:
            history_logger.write()
            save_model(directory / run_directory.MODEL, self.task.card, self.task.network)
            writer.write(directory)
            totals["seconds"] = round(self.history.seconds, 1)
            RunRecord.read(directory).model_copy(update=totals).write(directory)
            Metrics(metrics).write(directory)

        run_on_rank_zero(save_results)

    def _report_results(self) -> Outcome:
        record, metrics = RunRecord.read(self.directory), Metrics.read(self.directory).root
        print_metrics(metrics)
        if self.wandb_logger:
            model_path = self.directory / run_directory.MODEL
            self.wandb_logger.log_results(model_path if self.config.logger.upload_model else None)
        if record.best_epoch:
            out.print(
                f"These are the weights of epoch {record.best_epoch} of {record.epochs}, which "
                f"had the best {self.config.checkpoint_metric}."
            )
        out.print(f"It took {format_duration(record.seconds or 0)}.")
        out.print(f"The model, the metrics and the figures are in {self.directory}")
        return Outcome(self.directory, metrics.get(list_validation_keys(record.task)[0]))
