"""Which files of a directory are trained on, validated on and tested on."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from octant_cnn.errors import InputError, format_names
from octant_cnn.io.clouds.listing import require_cloud_files
from octant_cnn.metadata import Split

log = logging.getLogger(__name__)

SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_TEST_STRIDE = 5


class Member(NamedTuple):
    path: Path
    category: str  # its class directory; empty for segmentation


@dataclass(frozen=True)
class Layout:
    splits: dict[Split, list[Member]]
    rule: str
    """How the test files were chosen."""
    has_test_directory: bool = False


def find_layout(root: Path, *, by_class: bool, test_all: bool = False) -> Layout:
    """Without a test directory, some training files are tested on, or with `test_all` every file.

    A class directory may lie inside a split's directory or, as in ModelNet, around it.
    """
    if not root.exists():
        raise InputError(
            f"{root}: does not exist; name the directory of your files with dataset.root="
        )
    members: dict[Split | None, list[Member]] = defaultdict(list)
    classless_names = []
    for path in require_cloud_files(root):
        directories = list(path.relative_to(root).parts[:-1])
        split_names = [name for name in directories[: 1 + by_class] if name.lower() in SPLIT_NAMES]
        split = SPLIT_NAMES[split_names[0].lower()] if split_names else None
        if split_names:
            directories.remove(split_names[0])
        if directories or not by_class:
            members[split].append(Member(path, directories[0] if by_class else ""))
        else:
            classless_names.append(path.name)
    if not members:
        raise InputError(f"{root}: classification expects a directory of files for each class")
    if classless_names:
        names = format_names(classless_names)
        log.warning("%s: left out files that are in no class's directory: %s", root, names)
    train, val, test, unassigned = members["train"], members["val"], members["test"], members[None]
    if test_all and not test:
        return Layout(
            {"train": [], "val": [], "test": train + val + unassigned}, "testing on all files"
        )
    if train and unassigned:
        log.warning("%s: left out %d files that are in no split's directory", root, len(unassigned))
    train = train or unassigned
    if test:
        return Layout({"train": train, "val": val, "test": test}, "split by folder", True)
    test = _select_every_fifth(train)
    if not test:
        raise InputError(
            f"{root}: found no test/ directory, and too few files to hold one out; "
            "put labelled files into train/ and test/"
        )
    held_out = set(test)
    # `deduplication` matches this wording against the descriptions in stored models.
    names = format_names([member.path.name for member in test])
    return Layout(
        {"train": [member for member in train if member not in held_out], "val": val, "test": test},
        f"no test/ folder, so every fifth file{' of a class' * by_class} by name, "
        f"counted from the last, is tested on ({names})",
    )


def has_class_directories(root: Path) -> bool:
    """Whether a file under `root` lies in a directory that is not a split's."""
    paths = require_cloud_files(root) if root.exists() else []
    names = {name for path in paths for name in path.relative_to(root).parts[:-1]}
    return any(name.lower() not in SPLIT_NAMES for name in names)


def _select_every_fifth(members: list[Member]) -> list[Member]:
    classes = defaultdict(list)
    for member in members:
        classes[member.category].append(member)
    return sorted(
        m
        for class_members in classes.values()
        if len(class_members) > 1
        for m in class_members[::-_TEST_STRIDE]
    )
