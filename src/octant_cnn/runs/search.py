"""Defaults for `hydra/sweeper=optuna`, whose own suit a loss that is minimised."""

import logging

from omegaconf import DictConfig

from octant_cnn.errors import InputError
from octant_cnn.runs.overrides import split_override
from octant_cnn.runs.sweep_plan import set_hydra_option


def configure_search(config: DictConfig, worker_count: int | None) -> None:
    """Maximise, keep each of `worker_count` parallel workers busy, and seed the sampler."""
    sweeper = config.hydra.sweeper
    typed = dict(map(split_override, config.hydra.overrides.hydra))
    if typed.get("hydra.sweeper.direction", "maximize") != "maximize":
        raise InputError("hydra.sweeper.direction: a job returns an accuracy or an IoU to maximize")
    set_hydra_option(config, "sweeper.direction", "maximize")
    if worker_count and "hydra.sweeper.n_jobs" not in typed:
        set_hydra_option(config, "sweeper.n_jobs", worker_count)
    # The same command then draws the same trials, and finds their runs. A stored study would
    # repeat its first trials.
    if sweeper.storage is None and sweeper.sampler.get("seed", 0) is None:
        set_hydra_option(config, "sweeper.sampler.seed", 0)
    # It would report each failed job again, as a return value that is not a number.
    logging.getLogger("hydra_plugins.hydra_optuna_sweeper").setLevel(logging.CRITICAL)
