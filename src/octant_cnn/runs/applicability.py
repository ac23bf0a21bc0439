"""Which settings take effect in a run. The others are rejected if set, and are not recorded."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.errors import InputError
from octant_cnn.io.clouds.names import COLORS
from octant_cnn.reporting.published import TABLE_NAMES
from octant_cnn.runs.explicit_keys import (
    INTERPOLATED_RECIPE_KEYS,
    ExplicitKeys,
    get_parent_section,
    iterate_leaves,
)
from octant_cnn.runs.inheritance import SCALED_SUFFIXES
from octant_cnn.runs.run_config import RunConfig
from octant_cnn.runs.targets import TARGET_KEY
from octant_cnn.task_specs import COLOR_SETTINGS

Rule = tuple[Iterable[str], bool, str]  # dotted paths, whether they apply, and the reason if not


def _qualify(section: str, *names: str) -> list[str]:
    return [f"{section}.{name}" for name in names]


def _list_choice_rules(config: RunConfig) -> Iterator[Rule]:
    """The rules that follow from the task and the logger. The DataModule checks its own options."""
    spec, for_task = config.task_spec, f"with task={config.task.name}"
    yield spec.unused_settings, False, for_task
    yield ["test.robustness"], spec.is_classifier, for_task
    if config.test.robustness:
        yield ["test.robustness"], config.test.enabled, "with test.enabled=false"
    for name in ("label_smoothing", "focal_gamma"):
        is_unused = spec.is_detector and getattr(config.recipe, name)
        yield [f"recipe.{name}"], not is_unused, for_task
    yield (
        ["recipe.focal_gamma"],
        not (config.loss and config.recipe.focal_gamma),
        "with loss._target_",
    )
    is_paper_table = config.experiment is not None and config.experiment.name in TABLE_NAMES
    yield _qualify("experiment", "title", "baseline"), not is_paper_table, "on the paper's tables"
    wandb_paths = _qualify("logger", "project", "entity", "group", "name", "tags", "upload_model")
    yield wandb_paths, config.logger.kind == "wandb", f"with logger={config.logger.kind}"


def _list_card_rules(config: RunConfig, card: ModelCard) -> Iterator[Rule]:
    """The rules that follow from the effective network and from the data."""
    architecture, preprocessing = card.architecture, card.preprocessing
    sizes = dict(iterate_leaves(architecture.sizes, "model.sizes", dict))
    names = {name for path, _ in iterate_leaves(architecture.sizes, "") for name in path.split(".")}
    for_model = f"with model={architecture.backbone}"
    yield ["budget.sample_scale"], "points" in names, for_model
    yield ["dataset.radius_scale"], "radius" in names, for_model
    for path in sizes:
        if (encoder := path.removesuffix(".t_net_widths")) != path:
            has_t_net = sizes.get(f"{encoder}.t_net") or (
                sizes.get(f"{encoder}.feature_t_net_after") is not None
            )
            yield [path], has_t_net, "in a network without a T-Net"
    for name in ("classes", "channels", "categories"):
        count = getattr(architecture, name)
        yield [f"task.{name}"], getattr(config.task, name) == count, f"since the data has {count}"
    yield COLOR_SETTINGS, set(COLORS) <= set(card.channels), "without red, green and blue channels"
    low, high = config.recipe.augment.scale
    yield ["recipe.augment.scale_axes_apart"], low != high, "without a recipe.augment.scale range"
    vote_count = f"since this task, recipe and test give {preprocessing.votes} vote(s)"
    yield ["budget.votes"], config.budget.votes == preprocessing.votes, vote_count
    yield ["test.voting"], preprocessing.votes > 1 or not config.effective_test.voting, vote_count
    if (partition := preprocessing.blocking) and (
        block_size := config.dataset.options.get("block_size")
    ):
        reason = f"since the data is already partitioned into blocks of {partition.size} m"
        yield ["dataset.block_size"], block_size == partition.size, reason
    for name, key in (("lr", "learning_rate"), ("weight_decay", "weight_decay")):
        value = getattr(config.recipe, key)
        is_used = not config.optimizer or value in (
            config.optimizer.get(name),
            config.scheduler.get("max_lr"),
        )
        yield [f"recipe.{key}"], is_used, f"since optimizer.{name} does not read it"
    yield ["recipe.optimizer"], not config.optimizer, "with optimizer._target_"
    yield (
        ["recipe.schedule.warm_up", "recipe.schedule.factor", "recipe.schedule.rate_every"],
        not config.scheduler,
        "with scheduler._target_",
    )
    yield ["recipe.label_smoothing"], not config.loss, "with loss._target_"


def _reject_inapplicable(config: RunConfig, rules: Iterable[Rule], changed: Iterable[str]) -> None:
    keys = ExplicitKeys(config.explicit_keys)
    keys |= {path: path for path in changed if path not in keys}
    for paths, is_applicable, reason in rules:
        for path in () if is_applicable else paths:
            if key := keys.find(path):
                raise InputError(f"{key} has no effect {reason}")


def check_choices(config: RunConfig) -> None:
    """Reject what the command line or a YAML file sets, but the task or logger would ignore."""
    leaves = iterate_leaves(config.model_dump(exclude_defaults=True), "", dict)
    _reject_inapplicable(config, _list_choice_rules(config), [path for path, _ in leaves])


def check_card(config: RunConfig, card: ModelCard) -> None:
    """Reject what the command line sets, but this network or this data would ignore."""
    _reject_inapplicable(config, _list_card_rules(config, card), ())


def check_measurement(config: RunConfig) -> None:
    """Reject changes to a network that is measured at the paper's size."""
    paths = ["model.sizes", "points", "batch_size", "init_from", "dataset.radius_scale"]
    paths += (*SCALED_SUFFIXES, *_qualify("task", "classes", "channels", "categories"))
    if key := "ablation" if config.ablation else config.explicit_keys.find(*paths):
        raise InputError(f"{key} has no effect on a measurement, which uses the paper's networks")


