import json
import math
import os
import random
import socket
import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path

import pandas
import pytest
import torch
from conftest import DEMO_PAIRS, SENTENCE, read_rows, write
from processes import heavy_imports

from llm_etre import (
    Corpus,
    Document,
    EncoderPredictor,
    Event,
    InputError,
    Pair,
    PromptPredictor,
    RunStopped,
    evaluate,
    load_corpus,
    load_scheme,
    train_encoder,
)
from llm_etre.backends.local import scoring
from llm_etre.encoder.adapters import use_packed_adapters
from llm_etre.encoder.network import Network
from llm_etre.encoder.recipe import Recipe
from llm_etre.encoder.splits import split_off_dev
from llm_etre.encoder.training import Trainer
from llm_etre.encoder.weights import starting_network
from llm_etre.experiments.training import Training
from llm_etre.runtime import lanes
from llm_etre.runtime.dropout import QuickDropout

CORPUS = load_corpus(DEMO_PAIRS)
FAST = {"learning_rate": 3e-3, "head_learning_rate": 3e-3, "frozen": 0, "dtype": "float32", "batch_size": 8}
DEV = "text,label\nIt <e1>fell</e1> and <e2>grew</e2>.,before\nHe <e1>paid</e1> and <e2>ate</e2>.,after\n"


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    """A checkpoint that was trained on the demo's pairs, by encoding and head."""
    root = tmp_path_factory.mktemp("checkpoints")
    # The same sentences with one more word: dev that rewards memorising, and yet is other documents.
    dev = write(root / "dev.csv", DEMO_PAIRS.read_text().replace(".,", " too.,").replace('.",', ' too.",'))

    def train(encoding="passage", head="unified"):
        epochs = {"epochs": 40, "patience": 40, "tau": 1}
        folder = root / f"{encoding}-{head}"
        return train_encoder(
            DEMO_PAIRS,
            folder,
            dev=dev,
            base=str(tiny("bert")),
            encoding=encoding,
            head=head,
            **epochs,
            **FAST,
        )

    return train


@pytest.fixture
def quick(tiny):
    write("dev.csv", DEV)
    return lambda folder, **changes: train_encoder(
        DEMO_PAIRS, folder, **{"dev": "dev.csv", "base": str(tiny("bert")), "epochs": 3} | FAST | changes
    )


def facts(predictions):
    return [(p.label, p.probabilities) for p in predictions]


@pytest.mark.parametrize(
    ("encoding", "head"),
    [*product(["passage", "window", "pair"], ["unified", "classifier"]), ("passage", "soft-logic")],
)
def test_it_overfits_a_small_set(trained, encoding, head):
    assert evaluate(trained(encoding, head).predict(CORPUS.pairs), CORPUS, allow_leak=True).f1 > 90


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("head", ["unified", "classifier"])
@pytest.mark.parametrize("encoding", ["passage", "window"])
def test_swapped_events_mirror(trained, encoding, head, dtype):
    predictor, mirrors = EncoderPredictor(trained(encoding, head).folder, dtype=dtype), CORPUS.scheme.mirrors
    swapped = predictor.predict(pair.swapped() for pair in CORPUS.pairs)
    for one, other in zip(predictor.predict(CORPUS.pairs), swapped, strict=True):
        assert other.label == mirrors[one.label]
        assert other.probabilities == pytest.approx(
            {mirrors[k]: p for k, p in one.probabilities.items()}, abs=1e-6
        )


@pytest.mark.parametrize("encoding", ["passage", "window", "pair"])
def test_order_and_company_change_no_prediction(trained, encoding):
    predictor = trained(encoding)
    whole = predictor.predict(CORPUS.pairs)
    assert facts(predictor.predict(CORPUS.pairs[::-1])) == facts(whole)[::-1]
    assert predictor.predict(CORPUS.pairs[:1])[0].probabilities == pytest.approx(
        whole[0].probabilities, abs=1e-5
    )


