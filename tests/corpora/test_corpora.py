import random
import shutil
import threading
import tomllib
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from conftest import write

from llm_etre import InputError, Pair, load_corpus
from llm_etre._util.files import PACKAGE
from llm_etre._util.tables import read_table, write_table
from llm_etre.corpora.timeml import read_timeml
from llm_etre.metrics import score


@pytest.mark.parametrize(
    ("name", "documents", "counts"),
    [
        ("tbdense:train", 22, [808, 674, 206, 273, 59, 2012]),
        ("tbdense:dev", 5, [156, 172, 14, 21, 12, 254]),
        ("tbdense:test", 9, [384, 274, 56, 53, 22, 638]),
        ("matres:dev", 21, [953, 635, 63, 201]),
        ("matres:test", 20, [424, 269, 31, 113]),
        ("tddman:test", 9, [401, 188, 572, 293, 46, 0]),
        ("tddauto:test", 9, [1377, 1190, 487, 515, 689, 0]),
        ("tcr:test", 5, [617, 277, 2, 0]),
    ],
)
def test_label_counts(corpora, name, documents, counts):
    corpus = load_corpus(name)
    assert [Counter(corpus.labels)[label] for label in corpus.scheme.labels] == counts
    assert len({pair.document.fingerprint for pair in corpus.pairs}) == documents


def test_pair_counts(corpora, cli):
    lines = cli("data", "stats").out.splitlines()[1:]
    assert [int(line.split()[2]) for line in lines] == [
        *(4032, 629, 1427, 10884, 1852, 837),
        *(3976, 650, 1500, 32607, 1435, 4258),
        *(1764, 896),
    ]


def test_matres_numbers_are_instances_and_find_their_verbs(corpora):
    rows = [
        line.split("\t") for path in (corpora / "matres").iterdir() for line in path.read_text().splitlines()
    ]
    expected = Counter((row[0], row[1].strip(), row[2].strip()) for row in rows if "0" not in row[3:5])
    pairs = [pair for split in ("train", "dev", "test") for pair in load_corpus(f"matres:{split}").pairs]
    assert Counter((p.document.id, p.first.text, p.second.text) for p in pairs) == expected


def test_every_span_is_its_trimmed_word(corpora):
    documents = [read_timeml(path).document for path in corpora.glob("timeml/*/*.tml")]
    assert sum(len(d.events) for d in documents) == 6714 - 16 + 4431 + 746
    assert all(d.text[e.start : e.end] == e.text == e.text.strip() for d in documents for e in d.events)


@pytest.mark.parametrize(("name", "f1"), [("tbdense:test", 34.7), ("matres:test", 54.3)])
def test_always_before(corpora, name, f1):
    corpus = load_corpus(name)
    assert round(score(corpus.labels, ["BEFORE"] * len(corpus)).f1, 1) == f1


def test_a_benchmark_has_no_gold_in_another_scheme_of_the_same_name(corpora):
    own = write("tbdense.toml", '[labels]\nBEFORE = {rule = "ss <"}\nAFTER = {rule = "ss >"}')
    assert set(load_corpus("tbdense:dev", own).labels) == {None}


def test_the_other_spelling_of_sarkozy(corpora, monkeypatch, tmp_path):
    for folder in ("matres", "timeml/te3-platinum"):
        (tmp_path / "data" / folder).mkdir(parents=True)
        for path in (corpora / folder).iterdir():
            shutil.copyfile(path, tmp_path / "data" / folder / path.name.replace("sarcozy", "sarkozy"))
    monkeypatch.setenv("LLM_ETRE_DATA", str(tmp_path / "data"))
    assert len(load_corpus("matres:test")) == 837


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_an_export_reads_back(corpora, cli, name):
    cli("data", "export", "matres:test", "-o", name)
    original, copy = load_corpus("matres:test"), load_corpus(name)
    assert (copy.scheme.name, copy.labels) == ("matres", original.labels)
    assert [p.marked(context=None) for p in copy.pairs] == [p.marked() for p in original.pairs]


def test_fetch_checks_what_it_downloads(corpora, cli, monkeypatch, tmp_path):
    folders = tomllib.loads((PACKAGE / "corpora" / "origins.toml").read_text())["folders"]
    for folder, remote in folders.items():
        shutil.copytree(corpora / folder, tmp_path / "site" / remote, copy_function=shutil.copyfile)
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    class Site(ThreadingHTTPServer):
        request_queue_size = 64

    monkeypatch.setenv("LLM_ETRE_DATA", str(tmp_path / "data"))
    with Site(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "site")) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        fetch = partial(cli, "data", "fetch", "--mirror", f"http://127.0.0.1:{site.server_port}")
        fetch()
        assert (len(load_corpus("tbdense:test")), len(load_corpus("matres:test")), len(asked)) == (
            1427,
            837,
            311,
        )
        fetch()
        assert len(asked) == 311

        Path("data/tbdense/TimebankDense.T3.txt").unlink()
        Path("site", folders["tbdense"], "TimebankDense.T3.txt").write_text("tampered")
        assert "SHA256" in fetch("tbdense", code=1).err
        assert not list(Path("data/tbdense").iterdir())
        site.shutdown()


