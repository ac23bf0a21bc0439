"""Finding which release of a dataset a directory holds."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from octant_cnn.errors import InputError

# For each release, best first, patterns of which one matches in its directory.
Markers = Mapping[str, Sequence[str]]


def glob_visible(directory: Path, pattern: str) -> Iterator[Path]:
    """The matches of `pattern`, without hidden files and the metadata of macOS archives."""
    for path in directory.glob(pattern):
        relative_parts = path.parts[len(directory.parts) :]
        if not any(part.startswith((".", "__MACOSX")) for part in relative_parts):
            yield path


def find_release(
    root: Path, markers: Markers, required_paths: Mapping[str, str] | None = None
) -> tuple[str, Path] | None:
    """The release in `root` or else in one of its directories, with that directory.

    `required_paths` gives, for some releases, a path that their directory must also hold.
    """
    for directories in [root], sorted(glob_visible(root, "*/")):
        for release, patterns in markers.items():
            matches = [
                f for f in directories if any(any(glob_visible(f, pattern)) for pattern in patterns)
            ]
            matches = [f for f in matches if (f / (required_paths or {}).get(release, "")).exists()]
            if len(matches) > 1:
                names = ", ".join(directory.name for directory in matches)
                raise InputError(f"{root}: holds several copies ({names}); set dataset.root to one")
            if matches:
                return release, matches[0].resolve()
    return None


def build_missing_error(name: str, root: Path, expected: str, reason: str) -> InputError:
    return InputError(
        f"{name} was not found in {root}. {reason}\n"
        f"Expected there, or in one directory there:\n{expected}\n"
        "Set dataset.root to a copy, or use dataset=demo for generated data."
    )


def describe_release(name: str, release: str, contents: str, is_official: bool) -> str:
    """The line that names the data beside every metric."""
    if is_official:
        return f"{name}, {release} release: {contents}"
    return f"Not the official {name} ({release} layout): {contents}"
