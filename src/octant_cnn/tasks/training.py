"""The optimisation loop that all tasks share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from octant_cnn.callbacks.batch_norm_momentum import BatchNormMomentum, measure_training_length
from octant_cnn.callbacks.finite_check import FiniteCheck
from octant_cnn.errors import InputError
from octant_cnn.ops import NonFiniteError
from octant_cnn.optim.cuda_graph import CapturedStep, can_capture
from octant_cnn.optim.muon import build_optimizer
from octant_cnn.optim.recipe import Recipe
from octant_cnn.optim.schedulers import RecipeScheduler

Batch = Mapping[str, Any]
OptimizerFactory = Callable[[Iterable[nn.Parameter]], Optimizer]
SchedulerFactory = Callable[[Optimizer], LRScheduler]


class TrainingModule(LightningModule, ABC):
    """Minimises `compute_loss` over the parameters of `network`. `Task` documents the arguments."""

    network: Any

    def __init__(
        self,
        recipe: Recipe | Mapping[str, Any] | None,
        seed: int | None,
        optimizer: OptimizerFactory | None,
        scheduler: SchedulerFactory | None,
        cuda_graph: bool,
        tf32: bool,
    ) -> None:
        super().__init__()
        self._recipe = None if recipe is None else Recipe.model_validate(recipe)
        self.optimizer_factory, self.scheduler_factory = optimizer, scheduler
        self.seed, self.tf32 = seed, tf32
        self.cuda_graph = cuda_graph and optimizer is None
        self._captured_step: CapturedStep | None = None

    @property
    def recipe(self) -> Recipe:
        if self._recipe is None:
            raise InputError(f"training needs the recipe argument of {type(self).__name__}")
        return self._recipe

    @abstractmethod
    def compute_loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss and the accuracy of a training batch."""

    def measure_gradient_norm(self) -> None:
        """Write the gradients' L2 norm into `gradient_norm`, without waiting for the device."""
        gradients = [weight.grad for weight in self.network.parameters() if weight.grad is not None]
        self.gradient_norm.copy_(nn.utils.get_total_norm(gradients))

    def scale_penalty(self, penalty: Tensor | float) -> Tensor | float:
        """For a term that is a sum over the batch, of which DDP would take the processes' mean."""
        return penalty * (self.trainer.world_size if self._trainer else 1)

    def configure_callbacks(self) -> list[Callback]:
        if self._recipe is None:
            return []
        return [BatchNormMomentum(self.recipe.schedule), FiniteCheck()]

    def configure_optimizers(self) -> Any:
        if self.optimizer_factory:
            optimizer = self.optimizer_factory(self.network.parameters())
        else:
            # In mixed precision, Lightning neither unscales nor clips for a fused optimiser.
            is_captured = self.cuda_graph and can_capture(self.trainer)
            fused = is_captured or "mixed" not in self.trainer.precision
            optimizer = build_optimizer(self.network, self.recipe, fused)
        if self.scheduler_factory:
            scheduler = self.scheduler_factory(optimizer)
        else:
            scheduler = RecipeScheduler(optimizer, self.recipe.schedule)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    # Overriding the public `transfer_batch_to_device` would warn beside any DataModule.
    def _apply_batch_transfer_handler(self, batch: Any, *arguments: Any, **options: Any) -> Any:
        if not self.trainer.training:
            return batch  # prediction moves it in passes of bounded size
        # NumPy's default type, which the float32 weights cannot multiply.
        batch = {
            k: v.float() if getattr(v, "dtype", None) == torch.float64 else v
            for k, v in batch.items()
        }
        return super()._apply_batch_transfer_handler(batch, *arguments, **options)

    def on_train_start(self) -> None:
        self._is_first_batch = True
        self._reset_training_metrics()  # a run that resumes within an epoch skips its start
        self._norms = [m for m in self.network.modules() if isinstance(m, nn.BatchNorm1d)]
        self.gradient_norm = torch.zeros((), device=self.device)
        optimizer = self.trainer.optimizers[0]
        if self.cuda_graph and can_capture(self.trainer, optimizer):
            self._captured_step = CapturedStep(
                self.compute_loss,
                optimizer,
                tf32=self.tf32,
                after_backward=self.measure_gradient_norm,
            )

    def on_train_end(self) -> None:
        self._captured_step = None

    def on_train_epoch_start(self) -> None:
        if self.seed is not None:
            entropy = [self.seed, self.current_epoch, self.global_rank]
            torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
        self._reset_training_metrics()

    def _reset_training_metrics(self) -> None:
        self._metric_sums, self._batch_count = torch.zeros(2, device=self.device), 0

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        if self._is_first_batch:
            self._is_first_batch = False
            for config in self.trainer.lr_scheduler_configs:
                if isinstance(config.scheduler, RecipeScheduler):
                    length = measure_training_length(self.trainer, batch)
                    config.scheduler.seek(self.global_step, length)
        self.step_learning_rate = self.trainer.optimizers[0].param_groups[0]["lr"]

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        if self._captured_step:
            metrics = self._captured_step(batch, [norm.momentum for norm in self._norms[:1]])
            loss = metrics[0]
        else:
            try:
                loss, accuracy = self.compute_loss(batch)
            except NonFiniteError:  # FiniteCheck then stops all processes together
                loss = accuracy = torch.tensor(torch.nan, device=self.device)
            metrics = torch.stack([loss.detach().float(), accuracy])
        # `self.log` at every step would cost a tenth of a captured one.
        self._metric_sums += metrics
        self._batch_count += 1
        return loss

    def backward(self, loss: Tensor, *arguments: Any, **options: Any) -> None:
        if not self._captured_step:
            super().backward(loss, *arguments, **options)

    def optimizer_step(
        self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None
    ) -> None:
        if self._captured_step:
            optimizer_closure()  # `training_step` then includes the update
        else:
            super().optimizer_step(epoch, batch_idx, optimizer, optimizer_closure)

    def on_train_epoch_end(self) -> None:
        self._broadcast_buffers()
        if not self._batch_count:
            return
        loss, accuracy = self._metric_sums / self._batch_count
        self.log_dict({"train/loss": loss, "train/accuracy": accuracy}, sync_dist=True)
        self._log_identical({"learning_rate": self.step_learning_rate})

    def _broadcast_buffers(self) -> None:
        """What is evaluated or saved must be the same in every process."""
        if self.trainer.world_size > 1:
            for buffer in self.network.buffers():
                torch.distributed.broadcast(buffer, src=0)

    def _log_identical(self, metrics: Mapping[str, float]) -> None:
        """Log values that all processes already share. Their maximum adds no rounding."""
        self.log_dict(metrics, sync_dist=True, reduce_fx="max")
