"""The four LightningModules in Lightning's own Trainer, without our runner."""

import csv
import json

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from sklearn.metrics import accuracy_score
from torch.utils.data import DataLoader

import octant_cnn
from octant_cnn.errors import InputError
from octant_cnn.tasks import Classification
from tests.cli.trained import train_model

pytestmark = pytest.mark.filterwarnings(
    "ignore::pytorch_lightning.utilities.warnings.PossibleUserWarning", "ignore:.*LeafSpec"
)

SMOKE = ["dataset=demo", "budget=smoke", "dataset.val_fraction=0.2"]
MONITORS = {
    "cls": "val/oa",
    "partseg": "val/instance_miou",
    "semseg": "val/miou",
    "det": "val/iou_3d",
}


def build_trainer(directory, **options):
    options = {"max_epochs": 2, "logger": False, "enable_checkpointing": False} | options
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    return Trainer(default_root_dir=directory, accelerator="cpu", **quiet, **options)


def build_plain_loader(datamodule, trainer):
    """Single samples as plain dictionaries, which torch's default collation stacks."""
    datamodule.trainer = trainer
    batch = next(iter(datamodule.train_dataloader()))
    sample_count = len(next(iter(batch.values())))
    samples = [{key: values[i] for key, values in batch.items()} for i in range(sample_count)]
    return DataLoader(samples, batch_size=sample_count // 2), batch


@pytest.mark.parametrize("task", MONITORS)
def test_stock_trainer_gives_the_metrics_of_octant_train(task, tmp_path):
    module, datamodule = octant_cnn.build([f"task={task}", *SMOKE])
    checkpoint = ModelCheckpoint(tmp_path / "best", monitor=MONITORS[task], mode="max")
    callbacks = [checkpoint, EarlyStopping(MONITORS[task], mode="max")]
    logger = CSVLogger(tmp_path)
    trainer = build_trainer(tmp_path, callbacks=callbacks, logger=logger, enable_checkpointing=True)
    trainer.fit(module, datamodule)
    metrics = trainer.validate(module, datamodule, verbose=False)[0]
    metrics |= trainer.test(module, datamodule, verbose=False)[0]

    train_model(tmp_path / "run", f"task={task}", *SMOKE)
    expected = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics == pytest.approx({k: v for k, v in expected.items() if "train/" not in k})
    with open(f"{logger.log_dir}/metrics.csv") as file:
        assert {"train/loss", "learning_rate", MONITORS[task]} <= set(next(csv.reader(file)))
    assert all(trainer.predict(module, datamodule))

    restored = type(module).load_from_checkpoint(checkpoint.best_model_path)
    best = trainer.validate(restored, datamodule, verbose=False)[0][MONITORS[task]]
    if task != "cls":  # which votes, except between epochs
        assert best == pytest.approx(checkpoint.best_model_score.item())
    stored = torch.load(checkpoint.best_model_path, weights_only=True)["state_dict"]
    torch.testing.assert_close(restored.state_dict(), stored)


@pytest.mark.parametrize("task", MONITORS)
def test_any_loader_of_plain_dictionaries_works(task, tmp_path):
    module, datamodule = octant_cnn.build([f"task={task}", *SMOKE, "recipe=modern"])
    trainer = build_trainer(tmp_path)
    loader, batch = build_plain_loader(datamodule, trainer)
    trainer.fit(module, loader, loader)
    metrics = trainer.test(module, loader, verbose=False)[0]
    assert MONITORS[task].replace("val", "test") in metrics
    outputs = trainer.predict(module, loader)
    if task in ("cls", "semseg"):
        predictions = np.concatenate([output["label"].flatten() for output in outputs])
        expected = accuracy_score(batch["label"].flatten(), predictions)
        assert metrics["test/oa"] == pytest.approx(expected)


def test_overridden_optimizer_keeps_its_learning_rate(tmp_path):
    class SgdClassification(Classification):
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.123)

    original, datamodule = octant_cnn.build(SMOKE)
    module = SgdClassification(**original.hparams)
    initial = module.network.head.weight.clone()
    trainer = build_trainer(tmp_path)
    trainer.fit(module, datamodule)
    assert trainer.callback_metrics["learning_rate"] == pytest.approx(0.123)
    assert not module.network.head.weight.equal(initial)
    assert module.eval()(torch.rand(3, 100, 3)).shape == (3, 8)


def test_cosine_schedule_rejects_an_endless_run(tmp_path):
    module, datamodule = octant_cnn.build([*SMOKE, "recipe=modern"])
    with pytest.raises(InputError, match="max_epochs or max_steps"):
        build_trainer(tmp_path, max_epochs=-1).fit(module, datamodule)


@pytest.mark.filterwarnings("ignore:.*(resuming from a checkpoint|exists and is not empty)")
@pytest.mark.parametrize(
    ("checkpoint_options", "trainer_options"),
    [
        ({"every_n_train_steps": 3}, {}),
        ({"monitor": "val/oa"}, {"val_check_interval": 0.5}),
        ({"monitor": "val/oa"}, {"check_val_every_n_epoch": 2}),
    ],
)
def test_stock_checkpoint_resumes_and_predicts(tmp_path, checkpoint_options, trainer_options):
    checkpoint = ModelCheckpoint(tmp_path, **checkpoint_options)
    options = {"enable_checkpointing": True, **trainer_options}
    build_trainer(tmp_path, callbacks=[checkpoint], **options).fit(*octant_cnn.build(SMOKE))
    path = checkpoint.best_model_path
    xyz = torch.rand(2, 128, 3)
    expected = Classification.load_from_checkpoint(path).eval()(xyz)
    torch.testing.assert_close(octant_cnn.load(path).network(xyz), expected)

    trainer = build_trainer(tmp_path, max_epochs=3, **trainer_options)
    trainer.fit(*octant_cnn.build(SMOKE), ckpt_path=path)
    assert trainer.global_step == 12


def test_float64_samples_train_and_a_bad_label_is_named(tmp_path):
    module, _ = octant_cnn.build(SMOKE)
    rng, trainer = np.random.default_rng(0), build_trainer(tmp_path, max_epochs=1)
    samples = [{"xyz": rng.random((128, 3)), "label": label} for label in (0, 1, 2, 8)]
    trainer.fit(module, DataLoader(samples[:3], batch_size=3))
    with pytest.raises(ValueError, match="label 8 is out of range for 8 classes"):
        trainer.test(module, DataLoader(samples, batch_size=2))