def build_effective_config(config: RunConfig, card: ModelCard, root: Path | None) -> dict[str, Any]:
    """The settings as the run applies them: after the budget, the ablations and the data.

    `root` is the DataModule's, if it has one.
    """
    values = config.model_dump(mode="json")
    architecture = card.architecture.model_dump(mode="json")
    values["model"]["sizes"] = architecture["sizes"]
    values["task"] |= {name: architecture[name] for name in ("classes", "channels", "categories")}
    values["test"] = config.effective_test.model_dump(mode="json")
    values["budget"]["votes"] = card.preprocessing.votes
    values["preprocessing"] = card.preprocessing.model_dump(mode="json")
    dataset, options = config.dataset, config.dataset_options
    partition = card.preprocessing.blocking
    resolved = {
        "root": root and str(root),
        "channels": card.channels if config.datamodule_class.reads_user_files else None,
        "block_size": partition and partition.size,
    }
    options |= {
        key: value for key, value in resolved.items() if key in options and value is not None
    }
    values["dataset"] = {
        "name": dataset.name,
        TARGET_KEY: dataset.target,
        **options,
        "radius_scale": dataset.radius_scale,
    }
    omitted = _qualify("recipe", *INTERPOLATED_RECIPE_KEYS)
    for paths, is_applicable, _ in _list_choice_rules(config):
        omitted += () if is_applicable else paths
    if not set(COLORS) <= set(card.channels):
        omitted += COLOR_SETTINGS
    if config.pretrained:
        omitted += [path for path in SCALED_SUFFIXES if not config.explicit_keys.find(path)]
    for path in omitted:
        with suppress(KeyError):  # also if its parent is omitted
            section, name = get_parent_section(values, path)
            del section[name]
    return values
