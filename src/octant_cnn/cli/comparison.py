"""`octant-eval predicted=... reference=...`: score delivered files against checked ones."""

import re
from collections import Counter
from pathlib import Path

from pydantic import BaseModel, Field

from octant_cnn.cli.reading import ReadingArguments
from octant_cnn.console import out, track_progress
from octant_cnn.errors import InputError, format_names


class _PathArguments(BaseModel):
    predicted: Path = Field(title="FILE_OR_DIR", description="the delivered files")
    reference: Path = Field(title="FILE_OR_DIR", description="checked files of the same points")


class ComparisonArguments(ReadingArguments, _PathArguments):
    """Score the labels of delivered files against those of checked files. It needs no model."""

    predicted_field: str | None = Field(
        None, title="NAME", description="by default label if there is one, or else classification"
    )
    reference_field: str | None = Field(
        None, title="NAME", description="by default classification in LAS, and label elsewhere"
    )
    classes: str | None = Field(
        None, title="LABELS", description="those to score, as [2,6] or {2:ground,3:plant,4:plant}"
    )
    output_dir: Path | None = Field(
        None, title="DIR", description="where to write metrics.json and confusion.json"
    )


def compare_files(arguments: ComparisonArguments) -> None:
    from octant_cnn.inference.comparison import build_confusion_matrix, count_label_pairs
    from octant_cnn.io.clouds import read_cloud
    from octant_cnn.io.manifest import OutputManifest
    from octant_cnn.metrics.confusion import compute_confusion_metrics
    from octant_cnn.reporting.metrics_table import print_metrics
    from octant_cnn.reporting.record import Confusion, Metrics

    directory, manifest = arguments.output_dir, OutputManifest()
    outputs = [directory / kind.file_name for kind in (Metrics, Confusion)] if directory else []
    for path in outputs:
        manifest.check_replaceable(path, "octant-eval")
    classes = _parse_classes(arguments.classes)
    class_codes = [int(label) for label in classes or () if label.isdecimal()]
    files, pairs, fields = _pair_files(arguments), Counter[tuple[str, str]](), set()
    for paths in track_progress(files, "Comparing"):
        predicted, reference = (read_cloud(path, **arguments.read_options) for path in paths)
        field = arguments.predicted_field or (
            "label" if "label" in predicted.source.stored_names else predicted.label_field
        )
        reference = reference.with_class_codes(class_codes)
        pairs += count_label_pairs(predicted, reference, field, arguments.reference_field, classes)
        fields.add(f"'{field}' against '{arguments.reference_field or reference.label_field}'")
    if not pairs:
        raise InputError(f"{arguments.reference}: has no labelled point to score")
    names, matrix = build_confusion_matrix(pairs)
    metrics = {f"test/{k}": v for k, v in compute_confusion_metrics(matrix, names).items()}
    out.print(f"{pairs.total():,} points in {len(files)} file(s): {', '.join(sorted(fields))}")
    print_metrics(metrics)
    if directory:
        Metrics(metrics).write(directory)
        Confusion(class_names=names, matrix=matrix.tolist()).write(directory)
        for path in outputs:
            manifest.record_output(path)


def _parse_classes(text: str | None) -> dict[str, str] | None:
    if text is None:
        return None
    if re.search(r":\s*\[", text):
        raise InputError(f"classes={text}: expected one class name for each label, got a list")
    entries = (entry.partition(":") for entry in text.strip("[]{}").split(","))
    return {label.strip(): (name or label).strip() for label, _, name in entries}


def _pair_files(arguments: ComparisonArguments) -> list[tuple[Path, Path]]:
    """The delivered and the reference file of each name. Their suffixes may differ."""
    from octant_cnn.io.clouds.formats import READABLE_SUFFIXES
    from octant_cnn.io.clouds.listing import is_scan_collection, require_cloud_files

    def list_files(root: Path) -> list[tuple[Path, Path]]:
        """Each file after its relative path without suffixes."""
        files = require_cloud_files(root) if is_scan_collection(root) else [root]
        keys = [path.relative_to(root) if path != root else Path(path.name) for path in files]
        for index, key in enumerate(keys):
            while key.suffix.lower() in (*READABLE_SUFFIXES, ".copc"):
                keys[index] = key = key.with_suffix("")
        return list(zip(keys, files, strict=True))

    predicted, reference = arguments.predicted, arguments.reference
    if not (is_scan_collection(predicted) or is_scan_collection(reference)):
        return [(predicted, reference)]
    candidates: dict[Path, list[Path]] = {}
    for key, path in list_files(predicted):
        candidates.setdefault(key, []).append(path)
    pairs = []
    for key, path in list_files(reference):
        named = candidates.get(key, [])
        matches = [match for match in named if match.name == path.name] or named
        if len(matches) != 1:
            found = format_names(list(map(str, matches))) or "none"
            raise InputError(f"{path}: expected one file of its name in {predicted}, found {found}")
        pairs.append((matches[0], path))
    return pairs
