"""The common options of training, each against a computation of its own."""

import csv
import json
import shlex
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback
from sklearn.metrics import log_loss

import octant_cnn
from octant_cnn.callbacks.weight_average import WeightAverage
from octant_cnn.optim.schedulers import TrainingLength
from octant_cnn.reporting.history import read_history
from octant_cnn.runs.config import compose
from octant_cnn.runs.run_config import RunConfig
from octant_cnn.tasks.base import Task
from tests.runs.processes import SMOKE, load_weights

pytestmark = pytest.mark.usefixtures("no_figures")

TINY = (*SMOKE, "model=pointnet", "recipe=modern")
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


def build_schedule(*overrides):
    return RunConfig.from_hydra(compose(overrides)).recipe.schedule


def test_each_schedule_works_under_either_recipe():
    cosine, steps = build_schedule("recipe=modern"), build_schedule("recipe=paper")
    assert build_schedule("recipe.schedule.kind=cosine") == cosine
    assert build_schedule("scheduler=cosine", "recipe.schedule.warm_up=0.3").warm_up == 0.3
    assert build_schedule("recipe=modern", "recipe.schedule.kind=steps") == steps
    constant = build_schedule("recipe=modern", "scheduler=constant")
    rates = {constant.compute_learning_rate(0.5, step, TrainingLength(9, 8)) for step in range(9)}
    assert rates == {0.5}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("scheduler=cosine recipe.schedule.factor=0.5", "recipe.schedule.factor has no effect"),
        ("task=det recipe.augment.point_dropout=0.5", "point_dropout has no effect"),
        ("task=det loss=focal", "recipe.focal_gamma has no effect"),
        ("checkpoint_metric=test/oa dataset.val_fraction=0.2", "expected a validation metric"),
        ("checkpoint_metric=val/oa", "needs dataset.val_fraction"),
    ],
)
def test_option_that_cannot_apply_is_rejected(command, tmp_path, overrides, message):
    result = command("octant-train", *SMOKE, *overrides.split(), f"output_dir={tmp_path}")
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr
    assert not list(tmp_path.iterdir())


def test_focal_loss_follows_its_definition():
    task, datamodule = octant_cnn.build([*TINY, "loss=focal", "recipe.label_smoothing=0"])
    batch = next(iter(datamodule.train_dataloader()))
    logits, penalty = task.eval().network.forward_with_penalty(batch["xyz"], None, None)
    p = logits.softmax(dim=1)[range(len(logits)), batch["label"]]
    expected = (-((1 - p) ** 2) * p.log()).mean() + penalty
    torch.testing.assert_close(task.compute_loss(batch)[0], expected)


def test_focal_loss_applies_to_the_unet_and_rooms_have_a_validation_loss():
    losses = []
    for loss in ("recipe", "focal"):
        options = ("task=semseg", "model=octant_unet", "dataset.val_fraction=0.2", f"loss={loss}")
        task, datamodule = octant_cnn.build([*TINY, *options])
        losses.append(task.compute_loss(next(iter(datamodule.train_dataloader())))[0].item())
    assert 0 < losses[1] < 0.95 * losses[0]
    (metrics,) = Trainer(accelerator="cpu", **QUIET).validate(task, datamodule, verbose=False)
    # An untrained network is near the uniform distribution.
    assert metrics["val/loss"] == pytest.approx(np.log(len(task.card.class_names)), rel=0.5)


def test_point_dropout_repeats_points_with_their_labels():
    batches = []
    for dropout in (0, 0.8):
        options = ["task=partseg", f"recipe.augment.point_dropout={dropout}"]
        batches.append(next(iter(octant_cnn.build([*TINY, *options])[1].train_dataloader())))
    whole, dropped = (torch.cat([b["xyz"], b["label"][..., None]], dim=2) for b in batches)
    fractions = []
    for before, after in zip(whole.tolist(), dropped.tolist(), strict=True):
        assert set(map(tuple, after)) <= set(map(tuple, before))
        fractions.append(len(set(map(tuple, after))) / len(before))
    assert 0.2 <= min(fractions) < 0.6 < max(fractions)


