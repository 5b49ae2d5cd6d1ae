import random
import textwrap
from itertools import pairwise

import pytest
import transformers

from llm_etre import Document
from llm_etre.encoder.passages import tokenise


@pytest.fixture(scope="module")
def tokenizer(tiny):
    return transformers.AutoTokenizer.from_pretrained(tiny("bert"))


def test_passages_cover_the_text_within_their_length_and_overlap(tokenizer):
    rng, pieces = random.Random(0), ["She ran. ", "it ", "and on " * 30, "\n\n", "🙂 ", "Café\u00a0", "- x\n"]
    for _ in range(100):
        text, length = "".join(rng.choices(pieces, k=rng.randrange(1, 60))) + "End", rng.randrange(16, 120)
        [each] = tokenise([Document("d", text)], tokenizer, length)
        passages = each.passages
        assert (passages[0].start, passages[0].new, passages[-1].end) == (0, 0, len(each.ids))
        assert all(p.start <= p.new < p.end <= p.start + length for p in passages)
        assert all(a.end == b.new > b.start for a, b in pairwise(passages))
        assert each.ends == sorted(each.ends)
        for word in ("ran", "End"):
            if word in text:
                first, last = each.tokens_of((text.index(word), text.index(word) + 3))
                assert tokenizer.decode(each.ids[first : last + 1]).strip() == word


def test_wrapping_and_typographic_quotes_change_no_token(tokenizer):
    text = 'The pilot checked the fuel, and said "it\'s full" before the plane departed. ' * 12
    forms = [text, textwrap.fill(text, 60), text.replace("'", "\u2019").replace(" ", "\u00a0", 3)]
    plain, *others = tokenise([Document("d", form) for form in forms], tokenizer, 100)
    assert all((other.ids, other.passages) == (plain.ids, plain.passages) for other in others)
