"""The hashes that identify a run, and its directory's name."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.io.hashing import hash_values
from octant_cnn.reporting.published import TABLE_NAMES
from octant_cnn.runs.datasets import select_changed_options
from octant_cnn.runs.explicit_keys import get_parent_section
from octant_cnn.runs.overrides import split_override
from octant_cnn.runs.run_config import RunConfig

# Trainer arguments that choose the devices and the verbosity, and do not affect the result.
_EXECUTION_ARGUMENTS = {
    *("accelerator", "devices", "num_nodes", "strategy", "benchmark", "profiler"),
    *("enable_progress_bar", "enable_model_summary", "log_every_n_steps", "num_sanity_val_steps"),
}
# Keys that the record has a field for, or that change no result.
_RECORDED_KEYS = {
    *("task", "model", "ablation", "recipe", "budget", "dataset", "seed", "dataset.test_area"),
    *("trainer", "output_dir", "reuse", "workers", "dataset.root"),
    *("cuda_graph", "tf32", "trust"),
    *(f"trainer.{key}" for key in _EXECUTION_ARGUMENTS),
}
# Hashed where they take effect: in the architecture, the dataset's options or the votes.
_INDIRECT_RECIPE_KEYS = {"dither", "initialization", "batch_norm_epsilon", "train_on_val", "voting"}
# Hashed only when they are in use, so that runs from before they existed keep their ids.
_OPTIONAL_KEYS = ("checkpoint_metric", "recipe.focal_gamma", "recipe.augment.point_dropout")


class Identity(NamedTuple):
    id: str
    training_id: str
    series_id: str


def compute_identity(config: RunConfig, card: ModelCard, fingerprint: str) -> Identity:
    """Hashes of the data and of what affects the result, as `RunRecord` describes them."""
    dataset = select_changed_options(config.dataset, config.datamodule_class)
    dataset.pop("test_area", None)  # like the seed, it distinguishes the runs of a series
    training: dict[str, Any] = config.model_dump(
        mode="json",
        include={"recipe", "points", "batch_size", "epoch_size", "checkpoint_metric"},
        exclude={"recipe": _INDIRECT_RECIPE_KEYS},
    )
    for path in _OPTIONAL_KEYS:
        section, name = get_parent_section(training, path)
        if not section[name]:
            del section[name]
    training |= config.components | {
        "data": fingerprint,
        "dataset": dataset,
        "budget": config.budget.name,
        "architecture": card.architecture.model_dump(mode="json", exclude_defaults=True),
        "trainer": config.trainer.model_dump(mode="json", exclude=_EXECUTION_ARGUMENTS),
    }
    if config.pretrained_path:
        training["init_from"] = hashlib.sha256(config.pretrained_path.read_bytes()).hexdigest()
    testing = [
        card.preprocessing.votes,
        card.turn_degrees,
        config.test.enabled,
        sorted(config.ablation),
        *["robustness"] * bool(config.test.robustness),
    ]
    replicate = [config.seed, config.test_area]
    return Identity(
        hash_values(training, testing, replicate),
        hash_values(training, replicate),
        hash_values(training, testing),
    )


def select_distinguishing_overrides(overrides: Sequence[str]) -> list[str]:
    """The overrides that distinguish a run from others of its task, model, recipe and budget."""
    override_by_key = {split_override(override)[0]: override.lstrip("+") for override in overrides}
    # An experiment's file may change any setting. Those of the paper's tables only choose rows.
    if override_by_key.get("experiment", "").partition("=")[2] in ("none", *TABLE_NAMES):
        del override_by_key["experiment"]
    return [
        override
        for key, override in override_by_key.items()
        if key not in _RECORDED_KEYS and not key.startswith(("logger", "hydra"))
    ]


def format_run_name(config: RunConfig, run_id: str) -> str:
    area = config.test_area
    parts = [
        config.task.name,
        config.model.name,
        *sorted(config.ablation),
        config.dataset.name,
    ]
    parts += [f"area{area}"] * (area is not None)
    return "-".join(
        [*parts, config.recipe.name, config.budget.name, f"seed{config.seed}", run_id[:8]]
    )
