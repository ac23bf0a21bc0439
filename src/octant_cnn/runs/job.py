"""How a command started a run. None of it affects the result."""

from octant_cnn.errors import InputError
from octant_cnn.validation import Config


class SearchError(InputError):
    """An error that every trial of a search would repeat, and that therefore ends it."""


class JobContext(Config):
    flags: list[str] = []  # noqa: RUF012
    """The arguments that are not overrides, such as `--config-dir`."""
    sweep_name: str | None = None
    swept_values: dict[str, str] = {}  # noqa: RUF012
    """The value of each key that the sweep varies, as it was typed."""
    is_search: bool = False
    """Whether the sweeper optimises the run's validation metric."""
