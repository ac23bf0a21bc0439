"""Importing the backbone that an architecture names."""

import pkgutil
from collections.abc import Sequence

from octant_cnn.errors import InputError
from octant_cnn.models import backbones
from octant_cnn.models.backbone import Backbone
from octant_cnn.trusted_imports import import_trusted_class


def get_builtin_target(name: str) -> str:
    """The dotted path of the package's own backbone `name`, whether or not there is one."""
    return f"{backbones.__name__}.{name}.Encoder"


def _list_builtin_targets() -> list[str]:
    return [get_builtin_target(module.name) for module in pkgutil.iter_modules(backbones.__path__)]


def import_backbone(target: str, trust: Sequence[str] = ()) -> type[Backbone]:
    """The class at the dotted path `target`. `import_trusted_class` explains `trust`."""
    builtin_targets = _list_builtin_targets()
    if target.startswith(f"{backbones.__name__}.") and target not in builtin_targets:
        names = ", ".join(known.split(".")[-2] for known in builtin_targets)
        raise InputError(f"expected a backbone among {names} or a model._target_, got {target}")
    return import_trusted_class(
        target, Backbone, kind="backbone", builtin_targets=builtin_targets, trust=trust
    )
