"""Generated run directories, for the tests and the benchmark of reports."""

import csv
import hashlib
import json
from itertools import count, islice

import numpy as np

from octant_cnn.reporting.published import TABLE_NAMES, load_published_table
from octant_cnn.reporting.record import ComplexityRecord, RunRecord
from octant_cnn.reporting.samples import Sample, save_samples

DATASETS = {"cls": "modelnet40", "partseg": "shapenetpart", "semseg": "s3dis", "det": "kitti"}
ROOM_CLASSES = [column.label for column in load_published_table("table3").columns[2:]]
CUBE = np.array([(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))], float)


def list_table_runs(name):
    """The runs that a table needs for one seed."""
    table = load_published_table(name)
    return [run for row in table.rows for run in table.list_run_specs(row)]


def _hash_settings(*settings):
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:12]


def write_run(
    root,
    metrics,
    *,
    name=None,
    confusion=None,
    unnamed_setting=None,
    code_fingerprints=("f00df00df00df00d",),
    commit="0123abc",
    parameters=1000,
    flops=None,
    **changes,
):
    """A finished run. `metrics` may be a bare overall accuracy; `confusion` is (names, matrix)."""
    task = changes.get("task", "cls")
    settings = {
        "task": task,
        "model": "octant_cnn",
        "ablation": [],
        "recipe": "paper",
        "budget": "cpu",
        "seed": 0,
        "test_area": None,
        "dataset": DATASETS[task],
        "data_description": "generated metrics",
        "data_fingerprint": _hash_settings(task),
        "overrides": [],
    } | changes
    trained = [a for a in settings["ablation"] if not a.startswith(("turn_", "no_voting"))]
    record = RunRecord(
        id=_hash_settings(settings, unnamed_setting),
        training_id=_hash_settings(settings | {"ablation": trained}, unnamed_setting),
        series_id=_hash_settings(settings | {"seed": None, "test_area": None}, unnamed_setting),
        epochs=16,
        parameters=parameters,
        flops=flops,
        code_fingerprints=list(code_fingerprints),
        commit=commit,
        versions={"torch": "2.13.0"},
        hardware="2 cores",
        seconds=90.0,
        **settings,
    )
    directory = root / (
        name or f"{task}-{record.model}-{_hash_settings(record.id, code_fingerprints, commit)}"
    )
    record.write(directory)
    if confusion:
        content = {"class_names": confusion[0], "matrix": np.asarray(confusion[1]).tolist()}
        (directory / "confusion.json").write_text(json.dumps(content))
    metrics = metrics if isinstance(metrics, dict) else {"test/oa": metrics}
    (directory / "metrics.json").write_text(json.dumps(metrics))
    return directory


def write_seeds(root, accuracies, **changes):
    return [write_run(root, value, seed=seed, **changes) for seed, value in enumerate(accuracies)]


def write_complexity(directory, **changes):
    values = {
        "model": "octant_cnn",
        "parameters": 4_314_957,
        "flops": 2_420_000_000,
        "points": 4096,
        "latency_ms": 40.0,
        "memory_mb": 55.0,
        "hardware": "2 cores",
    }
    ComplexityRecord(**values | changes).write(directory)


def write_history(directory, epochs=16):
    rows = [f"{e},{2 / (e + 1)},{1 - 0.7 / (e + 1)},{0.5 if e % 2 else ''}" for e in range(epochs)]
    (directory / "metrics.csv").write_text(
        "\n".join(["epoch,train/loss,train/accuracy,val/oa", *rows])
    )


def generate_samples(task, point_count=500, sample_count=1, title="example"):
    """Samples of the kinds that a run of this task keeps, labelled with classes 0 to 2."""
    rng = np.random.default_rng(0)
    xyz = rng.random((point_count, 3)) * (5, 4, 3)
    truth = 2 - xyz[:, 2].astype(int)
    labels = {"truth": truth, "prediction": np.where(xyz[:, 0] < 1, 1, truth)}
    fields = {
        "cls": {"kind": "mistake"},
        "partseg": {"kind": "parts", **labels},
        "semseg": {"kind": "room", "colors": xyz * 50, **labels},
        "det": {
            "kind": "scan",
            "true_boxes": CUBE[None] + 1,
            "predicted_boxes": CUBE[None] + 1.3,
            "image": np.tile(rng.integers(0, 255, (375, 1242, 1), dtype=np.uint8), 3),
            "true_image_boxes": (CUBE[None, :, :2] + 0.3 * CUBE[:, 2:]) * 120 + 100,
            "predicted_image_boxes": (CUBE[None, :, :2] + 0.3 * CUBE[:, 2:]) * 120 + 130,
        },
    }[task]
    samples = [Sample(title=title, xyz=xyz, **fields)] * sample_count
    if task == "cls":
        neighbors = {"octant_neighbors": np.arange(1, 9), "nearest_neighbors": np.arange(9, 17)}
        samples.append(Sample(kind="neighbors", title=title, xyz=xyz, center=0, **neighbors))
    return samples


def write_study(root, run_count):
    """The runs of all the tables, seed after seed."""
    rng = np.random.default_rng(0)
    specs = {repr(spec): spec for name in TABLE_NAMES[:-1] for spec in list_table_runs(name)}
    ordered = [list(specs.values())[i] for i in rng.permutation(len(specs))]
    directories = []
    for seed, spec in islice(((seed, spec) for seed in count() for spec in ordered), run_count):
        table = load_published_table(TABLE_NAMES[list(DATASETS).index(spec.task)])
        metrics = {column.key: rng.uniform(0.8, 0.83) for column in table.columns}
        names = {"cls": [f"class {i}" for i in range(40)], "semseg": ROOM_CLASSES}.get(spec.task)
        confusion = names and (names, rng.poisson(1 + 200 * np.eye(len(names))))
        directories.append(
            write_run(root, metrics, confusion=confusion, seed=seed, **spec._asdict())
        )
    for spec in list_table_runs("table11"):
        write_complexity(root / f"complexity-{spec.model}", model=spec.model)
    return directories


def add_samples(directory, class_names=ROOM_CLASSES, **options):
    save_samples(
        directory, generate_samples(RunRecord.read(directory).task, **options), class_names
    )


def read_cells(root, table):
    """The lines of `report.csv` for one table."""
    with (root / "report.csv").open(encoding="utf-8", newline="") as file:
        return [line for line in csv.DictReader(file) if line["table"] == table]


def read_cell(root, table, row, column):
    (cell,) = [c for c in read_cells(root, table) if (c["row"], c["column"]) == (row, column)]
    return cell
