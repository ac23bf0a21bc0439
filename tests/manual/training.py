"""The `octant-train` commands in the docs: validated unchanged, and run at a small size."""

from itertools import zip_longest
from pathlib import Path

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from octant_cnn.runs.checks import check_config
from octant_cnn.runs.config import CONFIG_DIR, compose
from octant_cnn.runs.run_config import RunConfig
from tests.manual.inputs import INPUTS

_SWEEP_FLAGS = ("-m", "--multirun")
_SMOKE_OVERRIDES = "budget=smoke trainer.max_epochs=1 epoch_size=8"
# By output_dir, the runs that must learn something.
_LONGER_OVERRIDES = {
    "runs/site": "points=512 trainer.max_epochs=1 epoch_size=256 "
    "budget.width_range=[16,16] recipe.learning_rate=0.02"
}


def _parse_choices(argv):
    """The values that each key takes. Those of a table's own keys are cut to the first."""
    choices = {}
    argv = [argument for argument in argv if argument not in _SWEEP_FLAGS]
    for override in OverridesParser.create().parse_overrides(argv):
        key, _, value = override.input_line.partition("=")
        if override.is_interval_sweep():
            choices[key] = [override.value().start, override.value().end]
        else:
            is_sweep = override.is_sweep_override()
            choices[key] = list(override.sweep_string_iterator()) if is_sweep else [value]
    for table in choices.get("experiment", ()):
        config = yaml.safe_load(Path(CONFIG_DIR, "experiment", f"{table}.yaml").read_text())
        rows = _parse_choices(f"{k}={v}" for k, v in config["hydra"]["sweeper"]["params"].items())
        choices = {key: values[:1] for key, values in rows.items()} | choices
    return choices


def _format_overrides(settings):
    return [f"{key}={value}" for key, value in settings.items()]


def check_training(argv):
    """Each value of each key composes, and gives settings that a run accepts."""
    config_directory = None
    if argv[:1] == ["--config-dir"]:
        _, config_directory, *argv = argv
    choices = _parse_choices(argv)
    is_sweep = "experiment" in choices or set(argv) & set(_SWEEP_FLAGS)
    for values in zip_longest(*choices.values()):
        job = {key: value or choices[key][0] for key, value in zip(choices, values, strict=True)}
        assert is_sweep or all(len(key_values) == 1 for key_values in choices.values()), (
            "a sweep needs -m"
        )
        check_config(RunConfig.from_hydra(compose(_format_overrides(job), config_directory)))


def reduce_to_smoke_run(argv):
    """The command's first job at the smoke budget, on generated data."""
    job = {key: values[0] for key, values in _parse_choices(argv).items()}
    if job.get("dataset") != "folder" and job.get("dataset.root") not in INPUTS:
        job.pop("dataset.root", None)
        job["dataset"] = "demo"
    if "hydra.sweeper.n_trials" in job:
        job["hydra.sweeper.n_trials"] = 1
    job |= (
        argument.split("=")
        for argument in _LONGER_OVERRIDES.get(job.get("output_dir"), _SMOKE_OVERRIDES).split()
    )
    return [argument for argument in argv if argument in _SWEEP_FLAGS] + _format_overrides(job)
