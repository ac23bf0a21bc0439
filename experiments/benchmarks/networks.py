"""The full-size Octant-CNN networks beside plain PyTorch as it is usually written, in float32."""

from collections.abc import Collection, Iterator

import torch

from experiments.benchmarks.batches import generate_batch
from experiments.benchmarks.harness import Row
from experiments.benchmarks.limit import compute_limit_milliseconds, measure_matmul_rows
from experiments.benchmarks.passes import (
    MEMORY,
    PASSES,
    TITLES,
    TRAINING,
    build_torch_passes,
    time_passes,
    warm_up_network,
)
from experiments.benchmarks.textbook.networks import SIZES, PlainOctantCnn
from octant_cnn import build_network, ops

BATCHES = {"cls": (16, 1024), "partseg": (8, 2048), "semseg": (4, 4096)}  # clouds and points
OURS, PLAIN, MIXED = "ours", "plain PyTorch", "plain layers, our searches"
_SECONDS = 1.0


def measure(
    device: str = "cpu", task: Collection[str] = tuple(BATCHES), passes: Collection[str] = PASSES
) -> Iterator[Row]:
    yield from measure_matmul_rows(device)
    for name in filter(BATCHES.__contains__, task):
        yield from _measure_task(name, passes, device)


def _measure_task(task: str, pass_names: Collection[str], device: str) -> Iterator[Row]:
    batch_size, point_count = BATCHES[task]
    batch = generate_batch(task, batch_size, point_count, device=device)
    torch.manual_seed(0)
    ours = warm_up_network(build_network([f"task={task}"]).to(device), batch)
    limits = compute_limit_milliseconds(ours, batch)
    mixed = PlainOctantCnn(SIZES[task], ops).to(device, memory_format=torch.channels_last)
    plain = PlainOctantCnn(SIZES[task]).to(device, memory_format=torch.channels_last)
    plain.load_state_dict(warm_up_network(mixed, batch).state_dict())
    results = {
        name: time_passes(build_torch_passes(network, batch), pass_names, device, _SECONDS)
        for name, network in {OURS: ours, PLAIN: plain, MIXED: mixed}.items()
    }
    for pass_name, value in results[OURS].items():
        title = f"{task}, {batch_size} x {point_count}: {TITLES[pass_name]}"
        unit = "MB" if pass_name == MEMORY else "ms"
        yield f"{title}: {OURS}", value, unit
        for name in PLAIN, MIXED:
            baseline_value = results[name][pass_name]
            yield f"{title}: {name}", baseline_value, f"{unit}, {baseline_value / value:.2f} x ours"
        if pass_name in limits:
            yield (
                f"{title}: the limit",
                limits[pass_name],
                f"ms, {limits[pass_name] / value:.0%} reached",
            )
        if pass_name == TRAINING and device != "cpu":
            yield f"{title}: our rate", 1000 * batch_size / value, "clouds/s"
