"""Keeping the failure of a user's logger from stopping a run."""

import logging
from collections.abc import Callable
from typing import Any

from pytorch_lightning.loggers import Logger

log = logging.getLogger(__name__)

_METHODS = (
    "log_metrics",
    "log_hyperparams",
    "log_graph",
    "save",
    "finalize",
    "after_save_checkpoint",
)


def guard_logger(logger: Logger) -> bool:
    """Make `logger` warn at its first failure, and do nothing afterwards. False if it cannot start.

    Its methods are replaced in place, so that callbacks still find a logger of their class.
    """
    has_failed = False

    def guard(method: Callable[..., Any]) -> Callable[..., None]:
        def call(*arguments: Any, **options: Any) -> None:
            nonlocal has_failed
            try:
                if not has_failed:
                    method(*arguments, **options)
            except Exception as error:
                has_failed = True
                name = type(logger).__name__
                log.warning("%s failed: %s\nThe run continues without it.", name, error)

        return call

    for name in _METHODS:
        setattr(logger, name, guard(getattr(logger, name)))
    guard(hasattr)(logger, "experiment")  # most loggers connect at this first access
    return not has_failed
