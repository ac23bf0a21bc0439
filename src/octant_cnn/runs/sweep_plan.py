"""What a multirun sweeps over. Hydra gives a job only its own values, so it is told this too."""

import os
from collections.abc import Sequence
from typing import Self

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf, read_write

from octant_cnn.io.hashing import hash_values
from octant_cnn.runs.overrides import split_override
from octant_cnn.validation import Config

# These change where a sweep is shown or how fast it runs, but not what it is.
_UNNAMED_PREFIXES = ("logger", "reuse", "workers")
_PLAN_VARIABLE = "OCTANT_SWEEP_PLAN"


class SweepPlan(Config):
    name: str
    """The experiment's, or else one that the same command always gives."""
    keys: list[str]
    is_search: bool
    is_parallel: bool

    def pass_to_jobs(self, config: DictConfig) -> None:
        """Hydra sets the variable in each job, under any launcher."""
        value = QuotedString(self.model_dump_json(), Quote.single).with_quotes()
        _add_hydra_override(config, f"+hydra.job.env_set.{_PLAN_VARIABLE}={value}")

    @classmethod
    def read_in_job(cls) -> Self:
        return cls.model_validate_json(os.environ[_PLAN_VARIABLE])

    def select_swept_values(self, overrides: Sequence[str]) -> dict[str, str]:
        """The value of each swept key in one job's `overrides`, without Hydra's quotes."""
        values = {}
        for override in OverridesParser.create().parse_overrides(list(overrides)):
            key, text = split_override(override.input_line or "")
            values[key] = value if isinstance(value := override.value(), str) else text
        return {key: values[key] for key in self.keys}


def _add_hydra_override(config: DictConfig, override: str) -> None:
    with read_write(config.hydra):
        config.hydra.overrides.hydra.append(override)


def set_hydra_option(config: DictConfig, key: str, value: object) -> None:
    """Set `hydra.<key>` in a multirun's config, as if it had been on the command line.

    Hydra composes each job from those overrides, and rejects one whose launcher then differs.
    """
    with read_write(config.hydra):
        OmegaConf.update(config.hydra, key, value)
    _add_hydra_override(config, f"hydra.{key}={value}")


def get_experiment_name(config: DictConfig) -> str | None:
    choice = config.hydra.runtime.choices.experiment
    if choice == "none":
        return None
    return str((config.get("experiment") or {}).get("name") or choice)


def build_plan(config: DictConfig) -> SweepPlan:
    """`config` is the multirun's own, with its `hydra` section."""
    sweeper = config.hydra.sweeper
    texts = [f"{key}={value}" for key, value in (sweeper.get("params") or {}).items()]
    texts.extend(config.hydra.overrides.task)
    overrides = {
        split_override(override.input_line or "")[0]: override
        for override in OverridesParser.create().parse_overrides(texts)
    }
    keys = [key for key, override in overrides.items() if override.is_sweep_override()]
    is_search = "optuna" in sweeper._target_
    identity = sorted(text for text in texts if not text.lstrip("+~").startswith(_UNNAMED_PREFIXES))
    words = [key.rpartition(".")[2] for key in keys if key != "seed"][:3] or ["sweep"]
    return SweepPlan(
        name=get_experiment_name(config) or "-".join([*words, hash_values(identity)[:6]]),
        keys=keys,
        is_search=is_search,
        is_parallel="joblib" in config.hydra.launcher._target_,
    )
