"""The record of batches that were handed in.

A record is written before its batch is created, and stays until the replies are stored. A restart finds the
batch through it, so nothing is handed in twice.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from llm_etre._util.files import read_text, replacing

FORMAT_VERSION = 1


@dataclass
class BatchRecord:
    name: str
    lines: dict[str, list[str | None]]  # by custom_id: its samples' keys, None once stored
    note: str
    file_id: str
    batch_id: str | None = None
    format: int = FORMAT_VERSION


class BatchRecords:
    """One model's open batches, in the store's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.reserved: dict[str, float] = {}  # of this command's budget, by record

    def exist(self) -> bool:
        return any(self._folder.glob("*.json"))

    def keys(self, among: Sequence[str]) -> set[str | None]:
        return {key for record in self.holding(among) for line in record.lines.values() for key in line}

    def holding(self, keys: Sequence[str]) -> list[BatchRecord]:
        records = [BatchRecord(**json.loads(read_text(path))) for path in sorted(self._folder.glob("*.json"))]
        wanted = set(keys)
        return [t for t in records if any(not wanted.isdisjoint(line) for line in t.lines.values())]

    def save(self, record: BatchRecord) -> None:
        path = self._folder / f"{record.name}.json"
        if not any(key for line in record.lines.values() for key in line):
            path.unlink(missing_ok=True)
            return
        self._folder.parent.mkdir(mode=0o700, exist_ok=True)
        with replacing(path) as file:
            json.dump(asdict(record), file)
