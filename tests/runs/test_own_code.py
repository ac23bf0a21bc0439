"""The user's own backbone, dataset, callback, optimiser, loss and table, in the real commands."""

import json
import shutil
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest
import torch

import octant_cnn
from octant_cnn.errors import InputError
from octant_cnn.io.source_code import hash_package
from octant_cnn.reporting.history import read_history
from octant_cnn.reporting.record import Metrics
from octant_cnn.runs.builder import build_callbacks
from octant_cnn.runs.config import compose
from octant_cnn.runs.run_config import RunConfig
from octant_cnn.tasks import Classification
from octant_cnn.tasks.base import Task

pytestmark = pytest.mark.usefixtures("no_figures")

SMOKE = ("dataset=demo", "budget=smoke", "dataset.limit=16")
EDGE = ("--config-dir=conf", "model=edge", *SMOKE)
SOLIDS = ("--config-dir=conf", "dataset=solids", "budget=smoke", "dataset.shape_count=16")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working directory is a copy of `examples/`."""
    shutil.copytree(Path(__file__).parents[2] / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    unload_project()


def unload_project():
    for name in [name for name in sys.modules if name.startswith("my_project")]:
        del sys.modules[name]


@pytest.fixture
def train(command):
    def run(*arguments):
        result = command("octant-train", *arguments)
        assert result.returncode == 0, result.stderr
        return result

    return run


@pytest.mark.parametrize("task", ["partseg", "semseg", "det"])
def test_own_backbone_serves_every_task(train, task):
    train(*EDGE[:-1], f"task={task}", "trainer.max_epochs=1", "output_dir=run")
    assert octant_cnn.load("run/model.pt", trust=["my_project"]).task == task


def test_stored_file_imports_only_what_the_caller_trusts(train, command, monkeypatch):
    train(*EDGE, "output_dir=run")
    unload_project()
    np.save("shape.npy", np.random.default_rng(0).random((200, 3)))
    commands = [
        ("octant-predict", "checkpoint=run/model.pt", "input=shape.npy"),
        ("octant-eval", "checkpoint=run/model.pt"),
        ("octant-train", "init_from=run/model.pt", *SMOKE),
    ]
    for arguments in [*commands, ("octant-export", "checkpoint=run/model.pt")]:
        result = command(*arguments, "trust=my")
        assert result.returncode == 1
        assert "add trust=my_project" in result.stderr
    checkpoint = torch.load("run/last.ckpt", weights_only=True)
    checkpoint["hyper_parameters"]["trust"] = ["my_project"]
    torch.save(checkpoint, "self_trusting.ckpt")
    with pytest.raises(InputError, match="trust="):
        Classification.load_from_checkpoint("self_trusting.ckpt")
    assert "my_project" not in sys.modules

    for arguments in commands:
        assert command(*arguments, "trust=my_project").returncode == 0
    Classification.load_from_checkpoint("run/last.ckpt", trust=["my_project"])
    entry = EntryPoint("edge", "my_project:EdgeEncoder", "octant_cnn.backbones")
    monkeypatch.setattr("octant_cnn.trusted_imports.entry_points", lambda group: [entry])
    assert octant_cnn.load("run/model.pt").embed("shape.npy").shape == (16,)


def test_editing_own_code_makes_a_new_run(train):
    train(*EDGE)
    assert "already finished" in train(*EDGE).stderr
    source = Path("my_project/encoder.py")
    source.write_text(source.read_text().replace("nn.ReLU", "nn.GELU"))
    hash_package.cache_clear()
    assert "Starting a new run" in train(*EDGE).stderr


def test_own_dataset_is_imported_only_to_evaluate_and_with_trust(train, command):
    train(*SOLIDS, "output_dir=run")
    unload_project()
    np.save("shape.npy", np.random.default_rng(0).random((200, 3)))
    assert command("octant-predict", "checkpoint=run/model.pt", "input=shape.npy").returncode == 0
    assert "add trust=my_project" in command("octant-eval", "checkpoint=run/model.pt").stderr
    assert command("octant-report", "input=run").returncode == 0
    assert "my_project" not in sys.modules

    result = command("octant-eval", "checkpoint=run/model.pt", "trust=my_project", "output_dir=e")
    assert result.returncode == 0, result.stderr
    assert Metrics.read(Path("e")) == Metrics.read(Path("run"))
    assert np.sum(json.loads(Path("e/confusion.json").read_text())["matrix"]) == 16


def test_editing_own_dataset_makes_a_new_run(train):
    train(*SOLIDS, "trainer.max_epochs=1")
    assert "already finished" in train(*SOLIDS, "trainer.max_epochs=1").stderr
    source = Path("my_project/dataset.py")
    source.write_text(source.read_text() + "UNUSED = 1\n")
    hash_package.cache_clear()
    assert "Starting a new run" in train(*SOLIDS, "trainer.max_epochs=1").stderr


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("dataset.shape_count=many", "dataset: shape_count='many'"),
        ("+dataset.size=1", "dataset.size has no effect"),
        ("task=partseg", "it serves task=cls"),
        ("dataset._target_=my_project.EdgeEncoder", "not a subclass"),
        ("dataset._target_=null", "needs dataset._target_"),
        ("dataset._target_=octant_cnn.data.ShapeDataModule", "has no effect"),
    ],
)
def test_bad_dataset_section_gets_a_short_error(command, override, cause):
    result = command("octant-train", *SOLIDS, override)
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr


def test_own_table_compares_its_rows(train):
    output = train("--config-dir=conf", "experiment=neighbors", "callbacks=weight_norm", *SMOKE)
    accuracies = {
        "few" in path.parent.name: 100 * json.loads(path.read_text())["test/oa"]
        for path in Path("outputs").glob("*/metrics.json")
    }
    table = " ".join(output.stdout.partition("Neighbours of each point")[2].split())
    assert f"few_neighbors {accuracies[True]:.1f} " in table
    assert "test/oa against ablation=none" in table
    assert f"ablation=few_neighbors {accuracies[True] - accuracies[False]:+.2f} " in table
    for run_directory in Path("outputs").glob("cls-*"):
        assert read_history(run_directory)[-1]["train/weight_norm"] > 0


def test_own_optimizer_scheduler_and_loss_take_effect(train):
    train(*SMOKE, "optimizer=sgd", "scheduler=one_cycle", "trainer.max_epochs=4", "output_dir=a")
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.001, 8, cycle_momentum=False)
    expected = []
    for _ in range(8):
        expected.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    rates = [row["learning_rate"] for row in read_history(Path("a"))]
    assert rates == pytest.approx(expected[1::2])
    (state,) = torch.load("a/last.ckpt", weights_only=True)["optimizer_states"]
    assert state["param_groups"][0]["momentum"] == 0.9

    summed = ("+loss._target_=torch.nn.CrossEntropyLoss", "+loss.reduction=sum")
    train(*SMOKE, *summed, "output_dir=b")
    assert read_history(Path("b"))[0]["train/loss"] > 4 * read_history(Path("a"))[0]["train/loss"]


def test_early_stop_holds_when_the_run_resumes_for_its_test(train, command, monkeypatch):
    arguments = (*SMOKE, "trainer.max_epochs=9", "dataset.val_fraction=0.2", "output_dir=run")
    arguments += ("callbacks=early_stopping", "callbacks.early_stopping.patience=1")
    arguments += ("+callbacks.early_stopping.min_delta=1",)
    with monkeypatch.context() as patch:
        patch.setattr(Task, "on_test_start", lambda task: sys.exit(9))
        assert command("octant-train", *arguments).returncode == 9
    train(*arguments)
    assert json.loads(Path("run/run.json").read_text())["epochs"] == 2


def test_tensorboard_events_hold_the_history(train):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(*SMOKE, "logger=tensorboard", "output_dir=run")
    events = EventAccumulator("run/tensorboard").Reload()
    expected = [row["train/loss"] for row in read_history(Path("run"))]
    assert [event.value for event in events.Scalars("train/loss")] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("model._target_=missing.Encoder", "No module named 'missing'"),
        ("model._target_=torch.nn.Linear", "not a subclass"),
        ("+callbacks.x._target_=missing.Callback", "callbacks.x: cannot create"),
        ("+callbacks.x.monitor=val/oa", "needs callbacks.x._target_"),
        ("callbacks=early_stopping", "needs dataset.val_fraction"),
        (
            "callbacks=early_stopping callbacks.early_stopping.monitor=val/loss",
            "needs callbacks.early_stopping.mode=min",
        ),
        ("+optimizer={_target_:torch.optim.SGD,speed:1}", "unexpected keyword argument 'speed'"),
    ],
)
def test_bad_target_gets_a_short_error(command, override, cause):
    result = command("octant-train", *SMOKE, *override.split())
    assert result.returncode == 1
    assert cause in result.stderr


def test_editing_a_module_that_own_code_imports_makes_a_new_run(train):
    Path("my_project_layers.py").write_text("from torch.nn import ReLU as Activation\n")
    source = Path("my_project/encoder.py")
    text = source.read_text().replace("nn.ReLU", "Activation")
    source.write_text(f"from my_project_layers import Activation\n{text}")
    train(*EDGE)
    Path("my_project_layers.py").write_text("from torch.nn import Tanh as Activation\n")
    hash_package.cache_clear()
    assert "Starting a new run" in train(*EDGE).stderr


def test_monitoring_an_accuracy_maximizes_it():
    stop = "+callbacks.stop={_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:%s}"
    for monitor, expected in (("val/oa", "max"), ("val/iou_3d", "max"), ("train/loss", "min")):
        (callback,) = build_callbacks(RunConfig.from_hydra(compose([stop % monitor])))
        assert callback.mode == expected


def test_failing_logger_does_not_stop_the_run(train, monkeypatch):
    def fail(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr("pytorch_lightning.loggers.CSVLogger.log_metrics", fail)
    logger = "+logger._target_=pytorch_lightning.loggers.CSVLogger", "+logger.save_dir=."
    assert train(*SMOKE, *logger).stderr.count("CSVLogger failed: no route") == 1


def test_step_count_follows_the_trainer_and_resumes_exactly(train, command, monkeypatch):
    arguments = ("dataset=demo", "budget=smoke", "scheduler=one_cycle", "workers=1")
    arguments += ("trainer.max_epochs=3", "trainer.limit_train_batches=2")
    train(*arguments, "output_dir=whole")
    assert read_history(Path("whole"))[-1]["learning_rate"] < 1e-7
    start_epoch = Task.on_train_epoch_start
    with monkeypatch.context() as patch:
        patch.setattr(
            Task,
            "on_train_epoch_start",
            lambda t: sys.exit(9) if t.current_epoch else start_epoch(t),
        )
        assert command("octant-train", *arguments, "output_dir=resumed").returncode == 9
    train(*arguments, "output_dir=resumed")
    assert read_history(Path("resumed")) == read_history(Path("whole"))
