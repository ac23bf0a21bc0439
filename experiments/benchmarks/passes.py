"""The three passes of a network that are timed: a training step, a batch, and one cloud."""

import copy
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from experiments.benchmarks.batches import Batch
from experiments.benchmarks.harness import measure_median_milliseconds
from experiments.benchmarks.memory import track_peak_memory
from octant_cnn.models.detector import Detection
from octant_cnn.nn import PreparedNetwork
from octant_cnn.tasks.detection_loss import compute_loss_terms, sum_loss_terms

TRAINING, BATCH, ONE_CLOUD = PASSES = "training", "batch", "single"
MEMORY = "memory"
TITLES = {
    TRAINING: "training step",
    BATCH: "batch inference",
    ONE_CLOUD: "one cloud",
    MEMORY: "memory added by training",
}

Passes = dict[str, Callable[[], Any]]


def _compute_loss(outputs: Tensor | Detection, targets: dict[str, Tensor]) -> Tensor:
    if isinstance(outputs, Detection):
        return sum_loss_terms(compute_loss_terms(*outputs[:3], targets))
    return nn.functional.cross_entropy(outputs.flatten(0, -2), targets["label"].flatten())


def _build_training_step(network: nn.Module, batch: Batch) -> Callable[[], None]:
    # With a learning rate of 0 the weights do not change. Fitted to one batch, they would give
    # more zeros after ReLU, which our kernels skip.
    optimizer = torch.optim.AdamW(network.parameters(), lr=0, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        _compute_loss(network(**batch.inputs), batch.targets).backward()
        optimizer.step()

    return step


def warm_up_network(network: nn.Module, batch: Batch) -> nn.Module:
    """Take one step, which loads the kernels and sets the statistics to those of `batch`."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1.0
    _build_training_step(network.train(), batch)()
    network.zero_grad()
    return network


def build_inference_passes(infer: Callable[..., Any], inputs: dict[str, Any]) -> Passes:
    first_cloud = {name: values[:1] for name, values in inputs.items()}
    return {BATCH: partial(infer, **inputs), ONE_CLOUD: partial(infer, **first_cloud)}


def build_torch_passes(
    network: nn.Module, batch: Batch, wrap: Callable[[nn.Module], Any] = lambda network: network
) -> Passes:
    """They run on copies, so that each implementation starts from the same network."""
    trained, frozen = (wrap(copy.deepcopy(network).train(mode)) for mode in (True, False))
    inference = build_inference_passes(torch.no_grad()(frozen.__call__), batch.inputs)
    return {TRAINING: _build_training_step(trained, batch)} | inference


def build_our_passes(network: nn.Module, batch: Batch) -> Passes:
    """One cloud runs on a `PreparedNetwork`, as its alternatives run on an export or a graph."""
    prepared = build_inference_passes(PreparedNetwork(network), batch.inputs)
    return build_torch_passes(network, batch) | {ONE_CLOUD: prepared[ONE_CLOUD]}


def time_passes(
    passes: Passes, pass_names: Collection[str], device: str, seconds: float
) -> dict[str, float]:
    """Milliseconds for each chosen pass that there is, and with training its MEMORY in MB."""
    results = {}
    for name in (name for name in passes if name in pass_names):
        get_added_memory = track_peak_memory(device) if name == TRAINING else None
        results[name] = measure_median_milliseconds(passes[name], device, seconds)
        if get_added_memory:
            results[MEMORY] = get_added_memory()
    return {name: results[name] for name in TITLES if name in results}
