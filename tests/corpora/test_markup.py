import random
import re
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from conftest import write

from llm_etre import InputError, load_scheme
from llm_etre.algebra import RELATIONS
from llm_etre.corpora.markup import nearby_corpus, read_markup

ROOT = Path(__file__).parents[2]


def read(body, date="2024-03-06"):
    return read_markup(write("gold.txt", f"=== d | note | {date}\n{body}\n"))[0]


def test_the_manuals_example():
    example = re.search(r"```text\n(#.*?)```", (ROOT / "docs" / "markup.md").read_text(), re.DOTALL)[1]
    [text] = read_markup(write("example.txt", example))
    assert text.document.text.startswith("Pt admitted 2 March with pain since the day before.\nNo fever.")
    labels = {event.text: label for event, label in zip(text.document.events, text.labels, strict=True)}
    assert (labels["fever"].factuality, labels["fallen"].dates.before.value) == ("negated", "2024-02")
    assert [text.document.text[slice(*timex.span)] for timex in text.timexes[:2]] == [
        "2 March",
        "the day before",
    ]
    corpus = nearby_corpus("example", [text], load_scheme("tbdense"))
    found = {
        (p.first.text, p.second.text): label for p, label in zip(corpus.pairs, corpus.labels, strict=True)
    }
    assert [found[pair] for pair in (("admitted", "pain"), ("admitted", "fever"), ("surgery", "sent"))] == [
        *("IS_INCLUDED", "VAGUE", "BEFORE")
    ]


@pytest.mark.parametrize(
    ("first", "second", "points"),
    [
        ("1|2|h|", "3|4|h|", "before before before before"),
        ("1|3|h|", "3|4|h|", "before before before equal"),
        ("1..3|5|h|", "3|4|h|", "vague after before after"),
        ("2..4|2..4|h|", "2..4|2..4|h|", "vague vague vague vague"),
        ("2..4|6|h||#a", "2..4|6|h||#a", "equal equal before after"),
        ("?|?|n|", "3|3|h|", "vague vague vague vague"),
    ],
)
def test_ranges_give_point_relations(first, second, points):
    [row] = read(f"{{a|{first}}} {{b|{second}}}").relations(np.array([[0, 1]]))
    assert " ".join(RELATIONS[index] for index in row) == points


def test_swapping_a_pair_mirrors_its_relations():
    rng = random.Random(0)
    places = [sorted(rng.choices(range(8), k=4)) for _ in range(12)]
    text = read(" ".join(f"{{w|{a}..{b}|{c}..{d}|h|}}" for a, b, c, d in places))
    pairs = np.array(list(permutations(range(12), 2)))
    assert (
        np.array([1, 0, 2, 3])[text.relations(pairs)][:, [0, 1, 3, 2]] == text.relations(pairs[:, ::-1])
    ).all()


def test_dates_and_escapes():
    text = read(r"\{x\} \\ {a\|b|1|2|h|2024-03/2024-05} {c|3|3|h|2024-03/2024-05} {d|4|4|p|>2024-01<T09:00Z}")
    assert text.document.text == r"{x} \ a|b c d"
    lasting, within, bounded = (label.dates for label in text.labels)
    assert (lasting.start.value, lasting.end.value) == ("2024-03", "2024-05")
    assert (within.start.value, within.end) == ("2024-03/2024-05", None)
    assert (bounded.after.value, bounded.before.zone) == ("2024-01", 0)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("{a|1|1|h}", "an event is written"),
        ("{a|2|1|h|}", "ends before it starts"),
        ("{a|x|1|h|}", "the position 'x'"),
        ("{a|1|1|q|}", "the factuality 'q'"),
        ("{a|1|1|h|2024-02-30}", "'2024-02-30' is no time"),
        ("{a|1|1|h|PRESENT_REF}", "no date for an event"),
        ("{@two days after {a|1|1|h|}|}", "a stray brace"),
        ("=== no fields", "each document must start"),
    ],
)
def test_a_mistake_is_named(body, problem):
    with pytest.raises(InputError, match=f"gold.txt.*{problem}"):
        read(body)


def test_a_newer_version_is_refused():
    with pytest.raises(InputError, match="upgrade"):
        read_markup(write("new.txt", "# timeline markup 2\n=== d | x | -\nHi"))


def test_the_corpus_reads_and_its_parts_share_no_text():
    parts = [read_markup(ROOT / "corpus" / name) for name in ("train", "dev", "test")]
    texts = [{text.document.fingerprint for text in part} for part in parts]
    assert len(set.union(*texts)) == sum(map(len, texts)) > 1200