def test_weight_average_is_validated_and_kept_but_does_not_change_training():
    task, datamodule = octant_cnn.build([*TINY, "dataset.val_fraction=0.2"])
    weight, trained, validated = task.network.head.weight, [], []
    expected = weight.detach().clone()
    spy = LambdaCallback(
        on_train_batch_end=lambda *_: trained.append(weight.detach().clone()),
        on_validation_epoch_end=lambda *_: validated.append(weight.detach().clone()),
    )
    options = {"max_epochs": 2, "accelerator": "cpu", "num_sanity_val_steps": 0, **QUIET}
    Trainer(callbacks=[WeightAverage(0.3), spy], **options).fit(task, datamodule)
    for step, value in enumerate(trained, 1):
        decay = min(0.3, step / (step + 10))
        expected = decay * expected + (1 - decay) * value
    torch.testing.assert_close([validated[-1], weight.detach()], [expected] * 2)

    plain, datamodule = octant_cnn.build([*TINY, "dataset.val_fraction=0.2"])
    (trainer := Trainer(**options)).fit(plain, datamodule)
    assert plain.network.head.weight.equal(trained[-1])
    outputs = trainer.predict(plain, datamodule.val_dataloader())
    labels = torch.cat([batch["label"] for batch in datamodule.val_dataloader()])
    probabilities = torch.cat([output["probabilities"] for output in outputs]).numpy()
    (metrics,) = trainer.validate(plain, datamodule, verbose=False)
    expected_loss = log_loss(labels, probabilities, labels=range(probabilities.shape[1]))
    assert metrics["val/loss"] == pytest.approx(expected_loss, rel=1e-4)


def test_best_averaged_epoch_is_saved_also_after_resuming(command, tmp_path, monkeypatch):
    arguments = (
        *TINY,
        "dataset.val_fraction=0.4",
        "callbacks=weight_average",
        "scheduler=constant",
    )
    arguments += ("recipe.learning_rate=0.03", "test.voting=false")
    best = (*arguments, "checkpoint_metric=val/loss", "trainer.max_epochs=5")
    start_epoch = Task.on_train_epoch_start

    def stop_in_last_epoch(task):
        if task.current_epoch == 4:
            raise SystemExit(9)
        start_epoch(task)

    with monkeypatch.context() as patch:
        patch.setattr(Task, "on_train_epoch_start", stop_in_last_epoch)
        assert command("octant-train", *best, f"output_dir={tmp_path}/best").returncode == 9
    assert command("octant-train", *best, f"output_dir={tmp_path}/best").returncode == 0
    losses = [row["val/loss"] for row in read_history(tmp_path / "best")]
    epoch = int(np.argmin(losses)) + 1
    assert epoch < 5
    assert json.loads((tmp_path / "best/run.json").read_text())["best_epoch"] == epoch
    metrics = json.loads((tmp_path / "best/metrics.json").read_text())
    assert metrics["val/loss"] == pytest.approx(min(losses))
    # With a constant schedule, a shorter run is the start of a longer one.
    shorter = (f"trainer.max_epochs={epoch}", f"output_dir={tmp_path}/short")
    command("octant-train", *arguments, *shorter)
    torch.testing.assert_close(*(load_weights(tmp_path / name) for name in ("best", "short")))


def test_more_epochs_for_a_finished_run_give_a_command_that_continues_it(command, tmp_path):
    directory = tmp_path / "my run"
    arguments = (*TINY, "task=partseg", f"output_dir={directory}")
    assert command("octant-train", *arguments).returncode == 0
    result = command("octant-train", *arguments, "trainer.max_epochs=3")
    assert result.returncode == 1
    assert command(*shlex.split(result.stderr.splitlines()[-1])).returncode == 0
    continued = Path(f"{directory}-continued")
    record = json.loads((continued / "run.json").read_text())
    assert (record["epochs"], "init_from" in record["overrides"][0]) == (1, True)

    # The samples' scores give the metric, and a paired test between the two runs.
    means = []
    for path in (continued, directory):
        with (path / "predictions.csv").open() as file:
            means.append(fmean(float(row["score"]) for row in csv.DictReader(file)))
        metrics = json.loads((path / "metrics.json").read_text())
        assert means[-1] == pytest.approx(metrics["test/instance_miou"])
    output = command("octant-report", f"input={continued}", f"against={directory}").stdout
    assert f"{100 * (means[0] - means[1]):+.2f} " in output


def test_recorded_gradient_norm_includes_the_matrices_that_muon_updates(
    command, tmp_path, monkeypatch
):
    norms = []

    def record_norm(task):
        gradients = [w.grad.flatten() for w in task.parameters() if w.grad is not None]
        norms.append(float(torch.cat(gradients).norm()))

    monkeypatch.setattr(Task, "on_after_backward", record_norm)
    command("octant-train", *TINY, "trainer.log_every_n_steps=3", f"output_dir={tmp_path}")
    steps = {row["step"]: row["gradient_norm"] for row in read_history(tmp_path, "steps.csv")}
    assert steps == pytest.approx({step: norms[step - 1] for step in (3, 4, 6, 8)}, rel=1e-4)
