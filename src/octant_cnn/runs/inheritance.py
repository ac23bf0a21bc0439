"""The architecture and preprocessing that a run inherits from its `init_from` model."""

import logging
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.checkpoint.serialization import read_model
from octant_cnn.data.options import list_options
from octant_cnn.errors import InputError
from octant_cnn.models.architecture import UNET_NAME
from octant_cnn.runs.config import CONFIG_DIR, compose
from octant_cnn.runs.datasets import DataModuleClass
from octant_cnn.runs.explicit_keys import ExplicitKeys, get_parent_section

log = logging.getLogger(__name__)

# The budget's factors, and the suffix of the size keys that each scales.
SCALED_SUFFIXES = {
    "budget.width_scale": "widths",
    "budget.width_range": "widths",
    "budget.dropout_scale": "dropout",
    "budget.sample_scale": "points",
}


def inherit_settings(
    values: dict[str, Any], explicit: ExplicitKeys, datamodule_class: DataModuleClass
) -> ModelCard | None:
    """Replace the defaults in `values` with those of the `init_from` model, and return its card.

    Returns None without `init_from`, or if the user chose another task or backbone.
    """
    if values.get("init_from") is None:
        return None
    subject = f"init_from={values['init_from']}"
    card, _ = read_model(Path(str(values["init_from"])).expanduser())
    architecture = card.architecture
    is_other_task = architecture.task != values["task"]["name"]
    is_other_backbone = architecture.backbone != values["model"]["name"]
    if is_other_task and "task" not in explicit:
        raise InputError(f"{subject}: is a model for task={architecture.task}; add that setting")
    if is_other_task or (is_other_backbone and "model" in explicit):
        log.warning(
            "%s is of task=%s model=%s, so its architecture and preprocessing are not inherited",
            *(subject, architecture.task, architecture.backbone),
        )
        return None
    if is_other_backbone and (key := explicit.find("model.sizes", *SCALED_SUFFIXES)):
        raise InputError(f"{key} with {subject} requires model={architecture.backbone}")

    inherited = {
        "model.name": architecture.backbone,
        "model.target": architecture.target,
        "points": card.preprocessing.points,
        "recipe.dither": architecture.dither,
        "recipe.initialization": architecture.initialization,
        "recipe.batch_norm_epsilon": architecture.batch_norm_epsilon,
    }
    if architecture.task_spec.uses("recipe.augment.resample"):
        inherited["recipe.augment.resample"] = card.preprocessing.resample
    partition = card.preprocessing.blocking
    # Blocks and tiles measure their radii in different units.
    if not partition or partition.kind in ("voxels", datamodule_class.partition_kind):
        inherited["dataset.radius_scale"] = card.dataset.radius_scale
        # The size of a tile follows from the number of points.
        is_resized = partition and partition.kind == "tiles" and explicit.find("points")
        if partition and not is_resized and "block_size" in list_options(datamodule_class):
            inherited["dataset.block_size"] = partition.size
    if is_other_backbone and UNET_NAME in (architecture.backbone, values["model"]["name"]):
        inherited |= _get_training_length(values, architecture.is_unet)
    for path, value in inherited.items():
        if not explicit.find(path):
            section, name = get_parent_section(values, path)
            section[name] = value
    return card


def _get_training_length(values: dict[str, Any], is_unet: bool) -> dict[str, Any]:
    """The defaults that differ between the U-Net and the other networks, for our own budgets."""
    budget = values["budget"]["name"]
    if not Path(CONFIG_DIR, "budget", f"{budget}.yaml").exists():
        return {}
    choices = ["task=semseg", f"budget={budget}", f"model={UNET_NAME if is_unet else 'octant_cnn'}"]
    config = compose(choices + ["dataset=folder"] * (values["dataset"]["name"] == "folder"))
    paths = "batch_size", "epoch_size", "trainer.max_epochs"
    return {path: OmegaConf.select(config, path) for path in paths}
