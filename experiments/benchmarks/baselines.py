"""The full-size DGCNN and PointNeXt-S classifiers beside the same networks in plain PyTorch."""

from collections.abc import Iterator

import torch

from experiments.benchmarks.batches import generate_batch
from experiments.benchmarks.harness import Row
from experiments.benchmarks.passes import TITLES, TRAINING, build_torch_passes, time_passes
from experiments.benchmarks.textbook.baselines import PLAIN_BASELINES
from octant_cnn import build_network

BATCH_SIZE, POINT_COUNT = 16, 1024
_SECONDS = 1.0


def measure(device: str = "cpu") -> Iterator[Row]:
    batch = generate_batch("cls", BATCH_SIZE, POINT_COUNT, device=device)
    for name, plain_class in PLAIN_BASELINES.items():
        networks = (
            build_network([f"model={name}"]).to(device),
            plain_class().to(device, memory_format=torch.channels_last),
        )
        ours, plain = (
            time_passes(build_torch_passes(network, batch), [TRAINING], device, _SECONDS)[TRAINING]
            for network in networks
        )
        title = f"{name}, {BATCH_SIZE} x {POINT_COUNT}: {TITLES[TRAINING]}"
        yield f"{title}: ours", ours, "ms"
        yield f"{title}: plain PyTorch", plain, f"ms, {plain / ours:.2f} x ours"