@pytest.mark.parametrize("encoding", ["passage", "window"])
def test_one_pass_serves_all_pairs_of_a_passage(trained, encoding):
    text = "She packed and left. He waved. Then it rained."
    events = [Event.at(w, text, text.index(w), text.index(w) + len(w)) for w in ("packed", "left", "waved")]
    document, predictor = Document("d", text, tuple(events)), trained(encoding)
    together = predictor.predict([Pair(document, events[a], events[b]) for a, b in ((0, 1), (0, 2), (1, 2))])
    [alone] = predictor.predict(
        [Pair.from_marked("She <e1>packed</e1> and <e2>left</e2>. He waved. Then it rained.")]
    )
    assert sum(p.usage.requests for p in together) == 1
    assert together[0].probabilities == pytest.approx(alone.probabilities, abs=1e-6)


@pytest.mark.parametrize("encoding", ["passage", "window", "pair"])
def test_the_head_reads_the_events_own_tokens(trained, encoding):
    inputs, rng = trained(encoding).network.inputs, random.Random(0)
    words = ["Café ", "Go.  ", "\n\n", "🙂 ", "</s> ", "She ran. ", "it\n"]
    for _ in range(100):
        a, b, c = ("".join(rng.choices(words, k=rng.randrange(4))) for _ in "abc")
        one, two = rng.sample(["(<e1>Q</e1>) ", "(<e2>Z  z</e2>) "], 2)
        [example] = inputs.encode([Pair.from_marked(a + one + b + two + c)]).examples
        read = [example.tokens[position + (encoding == "pair")] for position in example.positions[0]]
        assert (inputs.tokenizer.decode(read), 1 in example.tokens) == ("QZ", False)


def test_saving_and_loading_keep_predictions(quick, monkeypatch):
    seen = {}
    finish = Trainer._finish

    def spy(self, folder):
        checkpoint = finish(self, folder)
        examples = self._network.inputs.encode(CORPUS.pairs).examples
        seen.update(
            (i, row)
            for indices, rows in self._network.answer(examples, CORPUS.scheme)
            for i, row in zip(indices, rows, strict=True)
        )
        return checkpoint

    monkeypatch.setattr(Trainer, "_finish", spy)
    quick("model", head="classifier", frozen=0.5)
    Path("model").rename("moved")
    for index, prediction in enumerate(EncoderPredictor("moved", dtype="float32").predict(CORPUS.pairs)):
        assert list(prediction.probabilities.values()) == pytest.approx(seen[index], abs=1e-5)
    assert {path.suffix for path in Path("moved").glob("[!.]*")} == {".json", ".safetensors"}


@pytest.mark.parametrize(("last_step", "distils"), [(3, False), (5, False), (12, False), (7, True)])
def test_a_resumed_run_equals_an_unbroken_one(quick, trained, monkeypatch, last_step, distils):
    quick = partial(quick, base=str(trained().folder)) if distils else quick
    unbroken, step, steps = quick("unbroken"), Trainer._step, []

    def dying(self, batch):
        steps.append(self._state.step)
        if len(steps) == last_step + 1:
            raise KeyboardInterrupt
        step(self, batch)

    monkeypatch.setattr("llm_etre.encoder.training.SAVE_SECONDS", 0)
    monkeypatch.setattr(Trainer, "_step", dying)
    with pytest.raises(KeyboardInterrupt):
        quick("broken")
    with pytest.raises(InputError, match="has not finished"):
        EncoderPredictor("broken")
    resumed = quick("broken")
    assert len(steps) == 15 + 1
    assert Path("broken/model.safetensors").read_bytes() == Path("unbroken/model.safetensors").read_bytes()
    assert [e["loss"] for e in resumed.checkpoint.history] == [e["loss"] for e in unbroken.checkpoint.history]


def test_distillation_learns_one_scheme_and_keeps_the_answers_in_another(trained):
    """The new labels say the opposite of what the model knows."""
    matres = load_scheme("matres")
    starts = [p.label for p in EncoderPredictor(trained().folder, scheme=matres).predict(CORPUS.pairs)]
    opposite = Corpus("opposite", matres, CORPUS.pairs, [matres.mirrors[label] for label in starts])
    dev = Corpus("dev", matres, load_corpus(trained().folder.parent / "dev.csv").pairs, opposite.labels)
    recipe = {"base": str(trained().folder), "epochs": 30, "patience": 30} | FAST
    scores = {}
    for weight in (0, 1):
        learnt = train_encoder(opposite, f"model-{weight}", dev=dev, distillation=weight, **recipe)
        assert evaluate(learnt.predict(CORPUS.pairs), opposite, allow_leak=True).f1 > 85
        kept = EncoderPredictor(learnt.folder, scheme=CORPUS.scheme).predict(CORPUS.pairs)
        scores[weight] = evaluate(kept, CORPUS, allow_leak=True).f1
    assert scores[0] < 30 < 80 < scores[1]


