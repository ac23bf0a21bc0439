"""One cloud through the packaged classifier, beside plain PyTorch and ONNX Runtime."""

from collections.abc import Iterator

import octant_cnn
from experiments.benchmarks.alternatives import ALTERNATIVES
from experiments.benchmarks.batches import generate_batch
from experiments.benchmarks.harness import Row, measure_median_milliseconds
from experiments.benchmarks.passes import ONE_CLOUD, build_our_passes, build_torch_passes


def measure() -> Iterator[Row]:
    model = octant_cnn.load("modelnet40")
    network, batch = model.network, generate_batch("cls", 2, model.card.preprocessing.points)
    ours = measure_median_milliseconds(build_our_passes(network, batch)[ONE_CLOUD])
    yield "one cloud: PreparedNetwork", ours, "ms"
    times = {
        "unprepared": measure_median_milliseconds(build_torch_passes(network, batch)[ONE_CLOUD])
    }
    for name in ("plain", "onnx"):
        with ALTERNATIVES[name](network, batch) as passes:
            times[name] = measure_median_milliseconds(passes[ONE_CLOUD])
    for name, value in times.items():
        yield f"one cloud: {name}", value, f"ms, {value / ours:.2f} x prepared"
    points = batch.inputs["xyz"][0].numpy()
    whole = measure_median_milliseconds(lambda: model.predict(points, up="z"))
    yield f"model.predict, with {model.card.preprocessing.votes} votes", whole, "ms"
