"""Hashes of Python source code that ignore comments and docstrings."""

import io
import tokenize
from functools import cache
from pathlib import Path

from octant_cnn.io.hashing import hash_values

_STATEMENT_BOUNDARIES = (tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT)


@cache
def hash_package(location: Path, excluded_prefixes: tuple[str, ...] = ()) -> str:
    """`location` is a package's directory, or a single module."""
    sources = {}
    # Editors' lock files start with a dot.
    for path in [location] if location.suffix == ".py" else location.rglob("[!.]*.py"):
        name = path.relative_to(location).as_posix()
        if not name.startswith(excluded_prefixes):
            sources[name] = _extract_code_lines(path.read_text(encoding="utf-8"))
    return hash_values(sources)


def _extract_code_lines(source: str) -> list[str]:
    """The lines of `source` without comments, docstrings and blank lines.

    The text is hashed because tokens and syntax trees differ between Python versions.
    """
    lines = source.split("\n")
    try:
        tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    except (tokenize.TokenError, SyntaxError):  # a module that this run does not import
        return lines
    statement: list[tokenize.TokenInfo] = []
    for token in tokens:
        if token.type == tokenize.COMMENT:
            row, column = token.start
            lines[row - 1] = lines[row - 1][:column]
        elif token.type in _STATEMENT_BOUNDARIES:
            if len(statement) == 1 and statement[0].type == tokenize.STRING:
                for row in range(statement[0].start[0], statement[0].end[0] + 1):
                    lines[row - 1] = ""
            statement = []
        elif token.type != tokenize.NL:
            statement.append(token)
    return [line.rstrip() for line in lines if line.strip()]
