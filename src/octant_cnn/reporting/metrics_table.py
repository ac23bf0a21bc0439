"""Printing the metrics of one run."""

from rich import box
from rich.columns import Columns
from rich.table import Table

from octant_cnn.console import out
from octant_cnn.reporting.escaping import escape_unprintable

_METRIC_LABELS = {
    "oa": "overall accuracy",
    "macc": "mean class accuracy",
    "miou": "mean IoU over the classes present",
    "sampled_miou": "mean IoU on a sample of each block",
    "instance_miou": "mean IoU over shapes",
    "class_miou": "mean IoU over categories",
    "iou_3d": "mean 3D IoU with the labels",
    "iou_3d/Car": "the same for cars",
}
_DIFFICULTIES = ("easy", "moderate", "hard")


def print_metrics(metrics: dict[str, float]) -> None:
    """Print each split's headline metrics in percent, then the per-class test metrics."""
    table = Table("split", "metric", "%", box=box.SIMPLE_HEAD)
    table.columns[2].justify = "right"
    for key, value in metrics.items():
        split, name = key.split("/", 1)
        if name in _METRIC_LABELS:
            table.add_row(split, _METRIC_LABELS[name], f"{100 * value:.2f}")
        elif name.startswith("robustness/"):
            table.add_row(split, name.replace("/", " "), f"{100 * value:.2f}")
        elif "/3d/" in name and name.endswith("/easy"):
            category, _, recall, _ = name.split("/")
            levels = [metrics[key.removesuffix("easy") + level] for level in _DIFFICULTIES]
            title = f"{category} 3D AP, {recall}: {' / '.join(_DIFFICULTIES)}"
            table.add_row(split, title, " / ".join(f"{100 * level:5.2f}" for level in levels))
    out.print(table)
    for prefix, title in (("test/iou/", "IoU"), ("test/accuracy/", "Accuracy")):
        cells = [
            f"{escape_unprintable(key.removeprefix(prefix))}: {100 * value:.1f}"
            for key, value in metrics.items()
            if key.startswith(prefix)
        ]
        if cells:
            out.print(
                f"{title} of each class, in percent:", Columns(cells, padding=(0, 3)), "", sep="\n"
            )
            return
