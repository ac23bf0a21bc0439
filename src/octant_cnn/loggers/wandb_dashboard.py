"""A saved wandb workspace that compares the rows of one table or sweep."""

from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces
from wandb_workspaces import expr

from octant_cnn.loggers.wandb import STEP_AXIS, STEP_KEYS
from octant_cnn.loggers.wandb_summary import CHART_FIELDS, CHART_KEY, TABLE_KEY
from octant_cnn.reporting.metric_keys import list_test_keys, list_validation_keys

_MAX_RUN_COUNT = 100  # a panel shows 10 by default


def build_workspace(entity: str, project: str, group: str, task: str) -> workspaces.Workspace:
    """The runs of `group`, averaged over the seeds of each row."""
    validation_key, test_key = list_validation_keys(task)[0], list_test_keys(task)[0]
    comparison = [
        panels.WeavePanelSummaryTable(table_name=TABLE_KEY),
        panels.CustomChart(
            query={"id": None, "name": None, "summaryTable": {"tableKey": f"{CHART_KEY}_table"}},
            chart_name="wandb/bar/v0",
            chart_fields=CHART_FIELDS,
            chart_strings={"title": "Means, beside the paper's figures"},
        ),
        *(
            panels.BarPlot(title=key, metrics=[key], groupby_rangefunc="stderr")
            for key in (validation_key, test_key)
        ),
    ]
    epoch_keys = ["train/loss", "train/accuracy", "val/loss", validation_key]
    sections: dict[str, list[Any]] = {
        "Comparison": comparison,
        "By epoch": [panels.LinePlot(title=key, x="epoch", y=[key]) for key in epoch_keys],
        "By step": [panels.LinePlot(title=key, x=STEP_AXIS, y=[key]) for key in STEP_KEYS.values()],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=group,
        sections=[
            workspaces.Section(name=name, panels=members, is_open=True)
            for name, members in sections.items()
        ],
        settings=workspaces.WorkspaceSettings(x_axis="epoch", max_runs=_MAX_RUN_COUNT),
        runset_settings=workspaces.RunsetSettings(
            # The library would quote the name in an expression without escaping it.
            filters=f"Metric('Group') == {group!r}",
            groupby=[expr.Config("row")],
        ),
    )
