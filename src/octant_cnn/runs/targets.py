"""Instantiating the `_target_` sections of a run's config. Stored files never reach this module."""

from collections.abc import Iterator, Mapping
from typing import Any

from hydra.errors import HydraException
from hydra.utils import UNSAFE_DISABLE_EXECUTION_CHECKS, instantiate

from octant_cnn.errors import InputError
from octant_cnn.runs.explicit_keys import iterate_leaves

TARGET_KEY = "_target_"


def iterate_targets(section: Any) -> Iterator[str]:
    """The value of every `_target_` in `section`, at any depth."""
    for path, value in iterate_leaves(section, ""):
        if path.rpartition(".")[2] == TARGET_KEY:
            yield str(value)


def instantiate_section(key: str, section: Mapping[str, Any], *, partial: bool = False) -> Any:
    """The object that `section` describes or, with `partial`, its factory. Errors name `key`."""
    if TARGET_KEY not in section:
        raise InputError(f"{key} needs {key}.{TARGET_KEY}, the dotted path of a class")
    try:
        return instantiate(
            {**section, "_partial_": partial, "_convert_": "all"},
            # The config is the user's own, so it may name any class.
            _execution_whitelist_=UNSAFE_DISABLE_EXECUTION_CHECKS,
        )
    except (HydraException, ImportError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        message = str(cause).partition("\n")[0]
        raise InputError(f"{key}: cannot create {section[TARGET_KEY]}: {message}") from error
