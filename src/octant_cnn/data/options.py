"""A DataModule's own options: the keyword arguments that a `dataset` section may set."""

import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from pydantic import AfterValidator, ConfigDict, create_model, validate_call
from pydantic_core import PydanticSerializationError, to_jsonable_python

_VALIDATION = ConfigDict(
    coerce_numbers_to_str=True, allow_inf_nan=False, arbitrary_types_allowed=True
)
# The arguments that come from the other sections of a run's config.
_RUN_ARGUMENTS = {
    *("self", "points", "batch_size", "epoch_size", "augment", "seed", "workers"),
    *("pretrained_card", "evaluated_card", "voxels"),
}


def _make_absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


AbsolutePath = Annotated[Path | str, AfterValidator(_make_absolute)]


def validate_arguments[Function: Callable[..., Any]](function: Function) -> Function:
    """A decorator that converts and checks the arguments of `function` by their annotations."""
    return validate_call(config=_VALIDATION)(function)


def resolve_root(root: str | Path | None, name: str) -> Path:
    """`root`, or by default `$OCTANT_DATA/name`, as an absolute path."""
    return _make_absolute(root or Path(os.environ.get("OCTANT_DATA") or "data", name))


def list_options(datamodule_class: type) -> dict[str, tuple[Any, Any]]:
    """The type and the default of each option, following `**kwargs` into the base classes.

    A required option has the default `...`.
    """
    options: dict[str, tuple[Any, Any]] = {}
    for owner in datamodule_class.__mro__:
        if not (constructor := vars(owner).get("__init__")):
            continue
        types = {}
        with suppress(NameError):  # a type that is imported only for type checkers
            types = get_type_hints(constructor, include_extras=True)
        parameters = inspect.signature(constructor).parameters.values()
        for parameter in parameters:
            is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if not is_variadic and parameter.name not in _RUN_ARGUMENTS:
                default = ... if parameter.default is parameter.empty else parameter.default
                options.setdefault(parameter.name, (types.get(parameter.name, Any), default))
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
            break
    return options


def get_default_options(datamodule_class: type) -> dict[str, Any]:
    """The defaults that are JSON values."""
    defaults = {}
    for name, (_, default) in list_options(datamodule_class).items():
        with suppress(PydanticSerializationError):
            defaults[name] = to_jsonable_python(default)
    return defaults


def validate_options(datamodule_class: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, converted to the annotated types. Raises pydantic's `ValidationError`."""
    fields: dict[str, Any] = list_options(datamodule_class)
    model = create_model("options", __config__=_VALIDATION | {"extra": "forbid"}, **fields)
    validated = model.model_validate(values)
    return {name: getattr(validated, name) for name in values}
