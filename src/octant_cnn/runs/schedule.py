"""Switching a recipe to another kind of schedule."""

from pathlib import Path
from typing import Any

import yaml

from octant_cnn.errors import InputError
from octant_cnn.optim.schedulers import SCHEDULES, StepSchedule
from octant_cnn.runs.config import CONFIG_DIR
from octant_cnn.runs.explicit_keys import ExplicitKeys


def resolve_schedule(
    section: dict[str, Any], task: str, explicit_keys: ExplicitKeys
) -> dict[str, Any]:
    """`section` with the keys of its `kind` alone. Steps default to the paper's for `task`."""
    kind = section.get("kind")
    if (schedule_class := SCHEDULES.get(str(kind))) is None:
        raise InputError(f"recipe.schedule.kind={kind}: expected one of {', '.join(SCHEDULES)}")
    known_names = {name for other in SCHEDULES.values() for name in other.model_fields}
    unused_names = known_names - set(schedule_class.model_fields)
    if key := explicit_keys.find(*(f"recipe.schedule.{name}" for name in unused_names)):
        raise InputError(f"{key} has no effect with recipe.schedule.kind={kind}")
    defaults = {}
    if schedule_class is StepSchedule:
        paper_recipe = Path(CONFIG_DIR, "recipe", "paper", f"{task}.yaml")
        defaults = yaml.safe_load(paper_recipe.read_bytes())["schedule"]
    return defaults | {name: value for name, value in section.items() if name not in unused_names}
