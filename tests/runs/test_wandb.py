"""`logger=wandb`, offline. Its server is a socket of ours that nobody may call."""

import json
import os
import select
import signal
import socket
import threading
from pathlib import Path
from unittest.mock import Mock, create_autospec

import pytest
import yaml

from octant_cnn.loggers.history import MetricsHistory
from octant_cnn.loggers.wandb import WandbHistoryLogger
from octant_cnn.loggers.wandb_session import WandbDestination, open_wandb_session
from octant_cnn.reporting.history import read_history
from octant_cnn.runs.config import CONFIG_DIR
from tests.runs import faults
from tests.runs.processes import SMOKE, train
from tests.runs.wandb_files import read_offline_runs

WANDB = "logger=wandb"


@pytest.fixture(autouse=True)
def private_wandb(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "NETRC"):
        monkeypatch.setenv(name, str(tmp_path / ".home" / name))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        yield
        assert not select.select([server], [], [], 0)[0], "wandb opened a connection"


def read_media(run, key):
    (entry,) = (row[key] for row in run.history if key in row)
    return json.loads((run.directory / "files" / entry["path"]).read_text())


def assert_logs_each_epoch_once(run, directory):
    logged = [{k: v for k, v in row.items() if not k.startswith("_")} for row in run.epochs]
    assert logged == read_history(directory)


def read_training_runs(directory):
    return [run for run in read_offline_runs(directory) if run.info.job_type != "summary"]


def test_a_table_gives_a_run_for_each_job_and_a_summary_in_its_group(tmp_path):
    table7 = "experiment=table7", "ablation=none,knn", "seed=3", WANDB
    train(tmp_path, *table7)
    *runs, summary = read_offline_runs(tmp_path)
    assert len({run.info.run_id for run in runs}) == len(runs) == 2
    names = {run.config["ablation"]: run.info.display_name for run in runs}
    assert names == {"none": "ablation=none", "knn": "ablation=knn"}
    accuracies = {}
    for run in runs:
        directory = tmp_path / run.config["directory"]
        metrics = json.loads((directory / "metrics.json").read_text())
        accuracies[run.config["ablation"]] = pytest.approx(100 * metrics["test/oa"])
        assert (run.info.run_group, run.info.project, run.exit_code) == ("table7", "octant-cnn", 0)
        assert (run.config["model"], run.config["seed"]) == ("octant_cnn", 3)
        assert run.config["settings"]["recipe"]["learning_rate"] == 0.001
        assert metrics.items() <= run.summary.items()
        assert_logs_each_epoch_once(run, directory)
        table = {"/".join(row[:3]): row[3] for row in read_media(run, "per_class")["data"]}
        assert table == {key: value for key, value in metrics.items() if key.count("/") == 2} != {}
        assert "model" not in {artifact.type for artifact in run.artifacts}
        confusion = json.loads((directory / "confusion.json").read_text())
        index = confusion["class_names"].index
        cells = read_media(run, "confusion_matrix_table")["data"]
        assert sum(count for _, _, count in cells) == 48
        assert all(confusion["matrix"][index(a)][index(b)] == count for a, b, count in cells)

    assert (summary.info.run_group, summary.info.job_type) == ("table7", "summary")
    comparison = read_media(summary, "comparison")
    first = dict(zip(comparison["columns"], comparison["data"][0], strict=True))
    assert (first["row"], first["mean"], first["paper"]) == (
        "A (k nearest)",
        accuracies["knn"],
        90.2,
    )
    bars = dict(read_media(summary, "comparison_chart_table")["data"])
    assert (bars["B (8 octants)"], bars["B (8 octants) (paper)"]) == (accuracies["none"], 91.9)
    (report,) = (artifact for artifact in summary.artifacts if artifact.type == "report")
    assert {"report.html", "sweep.csv"} <= {entry.path for entry in report.manifest.contents}

    # Nothing is sent twice, but a finished row does join the group of another table.
    train(tmp_path, *table7)
    assert len(read_offline_runs(tmp_path)) == 3
    train(tmp_path, "experiment=table8", "ablation=none", "seed=3", WANDB)
    (shared,) = (run for run in read_training_runs(tmp_path) if run.info.run_group == "table8")
    assert_logs_each_epoch_once(shared, tmp_path / shared.config["directory"])


