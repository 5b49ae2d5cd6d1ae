"""A strategy's prompts with their right replies, as chat JSON Lines for fine-tuning."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

from llm_etre._util.files import refuse_overwriting
from llm_etre._util.ownership import writing_file
from llm_etre._util.progress import say
from llm_etre.algebra import Scheme, load_scheme
from llm_etre.backends.protocol import Message
from llm_etre.corpora import Input, load_corpus
from llm_etre.corpora.held_out import without_held_out
from llm_etre.documents import Corpus
from llm_etre.errors import InputError
from llm_etre.prompting.examples import Examples, examples_of, labelled_corpus
from llm_etre.prompting.rendering import Renderer
from llm_etre.prompting.strategies import Strategy, resolve_strategy


def export_chats(
    source: Input,
    output: str | Path | TextIO,
    strategy: str | Strategy = "classification",
    *,
    scheme: str | Path | Scheme | None = None,
    prompts: str | Path | None = None,
    examples: "Examples | None" = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int = 0,
    allow_leak: bool = False,
    overwrite: bool = False,
) -> int:
    """Write a line for each question that a gold label settles, and return their number.

    A benchmark's dev and test documents are left out, unless `allow_leak` is set.
    """
    if isinstance(output, str | Path):
        refuse_overwriting(
            Path(output), [each for each in (source, examples) if isinstance(each, str | Path)]
        )
    if scheme is None:
        source = load_corpus(source)
        scheme = source.scheme
    scheme = load_scheme(scheme)
    _, strategy = resolve_strategy(strategy, scheme, prompts, overrides or {})
    renderer = Renderer(strategy, scheme, seed, prompts, examples)
    whole = labelled_corpus(source, scheme, renderer.kind.learns_from_any_scheme)
    corpus = whole if allow_leak else without_held_out(whole)
    if len(corpus) < len(whole):
        held = f"{len(whole) - len(corpus)} pairs of {whole.name} are in a benchmark's dev or test documents"
        if not corpus.pairs:
            raise InputError(f"all {held}; for a validation file, allow that with --allow-leak")
        say(f"{held}, and are left out", warn=True)
    if not isinstance(output, str | Path):
        return _write(output, corpus, renderer)
    with writing_file(Path(output), "chats", lambda _: False, overwrite) as file:
        return _write(file, corpus, renderer)


def _write(file: TextIO, corpus: Corpus, renderer: Renderer) -> int:
    count = 0
    for messages in _chats(corpus, renderer):
        file.write(json.dumps({"messages": [{"role": r, "content": text} for r, text in messages]}) + "\n")
        count += 1
    if not count:
        raise InputError(f"no label of {corpus.name} answers a question of this strategy")
    return count


def _chats(corpus: Corpus, renderer: Renderer) -> Iterator[tuple[Message, ...]]:
    examples, earlier = examples_of(corpus), len(renderer.strategy.earlier_turns)
    if not earlier:
        for prompt, reply in renderer.kind.right_replies(examples, renderer):
            yield *renderer.messages(prompt, ()), ("assistant", reply)
        return
    if earlier > 1 or not all(example.rationale for example in examples):
        raise InputError(
            "a label does not say how to answer `earlier_turns`; one such turn can be exported, "
            "if every row has its reply in a `rationale` column"
        )
    for example in examples:
        for prompt, reply in renderer.kind.right_replies([example], renderer):
            if not prompt.question.swapped:
                yield *renderer.messages(prompt, [example.rationale]), ("assistant", reply)
