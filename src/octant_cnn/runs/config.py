"""Where the Hydra configs are, and composing them outside a command."""

import os
from collections.abc import Sequence
from pathlib import Path

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from octant_cnn.errors import InputError
from octant_cnn.runs.explicit_keys import record_explicit_keys
from octant_cnn.runs.overrides import prepare_overrides

_PACKAGE = Path(__file__).parents[1]
CONFIG_DIR = str(
    _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
)


def translate_config_error(error: Exception) -> InputError:
    """Hydra's message, with its cause and without its list of the places that it searched."""
    lines = [str(error).split("Config search path")[0].strip()]
    if "Could not find 'hydra/sweeper/optuna'" in lines[0]:
        return InputError("hydra/sweeper=optuna needs an extra: pip install 'octant-cnn[optuna]'")
    if lines[0].startswith("'hydra.sweeper' must be configured before"):
        return InputError("experiment= cannot be swept; run one command for each experiment")
    if isinstance(error.__cause__, OmegaConfBaseException):
        lines.append(str(error.__cause__).partition("\n")[0])
    return InputError("\n".join(filter(None, lines)))


def compose(
    overrides: Sequence[str], config_dir: str | os.PathLike[str] | None = None
) -> DictConfig:
    """The config of `octant-train` with `overrides`, and with `config_dir` as its --config-dir."""
    search_path = []
    if config_dir is not None:
        location = QuotedString(f"file://{Path(config_dir).absolute()}", Quote.single)
        search_path = [f"hydra.searchpath=[{location.with_quotes()}]"]
    # The caller may be a Hydra program itself, whose state must outlive this.
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(CONFIG_DIR):
            overrides = prepare_overrides(overrides)
            config = hydra.compose("train", [*overrides, *search_path])
            record_explicit_keys(config, overrides)
            return config
    except HydraException as error:
        raise translate_config_error(error) from error
    finally:
        GlobalHydra.instance().hydra = outer
