"""The keys that the user set on the command line, and the settings that each of them reaches."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf, open_dict

from octant_cnn.errors import InputError
from octant_cnn.task_specs import TASK_SPECS

# Only the YAML files read these, through interpolations.
INTERPOLATED_RECIPE_KEYS = ("t_net", "offset_gain", "center_frustums", "train_on_val", "voting")

_INDIRECT_KEY = re.compile(
    r"(model|budget|folder_defaults)\.(?!name$|_target_$).+"
    rf"|dataset\.({'|'.join(TASK_SPECS)})\..+|recipe\.({'|'.join(INTERPOLATED_RECIPE_KEYS)})"
)
_MARKER = "<explicit value>"


class ExplicitKeys(dict[str, str]):
    """Maps the dotted path of each setting that the command line decides to the key as typed."""

    def find(self, *paths: str) -> str | None:
        """The typed key that sets one of `paths`, or an element of one."""
        prefixes = tuple(f"{path}." for path in paths)
        return next((key for own, key in self.items() if f"{own}.".startswith(prefixes)), None)


def iterate_leaves(
    value: Any, path: str, containers: Any = (dict, list)
) -> Iterator[tuple[str, Any]]:
    """The dotted path and the value of each leaf. Only `containers` are descended into."""
    if not isinstance(value, containers):
        yield path, value
        return
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield from iterate_leaves(child, f"{path}.{key}".removeprefix("."), containers)


def get_parent_section(values: dict[str, Any], path: str) -> tuple[dict[str, Any], str]:
    """The nested dictionary that holds the dotted `path`, and the last key of `path`."""
    *parents, name = path.split(".")
    for parent in parents:
        values = values[parent]
    return values, name


def record_explicit_keys(config: DictConfig, overrides: Sequence[str]) -> None:
    """Store the keys of `overrides` in the `config` that they composed."""
    keys = []
    for override in OverridesParser.create().parse_overrides(list(overrides)):
        key = re.sub(r"\[(\w+)\]", r".\1", override.key_or_group)
        # Hydra merges a dictionary, but replaces a list.
        keys += [path for path, _ in iterate_leaves(override.value(), key, dict)]
    with open_dict(config):
        config.explicit_keys = keys


def trace_explicit_keys(
    config: DictConfig, resolve: Callable[[DictConfig], dict[str, Any]]
) -> ExplicitKeys:
    """Follow each recorded key through the interpolations. A key that reaches nothing is rejected.

    `resolve` turns a config into the plain settings of a run.
    """
    explicit = ExplicitKeys()
    for key in config.get("explicit_keys", ()):
        paths = [key]
        if _INDIRECT_KEY.fullmatch(key):
            marked = copy.deepcopy(config)
            OmegaConf.update(marked, key, _MARKER, merge=False, force_add=True)
            paths = [
                path for path, value in iterate_leaves(resolve(marked), "") if value == _MARKER
            ]
            if not paths or (key.startswith("recipe.") and paths == [key]):
                choices = " ".join(
                    f"{group}={config[group].name}"
                    for group in ("task", "model", "dataset", "budget")
                )
                raise InputError(f"{key} has no effect: unused or overridden with {choices}")
        explicit |= dict.fromkeys(paths, key)
    return explicit
