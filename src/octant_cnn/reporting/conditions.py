"""The conditions that a table's runs share, and whether they match the paper's benchmark."""

import re

from octant_cnn.reporting.code_versions import join_distinct
from octant_cnn.reporting.collect import Run

# How `RunRecord.data_description` starts for an official release. KITTI's has no remark.
_OFFICIAL_DATA = re.compile(
    r"(ModelNet40|ShapeNetPart|S3DIS|ScanObjectNN \w+), [^:]+ release: |KITTI: [^;]*$"
)


def describe_conditions(runs: list[Run]) -> dict[str, str]:
    """The heading of a table of `runs`, which share one `Setting`."""
    setting = runs[0].setting
    return {
        "dataset": setting.dataset,
        "data": join_distinct(run.record.data_description for run in runs),
        "fingerprint": setting.data_fingerprint[:12],
        "recipe": setting.recipe,
        "budget": setting.budget,
        "epochs": join_distinct(run.record.epochs for run in runs),
        "overrides": " ".join(setting.overrides),
    }


def format_seeds(runs: list[Run]) -> str:
    return ", ".join(map(str, sorted({run.record.seed for run in runs})))


def describe_caveat(runs: list[Run]) -> str:
    """Why `runs`, which share one `Setting`, are not the paper's benchmark. Empty if they are."""
    setting = runs[0].setting
    descriptions = {run.record.data_description for run in runs}
    reasons = []
    if any(text.startswith("Generated") for text in descriptions):
        reasons.append("the data is generated")
    elif not all(map(_OFFICIAL_DATA.match, descriptions)):
        reasons.append("the data is not the official release and split")
    elif any("dataset.limit=" in text for text in descriptions):
        reasons.append("dataset.limit selects a sample of the data")
    if setting.budget == "smoke":
        reasons.append("budget=smoke only checks that the command runs")
    if reasons:
        return f"No benchmark: {', and '.join(reasons)}."
    # The paper's detection protocol needs a file of 2D detections, so naming it changes nothing.
    overrides = [text for text in setting.overrides if not text.startswith("dataset.detections=")]
    if overrides or (setting.recipe, setting.budget) != ("paper", "full"):
        return "Not the paper's protocol: that is recipe=paper budget=full without overrides."
    return ""