def test_failed_job_does_not_share_its_run_with_the_next(tmp_path):
    overrides = "-m", "seed=0,1", WANDB, "logger.name=trial", "logger.tags=[draft,2]"
    result = train(tmp_path, *overrides, faults=[faults.inject_nan_at(6, "xyz")], status=1)
    runs = read_training_runs(tmp_path)
    found = {run.info.display_name: (run.exit_code, len(run.epochs)) for run in runs}
    assert found == {"trial seed=0": (1, 1), "trial seed=1": (0, 2)}
    (group,) = {run.info.run_group for run in read_offline_runs(tmp_path)}
    assert f"octant-dashboard group={group} " in result.stdout
    assert [list(run.info.tags) for run in runs] == [["draft", "2"]] * 2
    assert runs[0].config["row"] == runs[1].config["row"]


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_resumed_run_has_each_epoch_once(signal_number, status, tmp_path):
    overrides = WANDB, "trainer.max_epochs=3", "dataset.val_fraction=0.2"
    stop = faults.send_signal_at("training_step", 6, signal_number)
    train(tmp_path, *overrides, faults=[stop], status=status)
    (first,) = tmp_path.glob("wandb/offline-run-*")
    train(tmp_path, *overrides)
    *earlier, run = read_offline_runs(tmp_path)
    assert first.name.endswith(run.info.run_id)
    assert run.info.resume  # `wandb sync` appends it to the earlier segments
    assert len(earlier) == (signal_number == signal.SIGTERM)
    run.history[:0] = [row for segment in earlier for row in segment.history]
    assert [row["_step"] for row in run.history] == list(range(len(run.history)))
    assert [row["epoch"] for row in run.epochs] == [1, 2, 3]
    assert_logs_each_epoch_once(run, tmp_path)
    steps = [row for row in run.history if "global_step" in row]
    assert [row["global_step"] for row in steps] == list(range(1, 13))
    for index, epoch in enumerate(run.epochs):
        own = steps[4 * index : 4 * index + 4]
        assert sum(row["step/loss"] for row in own) / 4 == pytest.approx(epoch["train/loss"])
        assert own[-1]["step/learning_rate"] == pytest.approx(epoch["learning_rate"])
        assert min(epoch["val/loss"], own[0]["step/gradient_norm"]) > 0
        assert own[0]["step/samples_per_second"] > 0


def test_online_only_the_epochs_that_the_server_lacks_are_sent(mock_init, tmp_path):
    run, history = mock_init.return_value, MetricsHistory()
    run.resumed, run.step = True, 2
    with open_wandb_session(WandbDestination(tmp_path, None, "project", "group"), "") as session:
        logger = WandbHistoryLogger(session, tmp_path, history)
        for epoch_count in (4, 5, 5):
            history.rows = [{"epoch": epoch + 1} for epoch in range(epoch_count)]
            logger.log_metrics({})
    sent = [(call.args[0]["epoch"], call.kwargs["step"]) for call in run.log.call_args_list]
    assert sent == [(3, 2), (4, 3), (5, 4)]


def test_clouds_boxes_and_model_are_logged(tmp_path):
    options = "logger.upload_model=true", "logger.group='all tasks'", "trainer.max_epochs=1"
    train(tmp_path, "-m", "task=partseg,semseg,det", WANDB, *options)
    runs = {run.config["task"]: run for run in read_training_runs(tmp_path)}
    assert {run.info.run_group for run in read_offline_runs(tmp_path)} == {"all tasks"}
    for task in ("partseg", "semseg"):
        truth, prediction = (
            read_media(runs[task], f"clouds/0_{n}") for n in ("truth", "prediction")
        )
        assert [point[:3] for point in truth] == [point[:3] for point in prediction]
        assert len({point[3] for point in truth}) > 1
    scan = read_media(runs["det"], "clouds/0_boxes")
    assert scan["points"]
    assert {len(box["corners"]) for box in scan["boxes"]} == {8}
    for run in runs.values():
        (model,) = (artifact for artifact in run.artifacts if artifact.type == "model")
        assert [entry.path for entry in model.manifest.contents] == ["model.pt"]


def test_online_without_a_key_warns_and_trains(tmp_path):
    assert "WANDB_MODE=offline" in train(tmp_path, WANDB, WANDB_MODE="online").stderr
    assert (tmp_path / "metrics.json").exists()


