"""Segmentation and classification of point-cloud files."""

import csv
import errno
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import numpy as np

from octant_cnn.cli.prediction.job import DEFAULT_OUTPUT_DIRECTORY, PredictionJob
from octant_cnn.console import create_progress_bar, out
from octant_cnn.errors import InputError
from octant_cnn.inference.model import Model
from octant_cnn.inference.prediction import Prediction
from octant_cnn.inference.reading import read_model_chunks
from octant_cnn.inference.scenes import ProgressCallback
from octant_cnn.io.atomic import write_json
from octant_cnn.io.clouds import check_writable
from octant_cnn.io.clouds.formats import LAS_SUFFIXES, READABLE_SUFFIXES
from octant_cnn.io.clouds.label_fields import LabelFields
from octant_cnn.io.clouds.listing import is_scan_collection, list_scan_files
from octant_cnn.io.clouds.writing import get_labelled_name, write_labelled_chunks
from octant_cnn.io.text import escape_spreadsheet_cell

_MAX_SHOWN_CLASS_COUNT = 8


def label_files(
    job: PredictionJob,
    category: str | None,
    las_classification: bool | None,
    **unet_options: Any,
) -> None:
    """Write each input again, with a label and a confidence for each point.

    A `las_classification` of None is the model's own default, for the results in LAS.
    `unet_options` are the `height_above_ground` and the `votes` of `Model.predict`.
    """
    model, targets = job.model, _get_targets(job)
    category_index = model.get_category_index(category)
    model.check_unet_options(**unet_options)
    job.protect_inputs(list_scan_files(*targets))

    def label_file(path: Path) -> None:
        target = targets[path]
        is_las = target.suffix.lower() in LAS_SUFFIXES
        fills_las = (
            model.card.las_classification and is_las
            if las_classification is None
            else las_classification
        )
        job_hash = job.compute_hash(
            list_scan_files(path, *context.get_neighbors(path)),
            *(category_index, fills_las, *[unet_options] * any(unet_options.values())),
        )
        if job.check_target(target, job_hash):
            job.skipped_count += 1
            out.print(f"{path} -> {target}\n  already finished")
            return
        with _explain_full_disk(path):
            write_result(path, target, job_hash, fills_las)

    def write_result(path: Path, target: Path, job_hash: str, fills_las: bool) -> None:
        options, is_las = job.read_options, target.suffix.lower() in LAS_SUFFIXES
        chunks = (
            read_model_chunks(model.card, path, **options)
            if is_las
            else [model.read_cloud(path, **options)]
        )
        check_writable(next(iter(chunks)), target, model.class_codes, las_classification=fills_las)
        counts = np.zeros(len(model.class_names) + 1, np.int64)

        def build_fields(prediction: Prediction) -> LabelFields:
            counts[:] += np.bincount(prediction.labels + 1, minlength=len(counts))
            codes, heights = model.codes(prediction), prediction.height_above_ground
            return LabelFields(codes, prediction.confidence, fills_las, model.label_names, heights)

        with _report_progress(path) as on_progress:
            results = model.predict_chunks(
                chunks,
                category,
                on_progress,
                context=context,
                **unet_options,
            )
            results = chain([next(results)], results)  # the network runs before a file is created
        try:
            with job.manifest.write_output(target, job_hash) as temporary_path:
                write_labelled_chunks(temporary_path, ((c, build_fields(p)) for c, p in results))
        except OSError as error:
            raise InputError(f"{target}: cannot be written ({error.strerror or error})") from error
        fractions = _format_class_fractions(model, counts)
        out.print(f"{path} -> {target}\n  {counts.sum():,} points: {fractions}")

    with closing(model.open_tile_context(list(targets), **job.read_options)) as context:
        job.process_items(list(targets), label_file)


@contextmanager
def _explain_full_disk(path: Path) -> Iterator[None]:
    """The temporary files of a large scan have no names to report."""
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise InputError(
            f"{path}: no space for its temporary files in {gettempdir()}; TMPDIR moves them"
        ) from error


