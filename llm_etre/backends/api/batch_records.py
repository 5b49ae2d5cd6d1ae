"""The record of batches that were handed in.

A record is written before its batch is created, and stays until the replies are stored. A restart finds the
batch through it, so nothing is handed in twice.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from llm_etre._util.files import replacing
from llm_etre.errors import InputError

FORMAT_VERSION = 2


@dataclass
class BatchRecord:
    name: str
    lines: dict[str, list[str | None]]  # by custom_id: its samples' keys, None once stored
    file_id: str
    batch_id: str | None = None
    default_temperature: bool = False
    thinking_tokens: int = 0  # on top of each request's limit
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

    def all(self) -> list[BatchRecord]:
        return [record for path in sorted(self._folder.glob("*.json")) if (record := _read(path))]

    def holding(self, keys: Sequence[str]) -> list[BatchRecord]:
        wanted = set(keys)
        return [r for r in self.all() if any(not wanted.isdisjoint(line) for line in r.lines.values())]

    def path(self, record: BatchRecord) -> Path:
        return self._folder / f"{record.name}.json"

    def delete(self, record: BatchRecord) -> None:
        self.path(record).unlink(missing_ok=True)

    def save(self, record: BatchRecord) -> None:
        if not any(key for line in record.lines.values() for key in line):
            self.delete(record)
            return
        self._folder.parent.mkdir(mode=0o700, exist_ok=True)
        with replacing(self.path(record)) as file:
            json.dump(asdict(record), file)


def _read(path: Path) -> BatchRecord | None:
    try:
        values = json.loads(path.read_bytes())
        if (version := values.pop("format")) == 1:
            values["default_temperature"] = bool(values.pop("note"))
        if version <= FORMAT_VERSION:
            return BatchRecord(**values)
    except FileNotFoundError:
        return None  # another process has just collected it
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise InputError(
            f"the batch record {path} is damaged, so its batch cannot be picked up; "
            "restore the file, or delete it and pay for those requests again"
        ) from None
    raise InputError(f"the batch record {path} has format {version}; upgrade llm-etre")
