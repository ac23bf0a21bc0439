"""The network, the loss and the evaluation that all tasks share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from octant_cnn.callbacks.finite_check import build_divergence_error
from octant_cnn.checkpoint.migration import FORMAT_VERSION
from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.errors import InputError, RunError
from octant_cnn.metadata import Preprocessing
from octant_cnn.ops import NonFiniteError
from octant_cnn.optim.recipe import Recipe
from octant_cnn.tasks.training import Batch, OptimizerFactory, SchedulerFactory, TrainingModule

Outputs = dict[str, Any]

_MIN_PROBABILITY = 1e-12


def to_array(values: Any) -> np.ndarray:
    return values.cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)


def to_shapes(batch: Batch) -> list[np.ndarray]:
    """Float32 (N, 3 + C) arrays of the `xyz` and any `features`, which are tensors or lists."""
    columns = (map(to_array, batch[key]) for key in ("xyz", "features") if key in batch)
    return [np.hstack(arrays, dtype=np.float32) for arrays in zip(*columns, strict=True)]


class Task(TrainingModule):
    """Builds the network of `card`, trains it by `recipe`, and evaluates it as `card` says.

    A batch is a dictionary, whose keys each subclass documents. Training logs `train/loss`,
    `train/accuracy` and `learning_rate` once an epoch. Evaluation logs the keys of `metrics.json`.

    Args:
        card: A `ModelCard`, or its plain values.
        recipe: A `Recipe`, or its plain values. Only training needs one.
        seed: Reseeds torch at each epoch, so that a resumed run equals an uninterrupted one.
        test_only_class_names: Classes of the evaluation data that the network has no output for.
        trust: The modules from which the backbone that `card` names may be imported.
        optimizer: Builds an optimiser from the parameters, in place of the recipe's.
        scheduler: Builds a scheduler, which steps with the optimiser, in place of the recipe's.
        loss: Maps (M, classes) logits and (M,) labels to a loss, in place of the recipe's.
        cuda_graph: Captures the training step in a CUDA graph, where the trainer allows it.
        tf32: Lets a captured step multiply float32 matrices on tensor cores.

    The first four are saved as hyperparameters.
    """

    name: ClassVar[str]
    supports_custom_loss: ClassVar[bool] = True
    confusion_matrix: np.ndarray | None = None
    """Of the last evaluation, in the tasks that have one. Rows are the targets."""

    def __init__(
        self,
        card: ModelCard | Mapping[str, Any],
        recipe: Recipe | Mapping[str, Any] | None = None,
        *,
        seed: int | None = None,
        test_only_class_names: Sequence[str] = (),
        trust: Sequence[str] = (),
        optimizer: OptimizerFactory | None = None,
        scheduler: SchedulerFactory | None = None,
        loss: Callable[[Tensor, Tensor], Tensor] | None = None,
        cuda_graph: bool = False,
        tf32: bool = False,
    ) -> None:
        super().__init__(recipe, seed, optimizer, scheduler, cuda_graph and loss is None, tf32)
        self.card = ModelCard.model_validate(card)
        if (task := self.card.architecture.task) != self.name:
            raise InputError(f"{type(self).__name__} needs a card of task={self.name}, got {task}")
        if loss is not None and not self.supports_custom_loss:
            raise InputError(f"loss has no effect with task={self.name}, which has its own")
        self.save_hyperparameters(
            {
                "card": self.card.model_dump(mode="json"),
                "recipe": self._recipe and self._recipe.model_dump(mode="json"),
                "seed": seed,
                "test_only_class_names": list(test_only_class_names),
            }
        )
        self.network = self.card.architecture.build(trust)
        self.evaluation_class_names = [*self.card.class_names, *test_only_class_names]
        # In a list, so that a module's buffers stay out of the state dict.
        self._losses = [] if loss is None else [loss]
        self.metrics: dict[str, float] = {}
        """Of the last evaluation, without their split's prefix and in full precision."""
        self._validation_loss = np.zeros(2)  # the sum and the count
        self.build_metrics()

    @classmethod
    def load_from_checkpoint(
        cls, checkpoint_path: Any, *arguments: Any, trust: Sequence[str] = (), **options: Any
    ) -> Self:
        """Lightning's, except that only the caller can give `trust`, and never the file."""
        options = {"weights_only": True, **options, "trust": trust, "_instantiator": None}
        return super().load_from_checkpoint(checkpoint_path, *arguments, **options)

    @property
    def preprocessing(self) -> Preprocessing:
        """The card's, but without voting between epochs, where it would outlast them."""
        if self._trainer is not None and self.trainer.state.fn == "fit":
            return self.card.preprocessing.model_copy(update={"votes": 1})
        return self.card.preprocessing

    def forward(
        self, xyz: Tensor, features: Tensor | None = None, category: Tensor | None = None
    ) -> Any:
        """One pass of the network on (B, N, 3), (B, N, channels) and (B,), without voting."""
        return self.network(xyz, features, category)

    @abstractmethod
    def build_metrics(self) -> None:
        """Create the `Metric` attributes."""

    @abstractmethod
    def predict_batch(self, batch: Batch) -> Outputs:
        """The predictions, on the CPU, by the path that `octant-predict` takes."""

    @abstractmethod
    def evaluate_batch(self, batch: Batch, outputs: Outputs) -> None:
        """Add a batch and its predictions to the metrics."""

    @abstractmethod
    def compute_metrics(self) -> dict[str, float]:
        """The metrics over all processes. It resets them."""

    def compute_loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss and the accuracy of a training batch. A label of -1 is ignored."""
        logits, penalty = self.network.forward_with_penalty(
            batch["xyz"], batch.get("features"), batch.get("category")
        )
        logits, labels = logits.flatten(0, -2), batch["label"].flatten().long()
        is_labelled = labels >= 0
        if (weights := batch.get("weight")) is not None:
            is_labelled &= (weights := weights.flatten()) > 0
        if self._losses:
            loss = self.compute_custom_loss(logits[is_labelled], labels[is_labelled])
        else:
            smoothing = self.recipe.label_smoothing
            weights = is_labelled if weights is None else weights * is_labelled
            losses = cross_entropy(
                logits, labels, ignore_index=-1, reduction="none", label_smoothing=smoothing
            )
            if self.recipe.focal_gamma:
                plain_losses = cross_entropy(logits, labels, ignore_index=-1, reduction="none")
                losses = losses * self.compute_focal_weights(plain_losses)
            loss = (losses * weights).sum() / weights.sum().clamp(min=1e-6)
        correct_count = ((logits.argmax(dim=1) == labels) & is_labelled).sum()
        return loss + self.scale_penalty(penalty), correct_count / is_labelled.sum().clamp(min=1)

    def compute_custom_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The `loss` argument on (M, classes) `logits` and (M,) `labels`, or 0 if M is 0."""
        if not len(labels):  # a mean would be NaN, and end the run as diverged
            return logits.sum()
        (function,) = self._losses
        function = function.to(self.device) if isinstance(function, nn.Module) else function
        return function(logits, labels)

    def compute_focal_weights(self, plain_losses: Tensor) -> Tensor:
        """`(1 - p) ** recipe.focal_gamma`, from `plain_losses`, which are `-log(p)`."""
        # At zero, an exponent below 1 has no finite gradient.
        return (-(-plain_losses).expm1()).clamp(min=_MIN_PROBABILITY) ** self.recipe.focal_gamma

    @property
    def is_validating(self) -> bool:
        return self._trainer is not None and self.trainer.validating

    def add_validation_loss(self, loss_sum: float, count: int) -> None:
        """Add to the mean that is logged as `val/loss`."""
        self._validation_loss += loss_sum, count

    def add_validation_probabilities(self, probabilities: np.ndarray, labels: Any) -> None:
        """Add the cross-entropy of (M, classes) `probabilities`, where (M,) `labels` has one."""
        if self.is_validating:
            labels = to_array(labels).reshape(-1)
            rows = np.flatnonzero((labels >= 0) & (labels < probabilities.shape[1]))
            likelihoods = np.fmax(probabilities[rows, labels[rows]], _MIN_PROBABILITY)
            self.add_validation_loss(-np.log(likelihoods, dtype=np.float64).sum(), len(rows))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["format_version"] = FORMAT_VERSION  # so that `octant_cnn.load` opens it

    def on_validation_start(self) -> None:
        self._validation_loss = np.zeros(2)
        self._broadcast_buffers()

    def predict_step(self, batch: Batch, batch_idx: int = 0, dataloader_idx: int = 0) -> Outputs:
        if not batch:  # a process whose shard has run out
            return {}
        # In float32 whatever the training's precision, so that the results are those of model.pt.
        with torch.autocast(self.device.type, enabled=False):
            try:
                return self.predict_batch(batch)
            except NonFiniteError as error:
                if self._trainer is not None and self.trainer.state.fn == "fit":
                    raise build_divergence_error(self.current_epoch) from None
                raise RunError(f"the network has diverged: in its test, {error}") from None

    def test_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> Outputs:
        if dataloader_idx:
            raise InputError("the metrics cover one DataLoader; evaluate each in a call of its own")
        if outputs := self.predict_step(batch):
            self.evaluate_batch(batch, outputs)
        return outputs

    validation_step = test_step

    def on_validation_epoch_end(self) -> None:
        self.metrics = self.compute_metrics()
        totals = torch.tensor(self._validation_loss, dtype=torch.float32, device=self.device)
        loss_sum, count = self.trainer.strategy.reduce(totals, reduce_op="sum").tolist()
        if count:
            self.metrics["loss"] = loss_sum / count
        is_fitting = self.trainer.state.fn == "fit"  # then without the metrics of each class
        self._log_identical(
            {f"val/{k}": v for k, v in self.metrics.items() if not (is_fitting and "/" in k)}
        )

    def on_test_epoch_end(self) -> None:
        self.metrics = self.compute_metrics()
        self._log_identical({f"test/{key}": value for key, value in self.metrics.items()})
