"""From the labels in the user's files, as codes or as names, to classes."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from octant_cnn.data.directory.statistics import ScanStatistics
from octant_cnn.errors import InputError
from octant_cnn.io.clouds import NO_LABEL
from octant_cnn.metadata import DataSchema
from octant_cnn.preprocessing.clouds import MAX_LABEL_CODES


class LabelTable:
    """The label codes of a dataset. Labels given as names get codes that all files share."""

    def __init__(self, statistics: Mapping[Path, ScanStatistics]) -> None:
        named = [path for path, scan in statistics.items() if scan.label_names]
        coded = [
            p for p, s in statistics.items() if not s.label_names and set(s.codes) - {NO_LABEL}
        ]
        if named and coded:
            raise InputError(f"{named[0]}: has names as labels, but {coded[0]} has codes")
        self.names = sorted({name for s in statistics.values() for name in s.label_names or ()})
        """The label of each code, if the labels are names."""

    def translate_codes(self, codes: np.ndarray, label_names: list[str] | None) -> np.ndarray:
        """The shared codes for a file's own, which index its `label_names` if it has any."""
        if not label_names:
            return codes
        return np.array([*map(self.names.index, label_names), NO_LABEL])[codes]

    def collect_codes(self, statistics: Iterable[ScanStatistics]) -> set[int]:
        """The shared codes that occur in these files, without `NO_LABEL`."""
        arrays = (self.translate_codes(np.array([*s.codes]), s.label_names) for s in statistics)
        return {code for codes in arrays for code in codes.tolist()} - {NO_LABEL}

    def get_label(self, code: int) -> str:
        """The label as the files spell it."""
        return self.names[code] if self.names else str(code)

    def select_sets(
        self, class_sets: Mapping[str, list[str]], codes: Iterable[int]
    ) -> dict[int, list[str]]:
        """The entries of `class_sets`, which is keyed by label, for those of `codes` it has."""
        sets = {code: class_sets.get(self.get_label(code), []) for code in codes}
        return {code: names for code, names in sets.items() if len(names) > 1}

    def assign_classes(
        self,
        codes: Iterable[int],
        listed: dict[str, str] | None,
        unlabelled: Iterable[int | str],
        trained: DataSchema | None,
    ) -> dict[int, str]:
        """The class of each code that is not ignored: as `listed`, or else as in `trained`."""
        classes = {code: self.get_label(code) for code in codes}
        if listed is not None and self.names:
            listed = {name: name for name in listed.values()} | listed
            classes = {code: listed[label] for code, label in classes.items() if label in listed}
        elif listed is not None:
            try:
                classes = {int(code): name for code, name in listed.items()}
            except ValueError:
                raise InputError(
                    "dataset.classes: expected label codes, as in [2,6] or {2:ground,6:building}"
                ) from None
        elif trained and not self.names:
            classes |= dict(zip(trained.codes, trained.class_names, strict=True))
        ignored = set(map(str, [NO_LABEL, *unlabelled]))
        classes = {code: c for code, c in classes.items() if self.get_label(code) not in ignored}
        if len(classes) > MAX_LABEL_CODES or max(map(abs, classes), default=0) >= 2**31:
            raise InputError(
                f"dataset.classes: the limit is {MAX_LABEL_CODES} label codes of 32 bits"
            )
        return classes


def assign_class_codes(
    codes: list[int], class_by_code: Mapping[int, str], sets: Mapping[int, list[str]]
) -> dict[str, int]:
    """The code that each class of the sorted `codes` is written as.

    That is its lowest own code, or else the code of a label that stands for it among others.
    """
    code_by_class: dict[str, int] = {}
    for code in codes:
        if code not in sets:
            code_by_class.setdefault(class_by_code[code], code)
    for code in codes:
        new_names = [name for name in sets.get(code, ()) if name not in code_by_class]
        if len(new_names) > 1:
            raise InputError(
                f"dataset.classes: no label in the training files tells {new_names[0]} from "
                f"{new_names[1]}; give them one name"
            )
        code_by_class |= dict.fromkeys(new_names, code)
    return code_by_class


class LabelIndex:
    """Label indices: those of `class_names`, then one for each of the `sets` of several classes."""

    def __init__(
        self,
        class_names: list[str],
        class_by_code: Mapping[int, str],
        sets: Mapping[int, list[str]],
    ) -> None:
        members = [[name] for name in class_names]
        self._index_by_code = {}
        for code, name in class_by_code.items():
            if names := [n for n in sets.get(code, [name]) if n in class_names]:
                members += [names] * (names not in members)
                self._index_by_code[code] = members.index(names)
        self.names = [" or ".join(names) for names in members]
        # The last row is that of `NO_LABEL`.
        self._first_classes = np.array([*(class_names.index(m[0]) for m in members), NO_LABEL])
        self._masks = np.array([np.isin(class_names, names) for names in [*members, class_names]])
        self._has_sets = len(members) > len(class_names)

    def find_indices(self, codes: np.ndarray) -> np.ndarray:
        """(N,) int16, with `NO_LABEL` for the codes that have no class."""
        indices = np.full(len(codes), NO_LABEL, np.int16)
        for code, index in self._index_by_code.items():
            indices[codes == code] = index
        return indices

    def build_targets(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        """A batch's `label`, and its `allowed` classes if any label stands for several."""
        if not self._has_sets:
            return {"label": indices}
        return {"label": self._first_classes[indices], "allowed": self._masks[indices]}
