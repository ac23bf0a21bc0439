"""`key=value` arguments for the commands that need no config files."""

import difflib
import inspect
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from octant_cnn.console import out
from octant_cnn.errors import InputError
from octant_cnn.validation import format_validation_errors


def parse_arguments[Arguments: BaseModel](
    model: type[Arguments], command: str, arguments: Sequence[str] | None = None
) -> Arguments:
    """Fill `model` from `arguments`, by default the command line, or print help and exit.

    A value is all the text after the first `=`, converted by its field's type alone, so a path may
    hold commas, spaces or `=`. A field's `alias` gives it a key such as `dataset.root`. Help shows
    the model's docstring, and each field's `title` (as in `key=TITLE`) and `description`.
    """
    arguments = sys.argv[1:] if arguments is None else arguments
    if "--help" in arguments or "-h" in arguments:
        out.print(_format_help(model, command))
        sys.exit(0)
    try:
        return model.model_validate(_parse_values(_get_fields_by_key(model), arguments))
    except ValidationError as error:
        message = "; ".join(format_validation_errors(error, format_value=str))
    except InputError as error:
        message = str(error)
    raise InputError(f"{message}\n{_format_usage(model, command)}")


def _get_fields_by_key(model: type[BaseModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in model.model_fields.items()}


def _parse_values(fields: dict[str, FieldInfo], arguments: Sequence[str]) -> dict[str, str | Path]:
    values: dict[str, str | Path] = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals:
            raise InputError(f"expected key=value, got '{argument}'")
        if key not in fields:
            close_matches = difflib.get_close_matches(key, fields, n=1)
            hint = f"; did you mean '{close_matches[0]}'?" if close_matches else ""
            raise InputError(f"unknown key '{key}'{hint}")
        if key in values:
            raise InputError(f"{key}= is given twice")
        if not value:
            raise InputError(f"{key}= has no value")
        annotation = fields[key].annotation
        # Most shells leave a ~ alone when it follows an equals sign.
        values[key] = (
            Path(os.path.expanduser(value))
            if Path in (annotation, *get_args(annotation))
            else value
        )
    return values


def _format_argument(key: str, field: FieldInfo) -> str:
    return f"{key}={field.title or key.rpartition('.')[2].upper()}"


def _format_usage(model: type[BaseModel], command: str) -> str:
    formatted_arguments = [
        _format_argument(key, field) if field.is_required() else f"[{_format_argument(key, field)}]"
        for key, field in _get_fields_by_key(model).items()
    ]
    return " ".join(["usage:", command, *formatted_arguments])


def _format_help(model: type[BaseModel], command: str) -> str:
    fields = _get_fields_by_key(model)
    width = max(len(_format_argument(key, field)) for key, field in fields.items())
    lines = [_format_usage(model, command), "", inspect.cleandoc(model.__doc__ or ""), ""]
    for key, field in fields.items():
        has_default = not field.is_required() and field.default is not None
        default = f" (default: {field.default})" if has_default else ""
        lines.append(
            f"  {_format_argument(key, field):{width}}  {field.description or ''}{default}"
        )
    return "\n".join(lines)
