"""A training step as one CUDA graph. Run eagerly, a step is bound by its kernel launches."""

from collections.abc import Callable, Mapping

import torch
from pytorch_lightning import Trainer
from torch import Tensor

from octant_cnn.optim.tf32 import allow_tf32

Batch = Mapping[str, Tensor]
LossFunction = Callable[[Batch], tuple[Tensor, Tensor]]

_WARM_UP_STEP_COUNT = 2  # they compile the kernels and allocate the optimiser's state


def can_capture(trainer: Trainer, optimizer: torch.optim.Optimizer | None = None) -> bool:
    """A captured step bypasses Lightning's, and so all that `trainer` would add to it."""
    # A resumed optimiser is fused only if the saved one was.
    is_fused = optimizer is None or optimizer.param_groups[0].get("fused", False)
    return (
        is_fused
        and trainer.strategy.root_device.type == "cuda"
        and trainer.world_size == trainer.accumulate_grad_batches == 1
        and trainer.precision != "16-mixed"
        and not trainer.gradient_clip_val
        and not trainer._detect_anomaly
        and not torch.are_deterministic_algorithms_enabled()
    )


class CapturedStep:
    """Forward pass, backward pass and update.

    `compute_loss` gives the loss and the accuracy, and must not wait for the device. `optimizer`
    must be fused. The learning rate, which all its groups share, is read at every step.
    `after_backward` sees the gradients, and is captured with the rest.
    """

    def __init__(
        self,
        compute_loss: LossFunction,
        optimizer: torch.optim.Optimizer,
        *,
        tf32: bool,
        after_backward: Callable[[], None] = lambda: None,
    ) -> None:
        self.after_backward = after_backward
        self.compute_loss, self.optimizer, self.tf32 = compute_loss, optimizer, tf32
        device = optimizer.param_groups[-1]["params"][0].device
        self._stream = torch.cuda.Stream(device)
        self._learning_rate = torch.zeros((), device=device)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._key: object = None
        self._eager_step_count = 0

    def __call__(self, batch: Batch, constants: object = None) -> Tensor:
        """Take a step, and give its loss and accuracy as (2,), which the next step overwrites.

        A graph fixes Python values, such as the batch-norm momentum. So the step is captured again
        whenever `constants` or the shapes of `batch` change.
        """
        if self._eager_step_count < _WARM_UP_STEP_COUNT:
            self._eager_step_count += 1
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                metrics = self.take_eager_step(batch)
            self._stream.synchronize()
            return metrics
        key = constants, [values.shape for values in batch.values()]
        if self._graph is None or key != self._key:
            self._graph = None  # frees its memory first
            self._graph, self._key = self._capture(batch), key
        for name, values in batch.items():
            self._batch[name].copy_(values)
        self._learning_rate.fill_(self.optimizer.param_groups[0]["lr"])
        self._graph.replay()
        return self._metrics

    def take_eager_step(self, batch: Batch) -> Tensor:
        self.optimizer.zero_grad()
        with allow_tf32(self.tf32):
            loss, accuracy = self.compute_loss(batch)
            with torch.autocast("cuda", enabled=False):
                loss.backward()
        with torch.autocast("cuda", enabled=False):
            self.after_backward()
            self.optimizer.step()
        return torch.stack([loss.detach().float(), accuracy])

    def _capture(self, batch: Batch) -> torch.cuda.CUDAGraph:
        self._batch = {name: values.clone() for name, values in batch.items()}
        graph, groups = torch.cuda.CUDAGraph(), self.optimizer.param_groups
        # The groups are restored, so that a checkpoint still resumes on any device.
        originals = [{key: group[key] for key in ("lr", "capturable")} for group in groups]
        try:
            for group in groups:
                group.update(lr=self._learning_rate, capturable=True)
            with torch.cuda.graph(graph, stream=self._stream):
                self._metrics = self.take_eager_step(self._batch)
        finally:
            for group, original in zip(groups, originals, strict=True):
                group.update(original)
        return graph