@contextmanager
def _report_progress(path: Path) -> Iterator[ProgressCallback]:
    with create_progress_bar() as bar:
        # Hidden until the first report, since part segmentation makes none.
        task = bar.add_task(f"Labelling {path.name}", total=100, visible=False)
        yield lambda fraction: bar.update(task, completed=int(100 * fraction), visible=True)


def _get_targets(job: PredictionJob) -> dict[Path, Path]:
    """The result's path for each input."""
    source, output = job.source, job.output
    is_output_file = output is not None and not output.is_dir() and bool(output.suffix)
    if not is_scan_collection(source):
        name = get_labelled_name(source)
        return {
            source: output
            if output and is_output_file
            else (output or DEFAULT_OUTPUT_DIRECTORY) / name
        }
    if (
        output
        and is_output_file
        and (output.suffix.lower() in READABLE_SUFFIXES or output.exists())
    ):
        raise InputError(f"output={output}: expected a directory, since input is a directory")
    inputs, targets = job.list_inputs(), {}
    used_paths = set(inputs)
    for path in inputs:
        # The old suffix is kept, or chair.off and chair.ply would share a result.
        renamed = path.with_name(get_labelled_name(path, keep_suffix=True))
        while renamed != path and renamed in used_paths:  # as tile.copc.laz beside tile.laz
            renamed = renamed.with_stem(f"{renamed.stem}_2")
        used_paths.add(renamed)
        targets[path] = (output or DEFAULT_OUTPUT_DIRECTORY / job.name) / renamed.relative_to(
            source
        )
    return targets


def _format_class_fractions(model: Model, counts: np.ndarray) -> str:
    names = ["no label"] + [
        name if name == str(code) or model.label_names else f"{code} {name}"
        for code, name in zip(model.class_codes, model.class_names, strict=True)
    ]
    present = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    shown = [
        f"{names[i]} ({counts[i] / counts.sum():.1%})" for i in present[:_MAX_SHOWN_CLASS_COUNT]
    ]
    return ", ".join(shown + ["..."] * (len(present) > _MAX_SHOWN_CLASS_COUNT))


def classify_files(job: PredictionJob, top_count: int) -> None:
    """Print each input's most probable classes and, with an output, write all as JSON or CSV."""
    model, files, output, rows = job.model, job.list_inputs(), job.output, list[dict[str, Any]]()
    if output is not None:
        if output.suffix.lower() not in (".json", ".csv"):
            raise InputError(f"output={output}: a classifier writes a .json or a .csv file")
        job.protect_inputs(list_scan_files(*files))
        readable_files = [path for path in list_scan_files(*files) if os.access(path, os.R_OK)]
        job_hash = job.compute_hash(readable_files, list(map(str, readable_files)))
        job.check_target(output, job_hash)  # a finished file is rewritten, as classes are printed

    def classify_file(path: Path) -> None:
        values = model.predict_cloud(
            model.read_cloud(path, **job.read_options)
        ).probabilities.tolist()
        probabilities = {
            name: round(p, 6) for name, p in zip(model.class_names, values, strict=True)
        }
        ranked_names = [
            model.class_names[i] for i in np.argsort(np.negative(values), kind="stable")
        ]
        out.print(
            f"{path}: "
            + ", ".join(f"{name} ({probabilities[name]:.1%})" for name in ranked_names[:top_count])
        )
        best = {
            "file": str(path),
            "label": ranked_names[0],
            "confidence": probabilities[ranked_names[0]],
        }
        rows.append(best | {"probabilities": probabilities})

    job.process_items(files, classify_file)
    if output is not None and rows:
        write = write_json if output.suffix.lower() == ".json" else _write_csv
        with job.manifest.write_output(output, job_hash) as temporary_path:
            write(temporary_path, rows)
        out.print(f"The classes are in {output}")


def _write_csv(target: Path, rows: list[dict[str, Any]]) -> None:
    with target.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        table = csv.writer(file)
        table.writerow(
            ["file", "label", "confidence", *(f"p({name})" for name in rows[0]["probabilities"])]
        )
        for row in rows:
            texts = escape_spreadsheet_cell(row["file"]), escape_spreadsheet_cell(row["label"])
            table.writerow([*texts, row["confidence"], *row["probabilities"].values()])
