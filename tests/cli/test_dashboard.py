"""`octant-dashboard`, with a mock in place of the library's connection to a server."""

import json
from unittest.mock import Mock

import pytest
import wandb
from wandb.sdk.lib.service.service_connection import WandbApiFailedError
from wandb_workspaces.workspaces import _api, _contract


@pytest.fixture
def saved_views(monkeypatch):
    views = []

    def execute_graphql(api, query, variables):
        views.append(variables)
        view = {"id": "1", "name": variables["name"], "updatedAt": None}
        return {"upsertView": {"view": view, "inserted": True}}

    monkeypatch.setattr(wandb, "setup", lambda: Mock(settings=wandb.Settings(mode="online")))
    monkeypatch.setattr(wandb, "Api", lambda: Mock(default_entity="team"))
    monkeypatch.setattr(_api, "execute_graphql", execute_graphql)
    monkeypatch.setattr(_api, "server_supports", lambda *_: False)
    monkeypatch.setattr(_api, "app_url", lambda: "http://localhost")
    monkeypatch.setenv("WANDB_LOGIN_TIMEOUT", "1")
    return views


def test_dashboard_filters_by_group_and_averages_each_row(command, saved_views):
    group = 'it\'s "mine" or 1'
    result = command("octant-dashboard", f"group={group}", "task=semseg")
    assert result.stdout.startswith("http://localhost/team/octant-cnn?nw="), result.stderr
    (view,) = saved_views
    spec = json.loads(view["spec"])
    assert not _contract.read_errors(spec)
    (run_set,) = spec["section"]["runSets"]
    assert json.dumps(group) in json.dumps(run_set["filters"])
    assert run_set["grouping"] == [{"section": "config", "name": "row.value"}]
    for key in (
        "val/miou",
        "test/miou",
        "val/loss",
        "step/gradient_norm",
        "comparison_chart_table",
    ):
        assert f'"{key}"' in view["spec"]


@pytest.mark.parametrize("error_class", [wandb.errors.UsageError, WandbApiFailedError])
def test_wandb_error_is_reported_without_a_traceback(
    command, saved_views, monkeypatch, error_class
):
    monkeypatch.setattr(_api, "execute_graphql", Mock(side_effect=error_class("no access")))
    result = command("octant-dashboard", "group=table7")
    assert (result.returncode, result.stderr) == (1, "error: wandb: no access\n")
