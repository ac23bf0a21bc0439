"""The base class of validated configs, and short messages for validation errors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic import BaseModel, ConfigDict, ValidationError

from octant_cnn.errors import InputError


class Config(BaseModel):
    """An immutable config that rejects unknown keys, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def format_validation_errors(
    error: ValidationError, format_value: Callable[[object], str] = repr
) -> Iterator[str]:
    """Yield one line for each invalid field, with its key, its value and the cause."""
    for detail in error.errors():
        key, cause = ".".join(map(str, detail["loc"])), detail["msg"].removeprefix("Value error, ")
        if detail["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            yield f"there is no setting '{key}' here"
        elif detail["type"] == "missing":
            yield f"{key}= is required"
        elif not key:
            yield cause
        elif isinstance(detail["input"], dict):
            yield f"{key}: {cause}"
        else:
            yield f"{key}={format_value(detail['input']):.60}: {cause}"


@contextmanager
def translate_validation_errors(subject: str = "") -> Iterator[None]:
    """Convert a `ValidationError` or `ValueError` into an `InputError` about `subject`."""
    prefix = f"{subject}: " if subject else ""
    try:
        yield
    except ValidationError as error:
        raise InputError(prefix + next(format_validation_errors(error))) from error
    except ValueError as error:
        raise InputError(f"{prefix}{error}") from error
