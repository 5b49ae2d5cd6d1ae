"""Learning from the markup, and going on from the bundled model."""

import random
from pathlib import Path

import numpy as np
import pytest
from conftest import DEMO_PAIRS, SENTENCE, write

from llm_etre import EncoderPredictor, InputError, Pair, RunStopped, load_scheme, make_timeline, train_encoder
from llm_etre.algebra import LabelDecoder
from llm_etre.encoder.checkpoint import checkpoint_folder
from llm_etre.thresholds import fit_equal_threshold, without_unsure_equal


def markup(count):
    rng, documents = random.Random(0), []
    for n in range(count):
        first, second, third = rng.sample(["checked", "called", "ran", "departed"], 3)
        year = rng.randrange(1990, 2000)
        documents.append(
            f"=== d{n} | note | -\nCase {n} {{{first}|2|2|h|{year}}} in {{@{year}|{year}}}, after the fuel "
            f"{{{second}|1|1|h|}}, and never {{{third}|3|3|n|}} {{@now|PRESENT_REF}}.\n"
        )
    return write("gold.txt", "\n".join(documents))


def test_a_model_learns_events_dates_and_order_from_the_markup(cli, tiny):
    options = ["--learning-rate", 3e-3, "--rank", 0, "--epochs", 25, "--patience", 25, "--batch-size", 4]
    cli("train", markup(40), "--base", tiny("bert"), *options, "--dtype", "float32", "-o", "model")
    timeline = make_timeline(
        "\n Case 7 ran in  1994, after the fuel called, and never checked now.", "encoder:model"
    )
    assert [(each.event.text, each.date, each.factuality) for each in timeline.events] == [
        ("called", "", "happened"),
        ("ran", "1994", "happened"),
        ("checked", "", "negated"),
    ]
    assert [time.value.value for time in timeline.times] == ["1994", "PRESENT_REF"]
    assert "gold.txt (held out)" in timeline.model_card.score


def test_the_markup_cannot_leak_or_train_the_papers_encoding(cli, tiny):
    base = ("--base", tiny("bert"), "-o", "model")
    assert "would leak" in cli("train", markup(4), "--dev", "gold.txt", *base, code=2).err
    assert "only the passage encoding" in cli("train", "gold.txt", "--encoding", "pair", *base, code=2).err


def test_training_goes_on_from_the_bundled_model_and_writes_an_adapter():
    tuned = train_encoder(DEMO_PAIRS, "mine", epochs=1, fraction=0.2, learning_rate=1e-9)
    assert {path.name for path in Path("mine").glob("[!.]*")} == {"encoder.json", "adapter.safetensors"}
    assert (tuned.checkpoint.recipe.base, tuned.checkpoint.annotates) == ("encoder:general", False)
    general, pairs = EncoderPredictor(), [Pair.from_marked(SENTENCE)]
    assert set(general.checkpoint.documents) < set(tuned.checkpoint.documents)
    assert tuned.predict(pairs)[0].probabilities == pytest.approx(
        general.predict(pairs)[0].probabilities, abs=1e-3
    )


def test_a_checkpoint_can_be_the_base_of_another(tiny):
    first = train_encoder(DEMO_PAIRS, "first", base=str(tiny("bert")), epochs=2, dtype="float32")
    second = train_encoder(
        DEMO_PAIRS, "second", base="encoder:first", epochs=1, learning_rate=1e-9, dtype="float32"
    )
    one, other = (each.predict([Pair.from_marked(SENTENCE)])[0].probabilities for each in (first, second))
    assert one == pytest.approx(other, abs=1e-5)
    with pytest.raises(InputError, match="is the base of this training"):
        train_encoder(DEMO_PAIRS, "first", base="encoder:first", overwrite=True)


def test_the_bundled_model_is_small_pinned_and_knows_no_benchmark():
    checkpoint = EncoderPredictor().checkpoint
    assert sum(path.stat().st_size for path in checkpoint_folder("general").iterdir()) < 15e6
    assert (len(checkpoint.base_revision), list(checkpoint.corpora)) == (40, ["timelines"])


def test_without_its_base_the_error_says_what_to_fetch(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("empty").resolve()))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"hf download FacebookAI/roberta-base --revision \w{40}"):
        EncoderPredictor().predict([Pair.from_marked(SENTENCE)])


def test_a_full_disk_is_named_and_the_run_can_be_repeated(tiny, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr("llm_etre.encoder.weights.save_file", full)
        with pytest.raises(RunStopped, match=r"cannot write .*No space left"):
            train_encoder(DEMO_PAIRS, "model", base=str(tiny("bert")), epochs=1)
    assert train_encoder(DEMO_PAIRS, "model", base=str(tiny("bert")), epochs=1).checkpoint.is_finished


def test_simultaneity_needs_the_threshold_that_dev_gives_it():
    scheme, gold = load_scheme("matres"), ["BEFORE", "AFTER", "EQUAL"]
    rows = [(0.3, 0.1, 0.55, 0.05), (0.05, 0.25, 0.65, 0.05), (0.1, 0.1, 0.75, 0.05)]
    named = [dict(zip((*gold, "VAGUE"), row, strict=True)) for row in rows]
    probabilities = np.array([[each[label] for label in scheme.labels] for each in named])
    assert fit_equal_threshold(probabilities, gold, scheme, 0.4) == 0.7
    assert LabelDecoder(scheme.labels, 0.4).decode(without_unsure_equal(probabilities, scheme, 0.7)) == gold
    assert fit_equal_threshold(probabilities, ["EQUAL"] * 3, scheme, 0.4) == 0
