"""Keeps training files out of the test split, by content and so under any name or path."""

import logging
from collections.abc import Callable
from pathlib import Path

from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.data.array_cache import Record, get_or_build_arrays
from octant_cnn.data.cache import hash_files
from octant_cnn.data.directory.layout import Layout, Member, find_layout
from octant_cnn.data.options import resolve_root
from octant_cnn.data.parallel import map_in_parallel
from octant_cnn.errors import InputError, format_names
from octant_cnn.io.clouds import read_cloud
from octant_cnn.io.clouds.listing import list_scan_files
from octant_cnn.metadata import ReadingConfig
from octant_cnn.preprocessing.clouds import hash_cloud

log = logging.getLogger(__name__)


def hash_members(members: list[Member]) -> list[str]:
    """The hash of the bytes of each scan's file of points."""
    return hash_files([list_scan_files(member.path)[0] for member in members])


def remove_test_duplicates(root: Path, layout: Layout) -> Layout:
    """The layout without the test files that are copies of training or validation files."""
    train, val, test = (layout.splits[split] for split in ("train", "val", "test"))
    remaining = _select_unknown(test, hash_members(test), set(hash_members(train + val)))
    if test and not remaining:  # deliberate, to check that the network can fit its data
        note = (
            "every test file is a copy of a training file, so the test scores are training scores"
        )
        log.warning("%s: %s", root, note)
        return Layout(layout.splits, f"{layout.rule}; {note}")
    if duplicates := [member.path.name for member in sorted(set(test) - set(remaining))]:
        log.warning("left out test files that equal training files: %s", format_names(duplicates))
    rule = layout.rule + _describe_exclusion(root, test, remaining)
    return Layout(layout.splits | {"test": remaining}, rule)


def find_test_layout(
    root: Path,
    reading: ReadingConfig,
    card: ModelCard,
    by_class: bool,
    select_classes: Callable[[list[Member]], list[Member]],
) -> Layout:
    """The files of `test/`, or else all files, less those that the model was trained on."""
    layout = find_layout(root, by_class=by_class, test_all=True)
    if card.training_hashes is None and card.reading:
        layout = _infer_test_layout(root, card, by_class, layout)
    test = remaining = select_classes(layout.splits["test"])
    if known := set(card.training_hashes or ()):
        # Byte hashes come first, since they need no parsing.
        remaining = _select_unknown(test, hash_members(test), known)
        remaining = _select_unknown(remaining, _hash_coordinates(remaining, reading), known)
    rule = layout.rule + _describe_exclusion(root, test, remaining)
    return Layout({"train": [], "val": [], "test": remaining}, rule)


def _infer_test_layout(root: Path, card: ModelCard, by_class: bool, layout: Layout) -> Layout:
    """For a model without hashes. Its description has only the counts and some test files."""
    test = layout.splits["test"]
    _, _, listed = card.trained_on.partition("is tested on (")
    test_names = set(listed.partition(");")[0].removesuffix(")").split(", "))
    is_own_root = root == resolve_root(card.dataset.options.get("root"), card.dataset.name)
    if not layout.has_test_directory and (is_own_root or test_names & {m.path.name for m in test}):
        layout = find_layout(root, by_class=by_class)
        if not _matches_description(layout, card):
            raise InputError(
                f"{root}: may hold training files. The model has no record of them, and the "
                "directory has changed since training; put the files to evaluate into a test/ "
                "directory, or train again"
            )
    note = "the model has no record of its training files, so overlap was not checked"
    log.warning("%s: %s", root, note)
    return Layout(layout.splits, f"{layout.rule}; {note}")


def _matches_description(layout: Layout, card: ModelCard) -> bool:
    if layout.rule not in card.trained_on:
        return False
    if "dataset.limit" in card.trained_on or card.dataset.options.get("classes"):
        return True  # the description counts only the selected files
    counts = card.trained_on.partition("; no test/")[0].rpartition(": ")[2].split()[::2]
    return sum(map(int, counts)) == sum(map(len, layout.splits.values()))


def _select_unknown(members: list[Member], hashes: list[str], known: set[str]) -> list[Member]:
    return [member for member, value in zip(members, hashes, strict=True) if value not in known]


def _describe_exclusion(root: Path, test: list[Member], remaining: list[Member]) -> str:
    if test and not remaining:
        names = format_names([member.path.name for member in test])
        raise InputError(
            f"{root}: has no files to test on; the content of each ({names}) is that of a "
            "training or validation file"
        )
    excluded_count = len(test) - len(remaining)
    return f"; left out {excluded_count} training or validation files" * bool(excluded_count)


def _hash_coordinates(members: list[Member], reading: ReadingConfig) -> list[str]:
    paths, arguments = [member.path for member in members], reading.file_arguments
    records = map_in_parallel(
        lambda path: Record({}, hash_cloud(read_cloud(path, **arguments))), paths, "Hashing files"
    )
    key = [list(map(str, paths)), arguments]
    return get_or_build_arrays("coordinate_hashes", key, list_scan_files(*paths), records).metadata
