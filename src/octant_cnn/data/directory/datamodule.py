"""What the DataModules for a directory of the user's files share."""

import logging
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from octant_cnn.data.datamodule import PointCloudDataModule
from octant_cnn.data.directory.deduplication import (
    find_test_layout,
    hash_members,
    remove_test_duplicates,
)
from octant_cnn.data.directory.layout import Member, find_layout
from octant_cnn.data.directory.stacks import unstack_shapes
from octant_cnn.data.options import AbsolutePath, resolve_root, validate_arguments
from octant_cnn.errors import InputError
from octant_cnn.io.clouds.frame import get_axis_mapping, parse_unit
from octant_cnn.io.clouds.reading import parse_column_names
from octant_cnn.io.text import check_encoding
from octant_cnn.metadata import DatasetInfo, ReadingConfig, Split

log = logging.getLogger(__name__)


def _to_list(value: object) -> object:
    if isinstance(value, str):
        return parse_column_names(value)
    return [value] if isinstance(value, int) else value


type OneOrMany[Item] = Annotated[list[Item], BeforeValidator(_to_list)]
ClassSet = Annotated[list[str], Field(min_length=1)]


class DirectoryDataModule(PointCloudDataModule[Any]):
    """Files in `train/`, `val/` and `test/`. Without `test/`, every fifth file is tested on.

    Args:
        root: The directory; by default `$OCTANT_DATA/folder`.
        classes: The label codes or class directories to keep, or a class name for each of them.
            In scans, a list of names means that the label stands for any of those classes.
        up: The files' up axis; by default z.
        unit: Such as mm, ft or deg; by default what a file declares, or metres.
        columns: For files without a header, such as `["x", "y", "z", "label"]`.
        encoding: Of text files; by default UTF-8.
        **options: Those of `PointCloudDataModule`.
    """

    reads_user_files = True
    has_class_directories: bool

    @validate_arguments
    def __init__(
        self,
        root: AbsolutePath | None = None,
        *,
        classes: list[str] | dict[str, str | ClassSet] | None = None,
        up: str | None = None,
        unit: str | None = None,
        columns: OneOrMany[str] | None = None,
        encoding: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        get_axis_mapping(up)
        parse_unit(unit)
        check_encoding(encoding)
        self.root = resolve_root(root, "folder")
        listed = {name: name for name in classes} if isinstance(classes, list) else classes or {}
        self.class_sets = {key: names for key, names in listed.items() if isinstance(names, list)}
        """The labels that stand for several classes. `classes` has the first of each."""
        if self.class_sets and self.has_class_directories:
            raise InputError("dataset.classes: a list of classes for one label needs task=semseg")
        first_names = {k: v if isinstance(v, str) else v[0] for k, v in listed.items()}
        self.classes = None if classes is None else first_names
        self.reading = ReadingConfig(up=up, unit=unit, columns=columns, encoding=encoding)

    def select_members(self, members: list[Member]) -> list[Member]:
        """The files that belong to the dataset."""
        return members

    def find_files(self) -> dict[Split, list[Member]]:
        """Each split's files; with `evaluated_card`, only those to test on."""
        root, card, by_class = self.root, self.evaluated_card, self.has_class_directories
        root = unstack_shapes(root, self.reading.columns) if by_class else root
        self._byte_hashes = []
        if card is None:
            layout = remove_test_duplicates(root, find_layout(root, by_class=by_class))
            self._byte_hashes = hash_members(layout.splits["train"] + layout.splits["val"])
        else:
            layout = find_test_layout(root, self.reading, card, by_class, self.select_members)
        selected = {split: self.select_members(members) for split, members in layout.splits.items()}
        files = {
            split: [members[index] for index in self.select_subset_indices(len(members))]
            for split, members in selected.items()
        }
        is_subset = files != selected
        required_splits: list[Split] = ["test"] if card else ["train", "test"]
        for split in required_splits:
            if not files[split]:
                raise InputError(
                    f"{self.root}: has no files to {split} on; expected them in {split}/"
                )
        if files["val"] and self.val_fraction:
            raise InputError(
                f"dataset.val_fraction has no effect, since {self.root} has files in val/"
            )
        if not card and not files["val"]:
            pool = files["train"]
            files["train"], files["val"] = (
                [pool[i] for i in indices] for indices in self.split_train_validation(len(pool))
            )
        counts = ", ".join(f"{len(members)} {split}" for split, members in files.items() if members)
        description = f"Own files in {self.root.name}: {counts}; {layout.rule}"
        self._description = self.describe_subset(description, is_subset)
        self._evaluation_sizes = {"val": len(files["val"]), "test": len(files["test"])}
        return files

    def check_class_count(self, class_names: list[str]) -> None:
        if len(class_names) < 2:
            raise InputError(
                f"{self.root}: training needs two classes or more, but the training files have "
                f"{'only ' + class_names[0] if class_names else 'none'}"
            )

    def find_test_only_classes(self, class_names: list[str], labels: Iterable[str]) -> list[str]:
        """Those of the evaluated `labels` that the network has no output for."""
        test_only = [name for name in dict.fromkeys(labels) if name not in class_names]
        if names := ", ".join(test_only):
            self._description += f"; never trained on, and so counted as errors: {names}"
            log.warning("the training data lacks the classes %s, which count as errors", names)
        return test_only

    def build_info(self, coordinate_hashes: Iterable[str], **fields: Any) -> DatasetInfo:
        """`coordinate_hashes` are those of the training and validation files."""
        return DatasetInfo.model_validate(
            fields
            | {
                "description": self._description,
                "evaluation_sizes": self._evaluation_sizes,
                "training_hashes": sorted({*self._byte_hashes, *coordinate_hashes}),
            }
        )
