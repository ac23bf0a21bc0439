"""Importing a class that a config or a model names. A stored file never chooses the import."""

import importlib
from collections.abc import Collection, Sequence
from importlib.metadata import entry_points
from typing import Any

from octant_cnn.errors import InputError


def import_trusted_class(
    target: str,
    base_class: type,
    *,
    kind: str,
    builtin_targets: Collection[str],
    trust: Sequence[str],
) -> Any:
    """The subclass of `base_class` at the dotted path `target`, which is a `kind` such as backbone.

    It must be one of `builtin_targets`, lie in or below a module of `trust`, or be offered by an
    installed package under the entry-point group `octant_cnn.<kind>s`.
    """
    module_name, _, class_name = target.rpartition(".")
    trusted_prefixes = tuple(f"{name}." for name in ([trust] if isinstance(trust, str) else trust))
    if not (
        target in builtin_targets
        or target.startswith(trusted_prefixes)
        or any(target == f"{p.module}.{p.attr}" for p in entry_points(group=f"octant_cnn.{kind}s"))
    ):
        package = target.partition(".")[0]
        raise InputError(
            f"its {kind} {target} is outside octant_cnn. If you trust that code, add "
            f"trust={package} to the command, or trust=[{package!r}] in Python"
        )
    try:
        imported = getattr(importlib.import_module(module_name), class_name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the {kind} {target}: {error}") from error
    if not (isinstance(imported, type) and issubclass(imported, base_class)):
        raise InputError(
            f"{target} is not a subclass of {base_class.__module__}.{base_class.__name__}"
        )
    return imported
