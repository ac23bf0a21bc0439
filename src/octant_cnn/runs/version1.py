"""Finding a run directory of format version 1, whose id follows from that release's defaults."""

import copy
from contextlib import suppress
from pathlib import Path

from omegaconf import DictConfig, OmegaConf, open_dict

from octant_cnn.errors import InputError
from octant_cnn.reporting.record import RunRecord
from octant_cnn.runs.code_fingerprint import UNKNOWN_FINGERPRINT

_DEFAULTS = {
    "recipe.dither": 0.0,
    "recipe.initialization": "xavier",
    "recipe.batch_norm_epsilon": 1e-5,
    "recipe.train_on_val": True,
    "recipe.voting": True,
}
_LATER_KEYS = (
    "model.cpu_widest",
    "model.cls.encoder.xyz_features",
    "model.det.box.encoder.xyz_features",
    "ablation.input_center.encoder.xyz_features",
    "ablation.input_offset.encoder.xyz_features",
)


def has_version1_run(directory: Path, name_prefix: str) -> bool:
    """Whether version 1 started a run in `directory`, or in a child named `name_prefix`*."""
    for candidate in (directory, *directory.glob(f"{name_prefix}*")):
        with suppress(InputError, OSError):
            if RunRecord.read(candidate).code_fingerprints[:1] in ([], [UNKNOWN_FINGERPRINT]):
                return True
    return False


def apply_version1_defaults(config: DictConfig) -> DictConfig:
    """A copy of `config` as the same command composed it in version 1."""
    config = copy.deepcopy(config)
    with open_dict(config):
        for key, value in _DEFAULTS.items():
            if key not in config.explicit_keys:
                OmegaConf.update(config, key, value)
        for key in _LATER_KEYS:
            parent_key, _, name = key.rpartition(".")
            if key not in config.explicit_keys and (parent := OmegaConf.select(config, parent_key)):
                parent.pop(name, None)
    return config
