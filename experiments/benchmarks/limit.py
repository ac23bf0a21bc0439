"""The limit: a network's nominal FLOPs at the machine's best rate for float32 matrix products."""

from functools import cache, partial

import torch
from torch import nn

from experiments.benchmarks.batches import Batch
from experiments.benchmarks.harness import Row, measure_seconds
from experiments.benchmarks.passes import BATCH, ONE_CLOUD, TRAINING
from octant_cnn.models.complexity import count_multiply_adds

_MATMUL_SHAPES = ((4096, 2048, 1024), (8192, 1024, 128), (2048, 512, 512))  # rows, inputs, outputs
_REPEAT_COUNT = 5


@cache
def measure_matmul_rates(device: str) -> dict[str, float]:
    """The best GFLOP/s of each matrix product method. Which is faster depends on the processor."""
    rates: dict[str, float] = {}
    for row_count, input_count, output_count in _MATMUL_SHAPES:
        values, weight = (
            torch.randn(count, input_count, device=device) for count in (row_count, output_count)
        )
        methods = {"torch.mm": partial(torch.mm, values, weight.T)}
        if device == "cpu":  # on a GPU, a convolution rounds to TF32
            image = values.view(1, -1, 64, input_count).permute(0, 3, 1, 2)
            methods["oneDNN's 1x1 convolution"] = partial(
                torch.conv2d, image, weight[..., None, None]
            )
        for name, multiply in methods.items():
            best = min(measure_seconds(multiply, device) for _ in range(_REPEAT_COUNT))
            rates[name] = max(
                rates.get(name, 0), 2e-9 * row_count * input_count * output_count / best
            )
    return rates


def measure_matmul_rows(device: str) -> list[Row]:
    return [
        (f"matrix product: {n}", rate, "GFLOP/s")
        for n, rate in measure_matmul_rates(device).items()
    ]


def compute_limit_milliseconds(network: nn.Module, batch: Batch) -> dict[str, float]:
    """For each kind of pass. A backward pass counts as two forward passes."""
    xyz = batch.inputs["xyz"]
    first_cloud = {name: tensor[:1] for name, tensor in batch.inputs.items()}
    rate = max(measure_matmul_rates(xyz.device.type).values())
    cloud_milliseconds = 2e-6 * count_multiply_adds(network, **first_cloud) / rate
    return {
        TRAINING: 3 * len(xyz) * cloud_milliseconds,
        BATCH: len(xyz) * cloud_milliseconds,
        ONE_CLOUD: cloud_milliseconds,
    }