def test_timeml_links_count_once_and_entities_stay_shut():
    write("secret.txt", "hidden")
    events = " ".join(f'<EVENT eid="e{n}">w{n}</EVENT>' for n in (2, 3, 12, 13))
    instances = "".join(f'<MAKEINSTANCE eventID="e{n}" eiid="ei{n}"/>' for n in (2, 3, 12, 13))
    links = "".join(
        f'<TLINK eventInstanceID="ei{a}" relatedToEventInstance="ei{b}" relType="{relation}"/>'
        for a, b, relation in [(12, 3, "BEFORE"), (13, 2, "BEFORE"), (3, 12, "AFTER"), (2, 2, "IDENTITY")]
    )
    doctype = '<!DOCTYPE TimeML [<!ENTITY x SYSTEM "secret.txt">]>'
    corpus = load_corpus(
        write("d.tml", f"{doctype}<TimeML><TEXT>&x; &amp;amp; {events}</TEXT>{instances}{links}</TimeML>")
    )
    assert [(p.first.text, p.second.text) for p in corpus.pairs] == [("w12", "w3"), ("w13", "w2")]
    assert corpus.pairs[0].document.text == "&x; &amp; w2 w3 w12 w13"


def test_windows():
    pair = Pair.from_marked(
        "Go now. He <e2>sang</e2>. It was\nlate. Nobody came. Time passed. We <e1>left</e1>."
    )
    assert pair.marked(context=0) == "He <e2>sang</e2>. [...] We <e1>left</e1>."
    assert pair.marked() == "Go now. He <e2>sang</e2>. It was late. [...] Time passed. We <e1>left</e1>."


def test_markers_survive_any_text():
    rng = random.Random(0)
    words = ["Café", "go.", "Then", "🙂", "a<b", "U.S.", "\n\n", "\r\n", "{{x}}", "日本。", "Why?"]
    for _ in range(300):
        a, b, c = (
            "".join(rng.choice(words) + rng.choice(["", " "]) for _ in range(rng.randrange(5))) for _ in "abc"
        )
        one, two = rng.sample(["<e1>ran</e1>", "<e2>fell over</e2>"], 2)
        pair = Pair.from_marked(a + one + b + two + c)
        again = Pair.from_marked(pair.marked(context=rng.randrange(2)))
        assert (again.first.text, again.second.text) == ("ran", "fell over")


@pytest.mark.parametrize(
    "text",
    [
        'id,text,label\n007,"A <e1>b</e1>, <e2>c</e2>",IS_INCLUDED\n',
        "\ufeffID;Text;Label\r\n\r\n;;\r\n007;A <e1>b</e1>, <e2>c</e2>; is included \r\n",
        "My pairs\n\nlabel\ttext\tid\t\nii\tA <E1>b</E1>, <E2> c</E2>\t007\t\n",
    ],
)
def test_tables_as_people_save_them(text):
    corpus = load_corpus(write("t.csv", text))
    assert [(p.document.id, p.first.text, p.second.text) for p in corpus.pairs] == [("007", "b", "c")]
    assert corpus.labels == ["IS_INCLUDED"]


def test_a_row_with_too_many_cells_is_not_shifted():
    with pytest.raises(InputError, match="line 2: 3 cells under 2 columns"):
        load_corpus(write("t.csv", "text,label\nA <e1>b</e1>, <e2>c</e2>,before\n"))


def test_cells_stay_text_and_read_back():
    cells = ["007", "NA", "=1+1", " =1+1", "\t=1", "'=1", "-x", "@a", "a\rb", 'say "x",\ny', "'plain", " a"]
    with Path("t.csv").open("w", newline="") as file:
        write_table(file, ["text", "=n"], ({"text": cell, "=n": -1.5} for cell in cells))
    assert [row["text"] for _, row in read_table(Path("t.csv"), "text")] == cells
    assert Path("t.csv").read_text().startswith("text,'=n\n007,-1.5\nNA,-1.5\n'=1+1,-1.5\n' =1+1,-1.5\n'\t=1")
