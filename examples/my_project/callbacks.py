"""A callback whose value becomes a column of metrics.csv."""

import torch
from pytorch_lightning import Callback, LightningModule, Trainer


class WeightNorm(Callback):
    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        module.log("train/weight_norm", torch.nn.utils.get_total_norm(module.parameters()))
