"""Table 11: the size, FLOPs, latency and memory of a full-size semantic network."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from octant_cnn.console import out
from octant_cnn.data.synthetic.datamodules import SyntheticSceneDataModule
from octant_cnn.models.complexity import count_multiply_adds, count_parameters
from octant_cnn.reporting.record import ComplexityRecord
from octant_cnn.runs import provenance
from octant_cnn.runs.applicability import check_measurement
from octant_cnn.runs.code_fingerprint import get_code_fingerprint
from octant_cnn.runs.config import compose
from octant_cnn.runs.run_config import RunConfig
from octant_cnn.runs.selection import StoredResult, select_directory
from octant_cnn.runs.sizing import build_network
from octant_cnn.runs.training import Outcome

_REPEATS = 7


def _measure_peak_megabytes(run: Callable[[], object]) -> float:
    """The peak memory of tensors during `run()`, from the profiler's record."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs its start and stop
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        run()
    assert profile.kineto_results is not None
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return float(np.cumsum([0, *changes]).max()) / 1e6


def _read_result(directory: Path) -> StoredResult | None:
    if not (path := directory / ComplexityRecord.file_name).exists():
        return None
    return StoredResult(directory, ComplexityRecord.read(directory).code_fingerprints, path)


@torch.no_grad()
def measure(config: RunConfig) -> Outcome:
    """Measure the model that `config` names on the CPU, at the paper's size whatever its budget."""
    check_measurement(config)
    model = config.model.name
    selection = select_directory(
        config.output_directory / f"complexity-{model}",
        _read_result,
        fingerprint=get_code_fingerprint(),
        reuse=config.reuse,
        allow_siblings=True,
    )
    selection.log_notice()
    directory = selection.directory
    if not selection.is_finished:
        full_config = RunConfig.from_hydra(compose(["task=semseg", f"model={model}"]))
        network = build_network(full_config).eval()
        datamodule = SyntheticSceneDataModule(block_size=2.0, limit=1, points=full_config.points)
        datamodule.setup()
        batch = datamodule.build_training_batch(np.zeros(1, int), np.random.default_rng(0))
        inputs = torch.from_numpy(batch["xyz"]) / 2, torch.from_numpy(batch["features"])
        multiply_adds, seconds = count_multiply_adds(network, *inputs), []
        for _ in range(_REPEATS):
            start = time.perf_counter()
            network(*inputs)
            seconds.append(time.perf_counter() - start)
        weight_megabytes = sum(tensor.nbytes for tensor in network.state_dict().values()) / 1e6
        ComplexityRecord(
            model=model,
            parameters=count_parameters(network),
            flops=2 * multiply_adds,
            points=full_config.points,
            latency_ms=1000 * statistics.median(seconds),
            memory_mb=weight_megabytes + _measure_peak_megabytes(lambda: network(*inputs)),
            code_fingerprints=[get_code_fingerprint()],
            commit=provenance.get_commit(),
            hardware=provenance.describe_hardware(torch.device("cpu")),
        ).write(directory)
    out.print(f"The size and speed of {model} are in {directory}")
    return Outcome(directory)
