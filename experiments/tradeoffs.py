"""The accuracy of the runs of `experiment=baselines` against their training time and latency.

    python -m experiments.tradeoffs measure RUNS RECORDS   # times the trained networks in RUNS
    python -m experiments.tradeoffs report RECORDS CHART.png

RECORDS is the `--results-directory` of `experiments.record`. `measure` adds `latency.json` to it.
"""

import json
import sys
from pathlib import Path
from statistics import fmean

import torch
from matplotlib.figure import Figure

import octant_cnn
from experiments.benchmarks.batches import generate_batch
from experiments.benchmarks.harness import measure_median_milliseconds
from experiments.benchmarks.passes import BATCH, ONE_CLOUD, build_our_passes
from octant_cnn.io.atomic import write_json
from octant_cnn.reporting.collect import Run, collect_runs
from octant_cnn.reporting.estimates import Estimate
from octant_cnn.reporting.series import group_by
from octant_cnn.runs import provenance

LATENCY_FILE = "latency.json"
BATCH_SIZE = 32
TRAINING_TIME, LATENCY = "Training (min)", "One cloud (ms)"


def collect_runs_by_model(directory: Path) -> dict[str, list[Run]]:
    return group_by(collect_runs(directory).runs, lambda run: run.record.model)


def measure_latencies(runs_directory: Path, records_directory: Path) -> None:
    """Milliseconds for each cloud in one pass of one thread, alone and in a batch."""
    torch.set_num_threads(1)
    milliseconds = {}
    for name, (run, *_) in collect_runs_by_model(runs_directory).items():
        model = octant_cnn.load(run.directory / "model.pt")
        batch = generate_batch("cls", BATCH_SIZE, model.card.preprocessing.points)
        passes = build_our_passes(model.network, batch)
        milliseconds[name] = {
            key: round(measure_median_milliseconds(passes[key], seconds=2) / cloud_count, 3)
            for key, cloud_count in ((ONE_CLOUD, 1), (BATCH, BATCH_SIZE))
        }
    hardware = provenance.describe_hardware(torch.device("cpu"))
    record = {"hardware": hardware, "commit": provenance.get_commit(), "milliseconds": milliseconds}
    write_json(records_directory / LATENCY_FILE, record)


def report_tradeoffs(records_directory: Path, chart_path: Path) -> None:
    """Print a Markdown table, and draw each model's mean and seeds against both costs."""
    latencies = json.loads((records_directory / LATENCY_FILE).read_bytes())["milliseconds"]
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = dict(zip((TRAINING_TIME, LATENCY), figure.subplots(1, 2, sharey=True), strict=True))
    header = ["Model", "Seeds", "Overall accuracy (%)", "Mean class accuracy (%)", "Parameters (M)"]
    header += [TRAINING_TIME, LATENCY, "In a batch (ms)"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for index, (name, runs) in enumerate(collect_runs_by_model(records_directory).items()):
        accuracies, class_accuracies = (
            [100 * run.metrics[key] for run in runs] for key in ("test/oa", "test/macc")
        )
        minutes, latency = fmean(run.record.seconds for run in runs) / 60, latencies[name]
        cells = [f"`{name}`", str(len(runs))]
        cells += [Estimate.from_values(v).format_mean(1) for v in (accuracies, class_accuracies)]
        cells += [f"{runs[0].record.parameters / 1e6:.2f}", f"{minutes:.1f}"]
        print("|", " | ".join([*cells, *(f"{latency[k]:.2f}" for k in (ONE_CLOUD, BATCH))]), "|")
        for axes, cost in zip(panels.values(), (minutes, latency[ONE_CLOUD]), strict=True):
            axes.plot([cost] * len(runs), accuracies, "_", color=f"C{index}")
            axes.plot(cost, fmean(accuracies), "o", color=f"C{index}", label=name)
    for label, axes in panels.items():
        axes.set(xlabel=label, xlim=(0, 1.1 * axes.get_xlim()[1]))
        axes.grid(color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    panels[TRAINING_TIME].set_ylabel("Overall accuracy (%)")
    figure.legend(*panels[LATENCY].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(chart_path, dpi=100)


if __name__ == "__main__":
    {"measure": measure_latencies, "report": report_tradeoffs}[sys.argv[1]](
        *map(Path, sys.argv[2:])
    )
