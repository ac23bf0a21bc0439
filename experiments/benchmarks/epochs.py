"""An epoch as `octant-train` runs it, with loading and its checkpoint, beside as many bare steps.

Datasets under $OCTANT_DATA are used if they are there, and generated ones if not. Epochs are as
short as the detector's, so the checkpoint takes a larger fraction than in the other tasks' own.
"""

import tempfile
from collections.abc import Collection, Iterator
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from experiments.benchmarks.batches import STREET_FRAME_COUNT
from experiments.benchmarks.harness import Row, format_verdict, read_clock
from experiments.benchmarks.models import TASKS
from octant_cnn.data.options import resolve_root
from octant_cnn.runs.config import compose
from octant_cnn.runs.run_config import RunConfig

STEP_COUNT, TIMED_EPOCH_COUNT = 30, 2
MAX_OVERHEAD = 0.1


def measure(
    device: str = "cpu", task: Collection[str] = TASKS, budget: Collection[str] = ("cpu",)
) -> Iterator[Row]:
    for budget_name in budget:
        for name in task:
            yield from measure_epoch(name, budget_name, device)


def measure_epoch(task: str, budget: str, device: str) -> Iterator[Row]:
    # The modern recipe augments most and has no T-Net, so its relative overhead is the largest.
    # Its learning rate is almost 0, since the kernels' work would change with the weights.
    overrides = [f"task={task}", f"budget={budget}", "recipe=modern", "recipe.learning_rate=1e-9"]
    overrides += [f"trainer.accelerator={device}", f"trainer.max_epochs={1 + TIMED_EPOCH_COUNT}"]
    if not resolve_root(None, compose(overrides).dataset.name).is_dir():
        overrides += ["dataset=demo", *[f"dataset.limit={STREET_FRAME_COUNT}"] * (task == "det")]
    with tempfile.TemporaryDirectory() as directory:
        config = RunConfig.from_hydra(compose([*overrides, f"output_dir='{directory}'"]))
        epoch_seconds, step_seconds = _time_epochs(config, device)
    title = f"{task}, budget={budget}, dataset={config.dataset.name}, {STEP_COUNT} steps"
    overhead = epoch_seconds / step_seconds - 1
    yield f"{title}: bare steps", step_seconds, "s"
    yield (
        f"{title}: an epoch",
        epoch_seconds,
        f"s, {overhead:+.1%}: {format_verdict(overhead <= MAX_OVERHEAD)}",
    )


def _time_epochs(config: RunConfig, device: str) -> tuple[float, float]:
    """Mean seconds of an epoch and of its bare steps. They alternate, after a first epoch."""
    # Lightning takes seconds to import, which the other benchmarks need not wait for.
    from pytorch_lightning.callbacks import LambdaCallback

    from octant_cnn.callbacks.result_writer import ResultWriter
    from octant_cnn.callbacks.sample_collector import SampleCollector
    from octant_cnn.loggers.history import HistoryLogger
    from octant_cnn.runs.trainer import guard_trainer_call
    from octant_cnn.runs.training import Run

    run, rng = Run(config, [], in_sweep=False), np.random.default_rng(0)
    data, batch_size = run.datamodule, config.batch_size
    sample_count = data.info.training_sample_count
    host_batches = [
        data.build_training_batch(rng.choice(sample_count, batch_size), rng)
        for _ in range(STEP_COUNT)
    ]
    batches = [
        {name: torch.tensor(a, device=device) for name, a in b.items()} for b in host_batches
    ]
    ends, starts = list[float](), list[float]()

    def time_bare_steps(*_: Any) -> None:
        ends.append(read_clock(device))
        if len(ends) <= TIMED_EPOCH_COUNT:
            (optimizer,) = trainer.optimizers
            for batch in batches:
                optimizer.zero_grad()
                run.task.compute_loss(batch)[0].backward()
                optimizer.step()
            starts.append(read_clock(device))

    run.callbacks.append(LambdaCallback(on_train_epoch_end=time_bare_steps))
    logger = HistoryLogger(run.history, run.directory, run.context.run_on_rank_zero)
    trainer = run.build_trainer(ResultWriter(SampleCollector()), logger)
    with guard_trainer_call(), patch.object(type(data), "batch_count", STEP_COUNT):
        trainer.fit(run.task, datamodule=data)
    return np.subtract(ends[1:], starts).mean(), np.subtract(starts, ends[:-1]).mean()
