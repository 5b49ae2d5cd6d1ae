"""What a bundle needs to repeat a prompted run with no model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from llm_etre.backends import Reply
from llm_etre.documents import Pair


@dataclass(frozen=True)
class Recording:
    backend: Mapping[str, Any]  # its identity, can_score and thinks
    max_tokens: int | None
    templates: Mapping[str, str]  # by file name
    examples: Sequence[Pair]  # those that the prompts show; with retrieval, all that were searched
    replies: Mapping[str, Reply]  # by key
