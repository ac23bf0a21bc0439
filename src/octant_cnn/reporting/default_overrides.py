"""Dropping the overrides that only name a default value, which would split a table in two.

A record does not hold the defaults, so they are inferred from the runs that lack the override.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from octant_cnn.reporting.record import RunRecord
from octant_cnn.reporting.settings import look_up_setting, normalize_value, read_config

Records = Mapping[Path, RunRecord]  # by run directory
Overrides = tuple[str, ...]

# An ablation changes these in `config.yaml`, so an ablated run does not show their defaults.
_ABLATED_PREFIXES = ("test.", "budget.votes")


def select_shortest_overrides(records: Records) -> dict[Path, list[str]]:
    """For each run, the shortest list of overrides, among those of all runs, of equal effect."""
    groups = defaultdict[tuple[str, ...], dict[Overrides, dict[Path, RunRecord]]](dict)
    for directory, r in records.items():
        group = groups[r.task, r.dataset, r.recipe, r.budget, r.data_fingerprint]
        group.setdefault(tuple(r.overrides), {})[directory] = r
    shortest, get_config = {}, cache(read_config)
    for group in groups.values():
        candidates = sorted(group, key=lambda overrides: (len(overrides), overrides))
        for overrides, members in group.items():
            for directory, record in members.items():
                # The defaults of one model hold for all its ablations.
                series_ids = {r.series_id for r in members.values() if r.model == record.model}
                shortest[directory] = next(
                    list(candidate)
                    for candidate in candidates
                    if any(other.series_id in series_ids for other in group[candidate].values())
                    or _adds_only_defaults(overrides, candidate, group[candidate], get_config)
                )
    return shortest


def _adds_only_defaults(
    overrides: Overrides, base: Overrides, base_records: Records, get_config: Callable[[Path], Any]
) -> bool:
    """Whether `overrides` are `base`, plus values that all runs of `base` have in their config."""
    if not set(base) < set(overrides):
        return False
    for key, _, value in (text.partition("=") for text in overrides if text not in base):
        base_values = {
            normalize_value(look_up_setting(get_config(directory), key))
            for directory, record in base_records.items()
            if not (record.ablation and key.startswith(_ABLATED_PREFIXES))
        }
        if base_values != {normalize_value(value)}:
            return False
    return True
