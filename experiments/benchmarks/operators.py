"""Each fused layer, forward and backward, beside its reference implementation."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

from experiments.benchmarks.batches import generate_batch
from experiments.benchmarks.harness import Row, measure_median_milliseconds
from octant_cnn import ops

SIZES = ((2, 256, 32), (16, 1024, 128))  # clouds, points and channels
_SECONDS = 0.2


def measure(device: str = "cpu") -> Iterator[Row]:
    for batch_size, point_count, channels in SIZES:
        layers, leaves = _build_layers(batch_size, point_count, channels, device)
        for name, layer in layers.items():
            function = partial(_run_forward_and_backward, layer, leaves, torch.randn_like(layer()))
            ours = measure_median_milliseconds(function, device, _SECONDS)
            with ops.plain_only():
                reference = measure_median_milliseconds(function, device, _SECONDS)
            title = f"{batch_size} x {point_count} points, {channels} channels: {name}"
            yield title, ours, f"ms, reference {reference / ours:.2f} x"


def _run_forward_and_backward(
    layer: Callable[[], Tensor], leaves: list[Tensor], gradient: Tensor
) -> None:
    torch.autograd.grad(layer(), leaves, gradient, allow_unused=True)


def _build_layers(
    batch_size: int, point_count: int, channels: int, device: str
) -> tuple[dict[str, Callable[[], Tensor]], list[Tensor]]:
    """The layers on a surface's real neighbours and on features after ReLU, and their inputs."""
    xyz = generate_batch("cls", batch_size, point_count, device=device).inputs["xyz"]
    centers = ops.gather(xyz, ops.farthest_point_sample(xyz, point_count // 2))
    octants, balls = ops.octant_neighbors(xyz), ops.ball_query(xyz, centers, 0.2, 32)
    random = partial(torch.randn, device=device)
    features, coarse = (
        random(batch_size, n, channels).relu() for n in (point_count, point_count // 2)
    )
    weight, slot_weights = random(channels, channels), random(8 * channels, channels)
    norm = nn.BatchNorm1d(channels, device=device)
    leaves = [xyz, features, coarse, weight, slot_weights, *norm.parameters()]
    layers = {
        "linear_sum": lambda: ops.linear_sum([ops.Term(features, weight)]),
        "linear_sum, 8 neighbours": lambda: ops.linear_sum(
            [ops.Term(features, slot_weights, ops.Neighbors(octants, point_count))]
        ),
        "batch_norm": lambda: ops.batch_norm(features, norm),
        "linear_norm_max": lambda: ops.linear_norm_max(features, weight, norm),
        "gather_max": lambda: ops.gather_max(features, balls),
        "interpolate, with its search": lambda: ops.interpolate(coarse, centers, xyz),
        "offsets": lambda: ops.compute_offsets(xyz, xyz, octants),
    }
    return layers, [leaf.requires_grad_() for leaf in leaves]
