"""Fingerprints and seeds that depend on content alone."""

import hashlib
import json
from pathlib import Path


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def derive_seed(*parts: object) -> int:
    """A seed of 31 bits, the widest that every server accepts."""
    return int(fingerprint(*parts)[:8], 16) >> 1
