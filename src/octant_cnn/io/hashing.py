"""Content hashes of files and of values."""

import hashlib
import json
from pathlib import Path

import numpy as np
import xxhash


def hash_file(path: Path) -> str:
    """The 128-bit XXH3 hash of the file's bytes, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def hash_values(*parts: object) -> str:
    """A short hash of arrays and of anything that JSON can hold."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).data)
        else:
            hasher.update(json.dumps(part, sort_keys=True).encode())
    return hasher.hexdigest()[:16]
