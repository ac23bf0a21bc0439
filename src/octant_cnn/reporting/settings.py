"""The settings that distinguish runs, as the keys and values of a command line."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from octant_cnn.reporting.record import CONFIG_FILE, RunRecord

Settings = dict[str, str]

DEFAULT = "default"
GROUP_KEYS = ("task", "dataset", "model", "ablation", "recipe", "budget")


def describe_settings(record: RunRecord) -> Settings:
    """The config groups and the overrides of a run, without its seed."""
    ablation = ",".join(record.ablation) or "none"
    settings = {key: getattr(record, key) for key in GROUP_KEYS}
    settings["ablation"] = f"[{ablation}]" if len(record.ablation) > 1 else ablation
    if record.test_area is not None:
        settings["dataset.test_area"] = str(record.test_area)
    return settings | dict(override.partition("=")[::2] for override in record.overrides)


def select_row_settings(settings: Mapping[str, str]) -> Settings:
    """All but the seed, over which a table's row is averaged."""
    return {key: value for key, value in settings.items() if key != "seed"}


def format_settings(settings: Mapping[str, str]) -> str:
    return " ".join(f"{key}={shorten_number(value)}" for key, value in settings.items())


def parse_number(value: str) -> float | None:
    with suppress(ValueError):
        if abs(number := float(value)) < float("inf"):
            return number
    return None


def normalize_value(value: str) -> float | str:
    """Equal for all spellings of a value, such as 1e-3 and 0.001, or true and True."""
    return value.lower() if (number := parse_number(value)) is None else number


def shorten_number(value: str) -> str:
    """A search's draw, which has 17 digits, to four. Any other value is unchanged."""
    number = parse_number(value)
    return f"{number:.4g}" if number is not None and "." in value and len(value) > 12 else value


def read_config(run_directory: Path) -> Any:
    """The run's effective config. A directory need not have one to be reported."""
    with suppress(OSError, ValueError, yaml.YAMLError):
        return yaml.safe_load((run_directory / CONFIG_FILE).read_bytes())
    return None


def look_up_setting(config: Any, key: str) -> str:
    """The value of the dotted `key` in an effective config, or `DEFAULT` if it has none."""
    for name in key.split("."):
        config = config.get(name) if isinstance(config, dict) else None
    return DEFAULT if config is None or isinstance(config, dict) else str(config).replace(", ", ",")
