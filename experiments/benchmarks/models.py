"""Every model on every task, and the classifier's ablations, beside the other ways to run them.

A pass meets its target at twice the speed of the fastest alternative, or at 75% of the limit.
Compiling takes minutes for each case, and exporting to ONNX some seconds.
"""

import traceback
from collections.abc import Collection, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import torch
import yaml
from torch import Tensor

from experiments.benchmarks.alternatives import ALTERNATIVES
from experiments.benchmarks.batches import generate_batch
from experiments.benchmarks.harness import Row, format_verdict
from experiments.benchmarks.limit import compute_limit_milliseconds, measure_matmul_rows
from experiments.benchmarks.passes import (
    BATCH,
    MEMORY,
    ONE_CLOUD,
    PASSES,
    TITLES,
    Passes,
    build_our_passes,
    time_passes,
    warm_up_network,
)
from octant_cnn.models.detector import Detection
from octant_cnn.runs.config import CONFIG_DIR, compose
from octant_cnn.runs.run_config import RunConfig
from octant_cnn.runs.sizing import build_architecture
from octant_cnn.task_specs import TASK_SPECS


def _changes_the_network(path: Path) -> bool:
    return "encoder" in yaml.safe_load(path.read_bytes()).get(path.stem, {})


TASKS = tuple(TASK_SPECS)
MODELS = ("octant_cnn", "pointnet", "pointnet2", "pointsift")
_ABLATION_FILES = sorted(Path(CONFIG_DIR, "ablation").glob("*.yaml"))
ABLATIONS = ("none", *(path.stem for path in _ABLATION_FILES if _changes_the_network(path)))
RECIPES = {"full": "paper", "cpu": "modern", "smoke": "paper"}  # for each budget
CHOICES = {
    "task": TASKS,
    "model": MODELS,
    "ablation": ABLATIONS,
    "budget": tuple(RECIPES),
    "passes": PASSES,
    "against": tuple(ALTERNATIVES),
}
TARGET_RATIO, TARGET_FRACTION = 2, 0.75

_SECONDS = 0.25
_FULL_BATCH_POINTS = 8192
_TOLERANCE = 0.02  # a deep, fresh network magnifies rounding to a tenth of this


class Case(NamedTuple):
    task: str
    model: str
    budget: str
    ablation: str = "none"

    def build_config(self) -> RunConfig:
        overrides = [f"{key}={value}" for key, value in self._asdict().items()]
        return RunConfig.from_hydra(compose([*overrides, f"recipe={RECIPES[self.budget]}"]))

    def is_measured(self) -> bool:
        """Ablations are measured on the classifier that the paper's tables change."""
        ablated = "pointsift" if self.ablation == "t_net" else "octant_cnn"
        return self.ablation == "none" or (self.task, self.model) == ("cls", ablated)


def measure(
    task: Collection[str] = TASKS,
    model: Collection[str] = MODELS,
    ablation: Collection[str] = ABLATIONS,
    budget: Collection[str] = ("full", "cpu"),
    passes: Collection[str] = PASSES,
    against: Collection[str] = tuple(ALTERNATIVES),
) -> Iterator[Row]:
    yield from measure_matmul_rows("cpu")
    cases = (Case(t, m, b, a) for a, b, t, m in product(ablation, budget, task, model))
    failed = []
    for case in filter(Case.is_measured, cases):
        try:
            yield from measure_case(case, passes, against)
        except Exception:
            traceback.print_exc()
            failed.append(case)
    if failed:
        raise RuntimeError(f"failed: {failed}")


def measure_case(
    case: Case, pass_names: Collection[str], against: Collection[str]
) -> Iterator[Row]:
    config = case.build_config()
    batch_size, point_count = config.batch_size, config.points
    if case.budget == "full":
        batch_size = _FULL_BATCH_POINTS // point_count
    batch = generate_batch(
        case.task, batch_size, point_count, config.dataset_options.get("block_size")
    )
    torch.manual_seed(0)
    network = warm_up_network(build_architecture(config).build(), batch)
    limits = compute_limit_milliseconds(network, batch)
    our_passes = build_our_passes(network, batch)
    ours, others = time_passes(our_passes, pass_names, "cpu", _SECONDS), {}
    # The outputs of the first chosen inference are compared: any other would be compiled too.
    compared = next((name for name in (BATCH, ONE_CLOUD) if name in pass_names), None)
    expected = our_passes[compared]() if compared else None
    for name in against:
        with ALTERNATIVES[name](network, batch) as passes:
            others[name] = time_passes(passes, pass_names, "cpu", _SECONDS)
            if compared in passes:
                _require_equal_outputs(passes, compared, expected, f"{case}: {name}")

    ablation = "" if case.ablation == "none" else f", ablation={case.ablation}"
    title = (
        f"{case.task}, {case.model}{ablation}, budget={case.budget}, {batch_size} x {point_count}"
    )
    for pass_name, value in ours.items():
        alternative_times = {
            name: results[pass_name] for name, results in others.items() if pass_name in results
        }
        if pass_name == MEMORY:  # under torch.compile, the compiler's own would be counted
            remarks = (
                f"MB, plain {alternative_times['plain']:,.0f} MB"
                if "plain" in alternative_times
                else "MB"
            )
        else:
            remarks = f"ms, {format_comparison(value, alternative_times, limits[pass_name])}"
        yield f"{title}: {TITLES[pass_name]}", value, remarks


def format_comparison(ours: float, alternative_times: dict[str, float], limit: float) -> str:
    """The fraction of the limit, each alternative's time over ours, and a verdict."""
    fraction = limit / ours
    ratios = {
        name: alternative_times[name] / ours
        for name in sorted(alternative_times, key=alternative_times.__getitem__)
    }
    remarks = [
        f"{fraction:4.0%} of the limit",
        *(f"{n} {ratio:.2f} x" for n, ratio in ratios.items()),
    ]
    met = fraction >= TARGET_FRACTION or min(ratios.values(), default=0) >= TARGET_RATIO
    return ", ".join(remarks) + (f": {format_verdict(met)}" if met or ratios else "")


def _flatten_outputs(outputs: Tensor | Detection) -> Tensor:
    parts = outputs[:3] if isinstance(outputs, Detection) else [outputs]
    return torch.cat([part.flatten(1) for part in parts], dim=1)


def _require_equal_outputs(
    passes: Passes, name: str, expected: Tensor | Detection, subject: str
) -> None:
    """The median over clouds counts, as rounding may flip a detector's mask, and so move a box."""
    actual, expected = _flatten_outputs(passes[name]()), _flatten_outputs(expected)
    error = ((actual - expected).norm(dim=1) / expected.norm(dim=1)).median()
    if not error < _TOLERANCE:
        raise RuntimeError(f"{subject} gives other outputs than ours, by {error:.1e} of their size")