@pytest.fixture
def mock_init(monkeypatch):
    """Replaces `wandb.init`. Its return value is a mock of a run."""
    import wandb

    run = create_autospec(wandb.Run, instance=True, resumed=False, disabled=False)
    run.settings, run.summary = wandb.Settings(finish_timeout=5), {}
    init = create_autospec(wandb.init, return_value=run)
    monkeypatch.setattr(wandb, "init", init)
    monkeypatch.setattr(wandb, "setup", lambda: Mock(settings=wandb.Settings(mode="online")))
    monkeypatch.setenv("WANDB_LOGIN_TIMEOUT", "1")
    return init


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("failure", ["init", "log", "finish", "unresponsive service"])
def test_wandb_failure_does_not_stop_run(failure, mock_init, command, tmp_path, monkeypatch):
    import wandb

    run, released = mock_init.return_value, threading.Event()
    failing_call, side_effect = {
        "init": (mock_init, wandb.errors.CommError("Run initialization has timed out")),
        "log": (run.log, BrokenPipeError()),
        "finish": (run.finish, TimeoutError("Timed out finishing run.")),
        "unresponsive service": (run.finish, lambda exit_code: released.wait(60)),
    }[failure]
    failing_call.side_effect = side_effect
    if failure == "unresponsive service":
        run.settings.finish_timeout = 0.1
        monkeypatch.setattr("octant_cnn.loggers.wandb_session._SERVICE_GRACE_PERIOD", 0)
    arguments = (*SMOKE, "dataset.limit=8", WANDB, f"output_dir={tmp_path}")
    result = command("octant-train", *arguments)
    released.set()
    assert (result.returncode, result.stderr.count("warning: wandb failed")) == (0, 1)
    assert mock_init.call_args.kwargs["settings"].finish_timeout > 0

    failing_call.side_effect, run.summary, run.settings.finish_timeout = None, {}, 5
    assert "already finished" in command("octant-train", *arguments).stderr
    assert "test/oa" in run.summary


@pytest.mark.usefixtures("no_figures")
def test_deleted_wandb_run_gets_new_id(mock_init, command, tmp_path):
    import wandb

    deleted = wandb.errors.CommError("run x was previously created and deleted; try a new run id")
    mock_init.side_effect = [deleted, run := mock_init.return_value]
    command("octant-train", *SMOKE, "dataset.limit=8", WANDB, f"output_dir={tmp_path}")
    first_id, second_id = (call.kwargs["id"] for call in mock_init.call_args_list)
    assert first_id != second_id
    assert "test/oa" in run.summary


def test_wandb_is_not_imported_unless_selected(tmp_path):
    train(tmp_path / "run", faults=[faults.forbid_import("wandb")], WANDB_MODE="online")
    assert not list(tmp_path.rglob("wandb"))


def test_sweep_file_runs_as_an_agent_would_run_it(tmp_path):
    sweep = yaml.safe_load((Path(__file__).parents[2] / "experiments/wandb_sweep.yaml").read_text())
    program, *fixed, placeholder = sweep["command"]
    assert placeholder == "${args_no_hyphens}"
    ablations = sweep["parameters"]["ablation"]["values"]
    assert program == "octant-train"
    assert set(ablations) <= {file.stem for file in Path(CONFIG_DIR, "ablation").iterdir()}
    chosen = {"ablation": ablations[1], "seed": 1}
    (parameters := tmp_path / "chosen.yaml").write_text(
        yaml.safe_dump({key: {"value": value} for key, value in chosen.items()})
    )
    overrides = *fixed, *(f"{key}={value}" for key, value in chosen.items())
    agent = {"WANDB_SWEEP_ID": "sweep", "WANDB_SWEEP_PARAM_PATH": str(parameters)}
    for run_id in ("first", "second"):  # the second finds the run finished
        train(tmp_path / "run", *overrides, WANDB_RUN_ID=run_id, **agent)
    runs = read_offline_runs(tmp_path)
    assert [run.info.run_id for run in runs] == ["first", "second"]
    for run in runs:
        assert run.info.sweep_id == "sweep"
        assert chosen.items() <= run.config.items()
        assert sweep["metric"]["name"] in run.summary
