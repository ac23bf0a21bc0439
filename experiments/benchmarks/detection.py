"""A frame from its frustums to its boxes, with the four full-size detectors."""

from collections.abc import Collection, Iterator
from functools import partial

from experiments.benchmarks.batches import generate_batch, load_demo_streets
from experiments.benchmarks.harness import Row, measure_median_milliseconds
from experiments.benchmarks.models import MODELS, Case
from experiments.benchmarks.passes import warm_up_network
from octant_cnn.inference.boxes import detect_boxes
from octant_cnn.runs.sizing import build_architecture

_SECONDS = 1.0


def measure(
    device: str = "cpu", model: Collection[str] = MODELS, budget: Collection[str] = ("full",)
) -> Iterator[Row]:
    """The frame is the generated street with the median number of frustums."""
    frustums = load_demo_streets().test
    frames = sorted(map(frustums.get_frustum_indices, range(len(frustums.frames))), key=len)
    frame = frames[len(frames) // 2]
    for case in (Case("det", name, budget_name) for budget_name in budget for name in model):
        config = case.build_config()
        batch = generate_batch("det", len(frame), config.points, device=device)
        network = warm_up_network(build_architecture(config).build().to(device), batch).eval()
        infer = partial(detect_boxes, network, frustums, frame, config.points)
        title = f"one frame of {len(frame)} frustums, budget={case.budget}: {case.model}"
        yield title, measure_median_milliseconds(infer, device, _SECONDS), "ms"
