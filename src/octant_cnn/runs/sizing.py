"""A run's architecture: from its YAML file and the budget or `init_from`, then the overrides."""

from collections.abc import Callable
from typing import Any

from pydantic import PositiveInt, TypeAdapter
from torch import nn

from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.errors import InputError
from octant_cnn.metadata import DatasetInfo, PartitionKind
from octant_cnn.models.architecture import Architecture
from octant_cnn.models.scaling import Scaling
from octant_cnn.runs.explicit_keys import iterate_leaves
from octant_cnn.runs.inheritance import SCALED_SUFFIXES
from octant_cnn.runs.run_config import RunConfig
from octant_cnn.task_specs import TaskSpec
from octant_cnn.validation import translate_validation_errors

SIZES_PATH = "model.sizes"

Sizes = dict[str, Any]


def build_architecture(config: RunConfig, info: DatasetInfo | None = None) -> Architecture:
    """Without `info`, for the classes and channels of the `task` section."""
    task = config.task
    return Architecture(
        task=task.name,
        backbone=config.model.name,
        target=config.model.target,
        classes=len(info.class_names) if info else task.classes,
        channels=info.feature_count if info else task.channels,
        categories=len(info.category_names) if info else task.categories,
        sizes=_compute_sizes(config),
        dither=config.recipe.dither,
        initialization=config.recipe.initialization,
        batch_norm_epsilon=config.recipe.batch_norm_epsilon,
    )


def build_network(config: RunConfig) -> nn.Module:
    """The untrained network of `config`, sized without data."""
    architecture, subject = build_architecture(config), config.describe_model()
    if config.task_spec.is_detector and any("t_net" in a.encoder for a in config.ablation.values()):
        raise InputError(f"{subject}: a T-Net would hide the heading that a detector must find")
    with translate_validation_errors(subject):
        return architecture.build(config.trust)


def _compute_sizes(config: RunConfig) -> Sizes:
    """The effective sizes. A size from the command line is used as given, without scaling."""
    budget, configured = config.budget, config.model.sizes
    fraction = _compute_point_fraction(config.task_spec, config.points, configured)
    scaling = Scaling(
        budget.width_scale,
        budget.width_range,
        fraction * budget.sample_scale,
        _compute_configured_radius_factor(config, fraction),
        budget.dropout_scale,
    )
    sizes = scaling.apply(configured)
    if config.pretrained:
        sizes = _inherit_sizes(config, config.pretrained, sizes)
    sizes = _apply_explicit_sizes(config, sizes)
    if config.model.is_unet:
        if config.apply_ablations("encoder", {}):
            raise InputError(f"{config.describe_model()}: the ablations need model=octant_cnn")
        return sizes
    if config.task_spec.is_detector:
        return sizes | {part: _apply_ablations(config, sizes[part]) for part in ("mask", "box")}
    if config.datamodule_class.partition_kind == "tiles":
        sizes = {"own_features": True} | sizes  # the height features also go to the last layers
    return _apply_ablations(config, sizes)


def _compute_point_fraction(spec: TaskSpec, point_count: int, sizes: Sizes) -> float:
    """The number of points that the backbone sees, relative to the paper's."""
    with translate_validation_errors(f"model.{spec.name}.thinning"):
        thinning = TypeAdapter(PositiveInt).validate_python(sizes.get("thinning", 1))
    return point_count / thinning / spec.paper_point_count


def _compute_radius_factor(
    point_fraction: float, radius_scale: float, kind: PartitionKind | None, block_size: float | None
) -> float:
    # Radii grow as the density falls, so that a ball holds about as many points.
    factor = point_fraction ** (-1 / 3) * radius_scale
    # Blocks are in metres, but tiles are in units of the block size.
    return factor * (block_size or 1) if kind == "columns" else factor


def _compute_configured_radius_factor(config: RunConfig, point_fraction: float) -> float:
    kind, block_size = (
        config.datamodule_class.partition_kind,
        config.dataset_options.get("block_size"),
    )
    return _compute_radius_factor(point_fraction, config.dataset.radius_scale, kind, block_size)


def _inherit_sizes(config: RunConfig, card: ModelCard, budget_sizes: Sizes) -> Sizes:
    """The sizes of `card`, adapted to a `points`, a block size or a factor that the user set."""
    spec, stored, partition = config.task_spec, card.architecture.sizes, card.preprocessing.blocking
    stored_fraction = _compute_point_fraction(spec, card.preprocessing.points, stored)
    fraction = _compute_point_fraction(spec, config.points, _apply_explicit_sizes(config, stored))
    kind, block_size = (partition.kind, partition.size) if partition else (None, None)
    radius_ratio = _compute_configured_radius_factor(config, fraction) / _compute_radius_factor(
        stored_fraction, card.dataset.radius_scale, kind, block_size
    )
    sizes = Scaling(1, None, fraction / stored_fraction, radius_ratio, 1).apply(stored)
    suffixes = tuple(
        suffix for key, suffix in SCALED_SUFFIXES.items() if config.explicit_keys.find(key)
    )
    return _overlay(sizes, budget_sizes, lambda path: path.endswith(suffixes))


def _apply_explicit_sizes(config: RunConfig, sizes: Sizes) -> Sizes:
    explicit, configured = config.explicit_keys, config.model.sizes
    sizes = _overlay(sizes, configured, explicit.__contains__)
    present = dict(iterate_leaves(sizes, SIZES_PATH))
    for path, _ in iterate_leaves(configured, SIZES_PATH):
        if path not in present:
            for explicit_path, key in explicit.items():
                if explicit_path.startswith(SIZES_PATH) and f"{path}.".startswith(
                    f"{explicit_path}."
                ):
                    raise InputError(f"{key}: init_from={config.init_from} has no such part")
    return sizes


def _overlay(
    base: Any, source: Any, is_selected: Callable[[str], bool], path: str = SIZES_PATH
) -> Any:
    """A copy of `base` whose selected paths have the value of `source`, or its absence."""
    if is_selected(path):
        return source
    if isinstance(base, list) and isinstance(source, list):
        shared = [
            _overlay(old, new, is_selected, f"{path}.{index}")
            for index, (old, new) in enumerate(zip(base, source, strict=False))
        ]
        return shared + base[len(shared) :]
    if not (isinstance(base, dict) and isinstance(source, dict)):
        return base
    return {
        key: _overlay(base.get(key), source.get(key), is_selected, f"{path}.{key}")
        for key in base | source
        if key in (source if is_selected(f"{path}.{key}") else base)
    }


def _apply_ablations(config: RunConfig, sizes: Sizes) -> Sizes:
    return sizes | {"encoder": config.apply_ablations("encoder", sizes.get("encoder", {}))}
