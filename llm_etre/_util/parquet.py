"""Parquet files, as pandas and Hugging Face datasets write them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from llm_etre.errors import InputError, first_line

ROWS_AT_ONCE = 1000


def read_parquet(path: Path, name: object, megabytes: int) -> tuple[list[str], Iterator[Sequence[Any]]]:
    """The columns' names, and the rows one at a time. `megabytes` bounds a group of rows, unpacked."""
    with _opened(path, name) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        if any(group.total_byte_size > megabytes * 10**6 for group in groups):
            raise InputError(f"{name} unpacks to over {megabytes:,} MB at once; use smaller row groups")
        # pandas keeps an index that has no name under this one.
        columns = [each for each in file.schema_arrow.names if not each.startswith("__index_level_")]
    return columns, _rows(path, name, columns)


def _rows(path: Path, name: object, columns: list[str]) -> Iterator[Sequence[Any]]:
    with _opened(path, name) as file:
        classes = _class_labels(file.schema_arrow.metadata or {})
        for batch in file.iter_batches(ROWS_AT_ONCE, columns=columns, use_threads=False):
            values = {column: batch[column].to_pylist() for column in columns}
            for column in classes.keys() & values.keys():
                values[column] = [classes[column].get(number, number) for number in values[column]]
            yield from zip(*values.values(), strict=True)


def _class_labels(metadata: dict[bytes, bytes]) -> dict[str, dict[int, str]]:
    """A dataset stores a ClassLabel as a number, with -1 for none, and the names in the file's metadata."""
    with suppress(KeyError, ValueError, TypeError, AttributeError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {
            column: {-1: "", **dict(enumerate(feature["names"]))}
            for column, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    return {}


@contextmanager
def _opened(path: Path, name: object) -> Iterator[Any]:
    try:
        # Given a name, pyarrow would take one such as s3://... for an address.
        with path.open("rb") as file:
            yield pyarrow.parquet.ParquetFile(file)
    except (OSError, pyarrow.ArrowException, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {name} as Parquet: {first_line(error)}") from None
