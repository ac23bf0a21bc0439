"""Rewriting command-line arguments into the overrides that Hydra's grammar requires."""

import os
import re
from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

_PATH_OVERRIDE = re.compile(
    r"(\+{0,2}(?:dataset\.root|dataset\.detections|init_from|output_dir))=(.+)", re.DOTALL
)
_UNLISTED_KEY_PREFIX = re.compile(
    r"^\+?(?=(trainer\.\w+|recipe\.((augment|schedule)\.\w+|focal_gamma))=)"
)
_MULTIRUN_OVERRIDE = "hydra.mode=MULTIRUN"


def prepare_overrides(arguments: Sequence[str]) -> list[str]:
    """Quote paths, force-add keys that no YAML lists, and make `experiment=` a multirun."""
    experiments = [text for text in arguments if text.startswith("experiment=")]
    # Hydra reads `hydra.mode` from the command line and the primary config only.
    if experiments and experiments[-1] != "experiment=none":
        arguments = [_MULTIRUN_OVERRIDE, *arguments]
    is_multirun = not {"-m", "--multirun", _MULTIRUN_OVERRIDE}.isdisjoint(arguments)
    return [
        _quote_path_override(_UNLISTED_KEY_PREFIX.sub("++", argument), is_multirun)
        for argument in arguments
    ]


def split_override(override: str) -> tuple[str, str]:
    """The key without its prefix, and the value as it was typed."""
    key, _, value = override.lstrip("+~").partition("=")
    return key, value


def _parse_value(text: str) -> Override | None:
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        return None


def _quote_path_override(argument: str, is_multirun: bool) -> str:
    if not (match := _PATH_OVERRIDE.fullmatch(argument)):
        return argument
    key, value = match.groups()
    if value.startswith(("'", '"', "choice(")) and _parse_value(value):
        return argument
    # A sweep has one output_dir. Other values are lists, unless the whole value is a path.
    is_sweep = (
        is_multirun
        and not key.endswith("output_dir")
        and not os.path.exists(os.path.expanduser(value))
    )
    paths = re.split(r",(?![^{]*})", value) if is_sweep else [value]  # not inside ${...}
    return f"{key}={','.join(map(_quote_path, paths))}"


def _quote_path(path: str) -> str:
    # Shells leave a ~ after an equals sign, and Hydra would create a directory of that name.
    path = os.path.expanduser(path)
    parsed = _parse_value(path)
    if path == "null" or (parsed and parsed.value() == path):
        return path
    return QuotedString(path, Quote.single).with_quotes()
