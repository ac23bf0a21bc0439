"""What an offline wandb run has recorded, which is what `wandb sync` would send."""

import json
import struct
from dataclasses import dataclass, field

from wandb.proto.wandb_internal_pb2 import Record

_BLOCK_SIZE, _HEADER_SIZE = 32768, 7


def _read_records(content):
    """Yield the records of a LevelDB log: fragments in blocks that no header straddles."""
    position, record = _HEADER_SIZE, b""
    while position + _HEADER_SIZE <= len(content):
        if (remaining := -position % _BLOCK_SIZE or _BLOCK_SIZE) < _HEADER_SIZE:
            position += remaining
            continue
        _, size, kind = struct.unpack_from("<IHB", content, position)
        position += _HEADER_SIZE + size
        record += content[position - size : position]
        if kind in (1, 4):  # a whole record, or the last piece
            yield Record.FromString(record)
            record = b""


def _parse_values(items):
    values = {}
    for item in items:
        *parents, name = item.nested_key or [item.key]
        node = values
        for parent in parents:
            node = node.setdefault(parent, {})
        node[name] = json.loads(item.value_json)
    return values


@dataclass
class OfflineRun:
    directory: object
    info: object = None
    exit_code: int | None = None
    config: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    artifacts: list = field(default_factory=list)

    @property
    def epochs(self):
        return [row for row in self.history if "epoch" in row]


def read_offline_runs(directory):
    runs = []
    for file in sorted(directory.rglob("offline-run-*/*.wandb")):
        runs.append(run := OfflineRun(file.parent))
        for record in _read_records(file.read_bytes()):
            match record.WhichOneof("record_type"):
                case "run":
                    run.info, run.config = record.run, _parse_values(record.run.config.update)
                case "history":
                    run.history.append(_parse_values(record.history.item))
                case "summary":
                    run.summary |= _parse_values(record.summary.update)
                case "artifact":
                    run.artifacts.append(record.artifact)
                case "exit":
                    run.exit_code = record.exit.exit_code
    return runs
