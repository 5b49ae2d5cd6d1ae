"""The prompts that a run would send, as JSON Lines."""

import json
from collections.abc import Iterable
from pathlib import Path

from llm_etre._util.ownership import opening, writing_file
from llm_etre.prompting.rendering import RenderedPrompt


def write_prompts(path: Path, prompts: Iterable[tuple[str, RenderedPrompt]], overwrite: bool) -> None:
    """Each prompt comes with its cell's name."""
    with writing_file(path, "prompts", lambda _: opening(path).startswith('{"cell": '), overwrite) as file:
        for cell, prompt in prompts:
            record = {
                "cell": cell,
                "doc_id": prompt.pair.document.id,
                "event1_id": prompt.pair.first.id,
                "event2_id": prompt.pair.second.id,
                "question": prompt.question,
                "messages": [{"role": role, "content": text} for role, text in prompt.messages],
            }
            file.write(json.dumps(record, ensure_ascii=False) + "\n")
