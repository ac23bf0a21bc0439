"""The full classifier's training step in a CUDA graph, beside plain PyTorch given the same means.

Every contender multiplies in TF32 and has a fused optimiser. The best plain one is also compiled,
searches included, and captured.
"""

from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace

import torch
from torch import Tensor, nn

from experiments.benchmarks.batches import generate_batch
from experiments.benchmarks.harness import Row, measure_median_milliseconds
from experiments.benchmarks.textbook import searches
from experiments.benchmarks.textbook.networks import SIZES, PlainOctantCnn
from octant_cnn import build_network
from octant_cnn.optim.cuda_graph import CapturedStep

BATCH_SIZE, POINT_COUNT = 16, 1024
OURS = "ours"
_STEPS_PER_TIMING = 10


def _advance_sampling(by_axis: Tensor, gaps: Tensor, latest: Tensor) -> tuple[Tensor, Tensor]:
    center = by_axis.gather(2, latest[:, None, None].expand(-1, 3, 1))
    x, y, z = (by_axis - center).square().unbind(1)
    gaps = torch.minimum(gaps, x + y + z)
    return gaps, gaps.argmax(dim=1)


def _build_compiled_plain_network() -> nn.Module:
    """Sampling compiles one iteration, since unrolling its 640 would take far too long."""
    advance = torch.compile(_advance_sampling, dynamic=False)

    @torch.no_grad()
    def sample(xyz: Tensor, count: int) -> Tensor:
        by_axis = xyz.mT.contiguous()
        gaps = torch.full_like(by_axis[:, 0], torch.inf)
        chosen = [torch.zeros(len(xyz), dtype=torch.int64, device=xyz.device)]
        for _ in range(1, count):
            gaps, latest = advance(by_axis, gaps, chosen[-1])
            chosen.append(latest)
        return torch.stack(chosen, dim=1)

    compiled = SimpleNamespace(
        octant_neighbors=torch.compile(searches.octant_neighbors, dynamic=False),
        ball_query=torch.compile(searches.ball_query, dynamic=False),
        farthest_point_sample=sample,
        knn=searches.knn,
    )
    network = PlainOctantCnn(SIZES["cls"], compiled)
    for module in (network.t_net, *network.blocks, network.head):
        module.compile(dynamic=False)
    return network


def build_step(network: nn.Module, *, captured: bool, tf32: bool = True) -> Callable[[], object]:
    """One training step on a fixed batch, after those that compile and capture it."""
    inputs, targets = generate_batch("cls", BATCH_SIZE, POINT_COUNT, device="cuda")
    network.to("cuda", memory_format=torch.channels_last)

    def compute_loss(batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        loss = nn.functional.cross_entropy(network(batch["xyz"]), batch["label"])
        return loss, loss.detach()

    optimizer = torch.optim.AdamW(network.parameters(), lr=0, fused=True)
    step = CapturedStep(compute_loss, optimizer, tf32=tf32)
    take_step = partial(step if captured else step.take_eager_step, inputs | targets)
    for _ in range(3):
        take_step()
    return take_step


def build_steps() -> dict[str, Callable[[], object]]:
    return {
        OURS: build_step(build_network(["task=cls"]), captured=True),
        "ours, tf32=false": build_step(build_network(["task=cls"]), captured=True, tf32=False),
        "ours, not captured": build_step(build_network(["task=cls"]), captured=False),
        "plain PyTorch": build_step(PlainOctantCnn(SIZES["cls"]), captured=False),
        "plain PyTorch, compiled and captured": build_step(
            _build_compiled_plain_network(), captured=True
        ),
    }


def time_step(take_step: Callable[[], object]) -> float:
    """Milliseconds a step, with the host running ahead of the device as it does in training."""

    def take_steps() -> None:
        for _ in range(_STEPS_PER_TIMING):
            take_step()

    return measure_median_milliseconds(take_steps, "cuda", 0.5) / _STEPS_PER_TIMING


def compare_steps(steps: dict[str, Callable[[], object]]) -> Iterator[Row]:
    title = f"cls, {BATCH_SIZE} x {POINT_COUNT}: training step"
    times = {name: time_step(step) for name, step in steps.items()}
    for name, value in times.items():
        rate = f"{1000 * BATCH_SIZE / value:,.0f} clouds/s"
        yield f"{title}: {name}", value, f"ms, {rate}, {value / times[OURS]:.2f} x ours"


def measure(device: str = "cpu") -> Iterator[Row]:
    if device == "cuda":
        yield from compare_steps(build_steps())
