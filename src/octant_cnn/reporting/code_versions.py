"""The version of the code that produced a record."""

from collections.abc import Iterable
from typing import NamedTuple

from octant_cnn.reporting.record import ComplexityRecord, RunRecord

Record = RunRecord | ComplexityRecord

UNRECORDED = "unrecorded"
SHORT_HASH_LENGTH = 8


class CodeVersion(NamedTuple):
    """Records are averaged only if their code versions are equal."""

    fingerprints: tuple[str, ...]  # several if the run was resumed under other code
    commit: str | None  # identifies the code only in a record without fingerprints

    @property
    def label(self) -> str:
        if self.fingerprints:
            return f"code {format_fingerprints(self.fingerprints)}"
        return f"commit {format_commit(self.commit)}"


def get_code_version(record: Record) -> CodeVersion:
    fingerprints = tuple(record.code_fingerprints)
    return CodeVersion(fingerprints, None if fingerprints else record.commit)


def format_fingerprints(fingerprints: Iterable[str]) -> str:
    return "+".join(fingerprint[:SHORT_HASH_LENGTH] for fingerprint in fingerprints) or UNRECORDED


def format_commit(commit: str | None) -> str:
    """The abbreviated hash, with any suffix such as `-dirty`."""
    if not commit:
        return UNRECORDED
    commit_hash, separator, suffix = commit.partition("-")
    return commit_hash[:SHORT_HASH_LENGTH] + separator + suffix


def join_distinct(values: Iterable[object]) -> str:
    return " / ".join(dict.fromkeys(map(str, values)))


def describe_code(records: list[Record]) -> dict[str, str]:
    """The abbreviated fingerprints and commits of `records`, by column name."""
    return {
        "code": join_distinct(format_fingerprints(record.code_fingerprints) for record in records),
        "commit": join_distinct(format_commit(record.commit) for record in records),
    }


def has_one_code_version(records: Iterable[Record]) -> bool:
    return len(set(map(get_code_version, records))) == 1
