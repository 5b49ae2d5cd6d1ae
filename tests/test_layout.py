import random
import textwrap

import pytest

from llm_etre.layout import line_starts


def test_headings_bullets_and_stamps_start_a_line_and_wrapping_does_not():
    text = (
        "# Notes\nShift report\n- pump failed\n- valve closed\n09:15 alarm rang\n09:20 crew left\n\n"
        "The crew worked through the long night and finally, on the morning of\n"
        "5 March 2024, they reached the harbour."
    )
    starts = [text[start:].split()[1] for start in line_starts(text)]
    assert starts == ["Notes", "report", "pump", "valve", "alarm", "crew", "crew"]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_wrapping_prose_starts_no_line(ending):
    rng, words = random.Random(0), "Ann left on 5 March 2024 at 09:15 and, unexpectedly, I stayed.".split()
    for _ in range(200):
        paragraphs = ["So " + " ".join(rng.choices(words, k=rng.randrange(1, 90))) for _ in range(3)]
        width = rng.randrange(45, 100)
        text = "\n\n".join(textwrap.fill(each, width) for each in paragraphs).replace("\n", ending)
        assert [text[start : start + 2] for start in line_starts(text)] == ["So"] * 3


def test_a_number_that_wrapping_puts_first_in_a_field_starts_no_line():
    text = "S: She has had a productive cough since last Friday, and a fever to\n101.8 on Tuesday.\nO: Clear."
    assert [text[start] for start in line_starts(text)] == ["S", "O"]