def test_sequences_that_share_a_row_get_the_states_that_they_get_apart(trained):
    network = EncoderPredictor(trained().folder, dtype="float32").network.eval()
    examples = network.inputs.encode(CORPUS.pairs).examples
    with torch.no_grad():
        apart = network(examples)
        network.use_cpu_kernels("bfloat16")
        assert network._packs
        torch.testing.assert_close(network(examples), apart, atol=1e-4, rtol=1e-3)


def test_two_processes_give_the_loss_of_one(cli):
    import tiny_models

    # Dropout is drawn by each process for itself. With 13 a batch, the shares are uneven.
    base = tiny_models.save("bert", Path("base"), hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    command = ["train", DEMO_PAIRS, "--base", base, "--epochs", 3, "--batch-size", 13, "--dtype", "float32"]
    cli(*command, "-o", "one")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", port, "-m", "llm_etre"]
    run = subprocess.run(
        [sys.executable, *map(str, [*launch, *command, "-o", "two"])],
        env=os.environ
        | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr.count("epoch 3:")) == (0, 1), run.stderr
    one, two = (EncoderPredictor(name, dtype="float32") for name in ("one", "two"))
    losses = [[epoch["loss"] for epoch in each.checkpoint.history] for each in (one, two)]
    assert losses[0] == pytest.approx(losses[1], abs=2e-4)
    for a, b in zip(one.predict(CORPUS.pairs), two.predict(CORPUS.pairs), strict=True):
        assert a.probabilities == pytest.approx(b.probabilities, abs=1e-4)


@pytest.mark.parametrize("model", ["encoder", "t5", "llama"])
def test_a_batch_that_runs_out_of_memory_is_halved(trained, tiny, monkeypatch, model):
    if model == "encoder":
        predictor, target, name = EncoderPredictor(trained().folder, dtype="float32"), Network, "forward"
    else:
        predictor, target, name = (
            PromptPredictor(f"hf:{tiny(model)}", store=False, dtype="float32"),
            scoring,
            "score",
        )
        monkeypatch.setattr(lanes, "LEAST_TOKENS", math.inf)  # only a GPU runs out, and it has no lanes
    whole, work, room, sizes = predictor.predict(CORPUS.pairs), getattr(target, name), 3, []

    def limited(owner, batch):
        sizes.append(len(batch))
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return work(owner, batch)

    monkeypatch.setattr(target, name, limited)
    for a, b in zip(whole, predictor.predict(CORPUS.pairs), strict=True):
        assert a.probabilities == pytest.approx(b.probabilities, abs=1e-3)
    halvings = [sizes[0] >> times for times in range(sizes[0].bit_length())]
    failed = [size for size in halvings if size > room]
    assert failed
    assert sizes[: len(failed)] == failed
    assert max(sizes[len(failed) :]) == halvings[len(failed)]
    room = 0
    with pytest.raises(RunStopped, match="one input alone"):
        predictor.predict(CORPUS.pairs)


def test_cpu_kernels_train_like_the_stock_ones(tiny):
    torch.manual_seed(0)
    dropped = QuickDropout(0.1)(torch.ones(333, 301))
    assert ((dropped == 0).float().mean(), dropped.mean()) == pytest.approx((0.1, 1), abs=0.005)

    training = Training([DEMO_PAIRS], [], Recipe(base=str(tiny("bert"))))
    network, gradients = starting_network(training.checkpoint, training._origin, torch.float32).eval(), []
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    for weight in weights:  # an adapter starts at zero
        weight.detach().add_(torch.randn_like(weight) / 10)
    examples = network.inputs.encode(CORPUS.pairs).examples
    for _ in range(2):
        output = network.relate(network(examples), [example.positions for example in examples], None)
        gradients.append(torch.autograd.grad(output.square().sum(), weights))
        network.use_cpu_kernels("bfloat16")
        use_packed_adapters(network.encoder)
    assert network.encoder.config._attn_implementation == "matmul"
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_padding_that_sees_no_token_stays_finite_in_bfloat16(quick, tiny):
    checkpoint = quick("model", base=str(tiny("modernbert")), dtype="bfloat16").checkpoint
    assert checkpoint.history[-1]["loss"] < checkpoint.history[0]["loss"]


def test_it_stops_early_and_keeps_the_best_epoch(quick):
    checkpoint = quick("model", epochs=60, patience=2).checkpoint
    scores = [epoch["score"] for epoch in checkpoint.history]
    assert (len(scores), scores[checkpoint.epoch - 1]) == (scores.index(max(scores)) + 1 + 2, max(scores))


def test_another_checkpoint_or_folder_is_not_replaced(quick):
    first = quick("model").checkpoint
    with pytest.raises(InputError, match="--overwrite"):
        quick("model", seed=1)
    assert quick("model").checkpoint == first
    assert quick("model", seed=1, overwrite=True).checkpoint.recipe.seed == 1
    write("notes/mine.txt", "keep")
    with pytest.raises(InputError, match="is not empty"):
        quick("notes", overwrite=True)


def test_no_id_and_no_text_is_on_both_sides_of_a_dev_split():
    for seed in range(20):
        draws = random.Random(seed)
        rows = [
            (f"d{draws.randrange(40)}", f"Ship {draws.randrange(40)} <e1>came</e1>, <e2>went</e2>.")
            for _ in range(40)
        ]
        corpus = load_corpus(pandas.DataFrame(rows, columns=["id", "text"]).assign(label="before"))
        train, dev = (
            {name for pair in side.pairs for name in (pair.document.id, pair.document.text)}
            for side in split_off_dev(corpus)
        )
        assert train and dev and not train & dev


def test_a_leaking_split_is_refused(quick, cli, tiny, corpora):
    with pytest.raises(InputError, match="would leak"):
        quick("model", dev=DEMO_PAIRS)
    cli("data", "export", "tbdense:test", "-o", "copy.csv")
    for source in ("tbdense:test", "matres:dev", "copy.csv"):
        assert "would leak" in cli("train", source, "--base", tiny("bert"), "-o", "model", code=2).err


def test_joint_training_leaves_out_every_dev_and_test_document(tiny, corpora):
    training = Training(["tbdense", "matres"], [], Recipe(base=str(tiny("bert"))))
    names = {pair.document.id for corpus in training._data.train for pair in corpus.pairs}
    held = {
        p.document.id
        for c in ("tbdense", "matres")
        for s in ("dev", "test")
        for p in load_corpus(f"{c}:{s}").pairs
    }
    assert not names & {*held, "APW20000107.0088"}  # the last is a dev story's other edition
    assert training.checkpoint.corpora["tbdense:train"] == 4032
    assert len(names) > 210


def test_a_score_on_training_documents_is_refused(cli, trained):
    model = ("-m", f"encoder:{trained().folder}")
    assert "--allow-leak" in cli("predict", DEMO_PAIRS, *model, code=2).err
    cli("predict", DEMO_PAIRS, *model, "--allow-leak", "-o", "p.csv")
    assert "40 labelled pairs" in cli("score", "p.csv", code=2).err
    assert json.loads(cli("score", "p.csv", "--allow-leak", "--json").out)["f1"] > 90
    with pytest.raises(InputError, match="training documents"):
        evaluate(trained().predict(CORPUS.pairs), CORPUS)


def test_one_checkpoint_answers_in_any_scheme_whose_points_it_learnt(cli, trained, tiny):
    before = CORPUS.pairs[CORPUS.labels.index("BEFORE")].marked()
    model = ("-m", f"encoder:{trained().folder}")
    assert cli("predict", before, *model, "--scheme", "matres").column("label") == ["BEFORE"]
    assert cli("predict", before, *model, "--scheme", "allen").column("label")[0] in ("BEFORE", "MEETS")
    write("starts.csv", DEV + "It <e1>rang</e1> and <e2>shook</e2>.,equal\n")
    cli("train", "starts.csv", "--base", tiny("bert"), "--epochs", 1, "-o", "starts")
    assert cli("predict", SENTENCE, "-m", "encoder:starts").column("scheme") == ["matres"]
    assert (
        "never learnt" in cli("predict", SENTENCE, "-m", "encoder:starts", "--scheme", "tbdense", code=2).err
    )


def test_a_classifier_needs_a_mapping_for_another_scheme(trained):
    folder, pair = trained(head="classifier").folder, CORPUS.pairs[CORPUS.labels.index("INCLUDES")]
    with pytest.raises(InputError, match="INCLUDES, IS_INCLUDED"):
        EncoderPredictor(folder, scheme="matres")
    mapped = EncoderPredictor(folder, scheme="matres", mapping={"includes": "before", "is included": "after"})
    assert mapped.predict([pair])[0].label == "BEFORE"


def test_labels_without_rules_are_refused_by_a_head_of_points(cli, trained):
    model = ("-m", f"encoder:{trained().folder}")
    result = cli("predict", SENTENCE, *model, "--scheme", "before,after,overlap", code=2)
    assert "have no rules on points" in result.err and "-s classification" in result.err


def test_labels_without_rules_train_a_classifier_alone(quick):
    labels = "before,after,includes,is_included,simultaneous"
    for head in ("unified", "soft-logic"):
        with pytest.raises(InputError, match=r"no rules on points.*classifier"):
            quick("refused", scheme=labels, head=head)
    predictor = quick("trained", scheme=labels, head="classifier", epochs=1)
    assert predictor.predict(CORPUS.pairs[:1])[0].label in [*labels.upper().split(","), "VAGUE"]


def test_a_pair_that_does_not_fit_is_never_cut_silently(cli, trained):
    model, long = ("-m", f"encoder:{trained('window').folder}"), "And on and on " * 80
    assert "without their context" in cli("predict", f"{SENTENCE} {long}.", *model).err
    result = cli("predict", long + SENTENCE.lower(), *model, code=1)
    assert (result.column("status"), result.column("label")) == (["too_long"], [""])
    model = ("-m", f"encoder:{trained().folder}")
    assert cli("predict", long + SENTENCE.lower(), *model).column("status") == ["ok"]
    apart = f"It <e1>rose</e1> {long.lower()} and <e2>fell</e2>."
    assert cli("predict", apart, *model, code=1).column("status") == ["too_long"]


def test_encoders_and_prompts_share_a_grid(cli, tiny, server):
    write("dev.csv", DEV)
    recipe = f'{{base = "{tiny("bert")}", epochs = 1}}'
    write(
        "experiment.toml",
        f'input = "dev.csv"\nmodels.tuned = {{train = ["{DEMO_PAIRS}"], recipe = {recipe}}}\n'
        f'models.chat = {{model = "openai:m", base_url = "{server.url}"}}\n'
        '[grid]\nstrategy = ["cot", "unified"]\n'
        'head = ["classifier", "unified"]\ndecoding = ["argmax", "auto"]',
    )
    cli("run", "experiment.toml")
    rows = read_rows("summary.csv")
    assert [(row["strategy"], row["head"], row["method"]) for row in rows[:-1]] == [
        *(
            ("encoder", head, method)
            for head in ("classifier", "unified")
            for method in ("argmax", "threshold")
        ),
        *((strategy, "", "generate") for strategy in ("cot", "unified")),
    ]
    assert len(list(Path("checkpoints").glob("*/model.safetensors"))) == 2
    assert heavy_imports("run", "experiment.toml") == set()
    for path in Path("checkpoints").glob("*/encoder.json"):  # as if it had been trained anew
        path.write_text(path.read_text().replace('"epoch": 1,\n "history"', '"epoch": 0,\n "history"'))
    cli("run", "experiment.toml", "--only", "chat")
    assert read_rows("summary.csv")[0]["state"] == "not run"
    cli("run", "experiment.toml")
    rows = read_rows("summary.csv")
    Path("checkpoints").rename("gone")
    cli("run", "experiment.toml", "--only", "chat")
    assert read_rows("summary.csv") == rows
