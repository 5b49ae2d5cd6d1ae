import io
import json
import random
import re
import shlex
import sys
import zipfile
from pathlib import Path

import openpyxl
import pandas
import pytest
from conftest import DEMO_PAIRS, SENTENCE, read_rows, write
from timeml_peer import tieval_relations

import llm_etre
from llm_etre import InputError, load_corpus

MANUAL = (Path(__file__).parents[2] / "docs" / "own-data.md").read_text()
LABELS, EXPERIMENT = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)
THREE = "She <e1>packed</e1> and <e2>left</e2>. He <e3>waved</e3>. Time passed. It <e4>rained</e4>."


def workbook(name, *sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet() if number else book.active
        for row in rows:
            sheet.append(row)
    book.save(name)
    return name


def words(corpus):
    return [(pair.first.text, pair.second.text) for pair in corpus.pairs]


def test_a_workbook_as_people_save_it():
    table = [["Our study"], [], [None, "ID", "Text", "Label"], [None, 7, SENTENCE, "Before"], []]
    corpus = load_corpus(workbook("t.xlsx", [["Read me"]], table))
    assert (corpus.pairs[0].document.id, words(corpus), corpus.labels) == (
        "7",
        [("packed", "left")],
        ["BEFORE"],
    )
    with pytest.raises(InputError, match="Sheet and Sheet1 each have"):
        load_corpus(workbook("two.xlsx", table, table))
    with pytest.raises(InputError, match="line 6: no <e1>"):
        load_corpus(workbook("bad.xlsx", [*table, [None, 8, "plain"]]))
    with pytest.raises(InputError, match="as a workbook"):
        load_corpus(write("fake.xlsx", "text\n"))


@pytest.mark.parametrize("header", ["start1,end1,start2,end2", "E1 start,E1 end,event2_start,event2_end"])
def test_offsets(header):
    corpus = load_corpus(write("t.csv", f'text,{header}\n"🙂 She packed, then left.",19,23.0,6,12\n'))
    assert words(corpus) == [("left", "packed")]


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        ("5,11,,", "part of a word"),
        ("4,9,,", "part of a word"),
        ("4,99,,", "name no word"),
        ("4,,,", "whole numbers"),
        ("0,3,packed,", "event1 is 'packed'"),
    ],
)
def test_offsets_that_miss_their_word_are_refused(cells, problem):
    with pytest.raises(InputError, match=problem):
        load_corpus(
            write("t.csv", f'start2,end2,text,start1,end1,event1\n17,21,"She packed, then left.",{cells}\n')
        )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "```csv\ntext\nCafe\u0301 <e1>b</e1> <e2>c</e2>\n```\n"),
        ("t.csv", 'text,start1,end1,start2,end2\n" Café b c",5.0E+00,6E+00,7,8'),
        ("t.jsonl", '```\n{"text": "Café <e1>b</e1> <e2>c</e2>"},\n```'),
        ("t.json", '[\n {"text":\n "Café <e1>b</e1> <e2>c</e2>"}\n]'),
        ("t.txt", "Text\tLabel\nCafé <e1>b</e1> <e2>c</e2>\t"),
    ],
)
def test_other_ways_to_save_the_same_row(name, text):
    assert [pair.marked() for pair in load_corpus(write(name, text)).pairs] == ["Café <e1>b</e1> <e2>c</e2>"]


def test_many_marks_give_all_nearby_pairs_or_the_named_one():
    assert words(load_corpus(THREE)) == [("packed", "left"), ("packed", "waved"), ("left", "waved")]
    corpus = load_corpus(write("t.csv", f"text,event1_id,event2_id,label\n{THREE},E4,e1,after\n"))
    assert (words(corpus), corpus.labels) == ([("rained", "packed")], ["AFTER"])
    with pytest.raises(InputError, match="name the row's pair"):
        load_corpus(write("t.csv", f"text,label\n{THREE},after\n"))


def test_other_columns_come_through_and_shared_ids_stay_apart(ask):
    write("t.csv", f'id,Ward No,text,status,delta\n1,=A1,"{SENTENCE}",open,-5\n1,B,{THREE},shut,2\n')
    rows = ask("t.csv").rows
    assert [(r["doc_id"], r["Ward No"], r["input_status"], r["delta"]) for r in rows] == [
        ("1", "'=A1", "open", "-5"),
        *[("1", "B", "shut", "2")] * 3,
    ]
    write(
        "t.jsonl",
        json.dumps({"text": SENTENCE}) + "\n" + json.dumps({"Text": SENTENCE, "tags": ["a"], "n": 1.5}),
    )
    ask("t.jsonl", "-o", "p.jsonl")
    assert [(r["tags"], r["n"]) for r in map(json.loads, Path("p.jsonl").read_text().splitlines())] == [
        (None, None),
        ('["a"]', "1.5"),
    ]


def test_all_bad_rows_are_listed_before_anything_is_asked(ask, server):
    good = "A <e1>b</e1> <e2>c</e2>"
    write(
        "t.csv", f'text,label\n{good},befor\n{good},after\nplain,\n{good},a,b\n"x"y,\n<e1>b,\n{good},before\n'
    )
    assert re.findall(r"line (\d)", ask("t.csv", code=2).err) == ["2", "4", "5", "6", "7"]
    assert not server.bodies
    assert ask("t.csv", "--skip-bad", code=1).column("gold") == ["AFTER", "BEFORE"]


def test_unlabelled_json_lines_go_on_past_a_bad_document_unless_it_costs(cli, ask, tiny):
    write("t.jsonl", "\n".join([json.dumps({"text": SENTENCE}), "{", json.dumps({"text": SENTENCE})]))
    assert "line 2" in cli("predict", "t.jsonl", "-m", f"hf:{tiny('t5')}", "-o", "p.tsv", code=1).err
    assert [line.split("\t")[0] for line in Path("p.tsv").read_text().splitlines()] == ["doc_id", "1", "3"]
    assert "line 2" in ask("t.jsonl", code=2).err


@pytest.mark.parametrize("line", ["Text", "call, text, email"])
def test_prose_is_not_taken_for_a_table(line):
    assert words(load_corpus(write("t.txt", f"{SENTENCE}\n{line}\nMore."))) == [("packed", "left")]


def test_a_folder_goes_on_past_a_bad_file(ask):
    write("in/a.txt", THREE)
    write("in/b.tml", "<TimeML>")
    write("in/deep/c.csv", f'text\n"{SENTENCE}"\n')
    write("in/.hidden.txt", "no marks")
    result = ask("in", code=1)
    assert (result.column("doc_id"), "b.tml" in result.err) == (["a", "a", "a", "deep/c:1"], True)
    assert "input folder" in ask("in", "-o", "in/out.csv", code=2).err


@pytest.mark.parametrize("kind", ["csv", "tsv", "jsonl", "xlsx", "tml", "txt"])
def test_stdin(cli, ask, monkeypatch, kind):
    cli("data", "export", SENTENCE, "-o", "in.tml")
    workbook("in.xlsx", [["text"], [SENTENCE]])
    texts = {"csv": f'text\n"{SENTENCE}"', "tsv": f"id\ttext\n1\t{SENTENCE}", "txt": SENTENCE}
    for suffix, text in (texts | {"jsonl": json.dumps({"text": SENTENCE})}).items():
        write(f"in.{suffix}", text)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(f"in.{kind}").read_bytes())))
    assert ask("-").column("event2") == ["left"]


def test_dataframes_in_and_out(server, tiny):
    frame = pandas.DataFrame(
        {"Text": [SENTENCE, THREE], "n": [1.5, None], "label": ["before", None]}, index=[10, 5]
    )
    result = llm_etre.predict(frame, "openai:m", base_url=server.url, strategy="classification")
    assert (list(result.index), list(result.event2), result.n.iloc[0]) == (
        [10, 5, 5, 5],
        ["left", "left", "waved", "waved"],
        1.5,
    )
    assert list(result.gold.fillna("")) == ["BEFORE", "", "", ""]
    encoder = llm_etre.train_encoder(pandas.read_csv(DEMO_PAIRS), "model", base=str(tiny("bert")), epochs=1)
    assert llm_etre.predict(frame, encoder).label.notna().all()


def test_limits_refuse_at_once(monkeypatch):
    with pytest.raises(InputError, match="the limit is 200"):
        load_corpus(" ".join(f"<e{n}>ran</e{n}>" for n in range(1, 5000)))
    for name, limit in (("big.txt", "20 MB"), ("big.tml", "20 MB"), ("big.csv", "1,000 MB")):
        with Path(name).open("wb") as file:
            file.truncate(int(limit[:-3].replace(",", "")) * 10**6 + 1)
        with pytest.raises(InputError, match=limit):
            load_corpus(name)
    with zipfile.ZipFile(workbook("bomb.xlsx", [["text"]]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", " " * 10**6)
    monkeypatch.setattr("llm_etre._util.tables.MAX_WHOLE", 1)
    with pytest.raises(InputError, match="unpacks"):
        load_corpus("bomb.xlsx")


@pytest.mark.parametrize("use", ["<TEXT>&x9; {}</TEXT>", '<TEXT a="&x9;">{}</TEXT>'])
def test_an_entity_bomb_is_not_expanded(use):
    entities = "".join(f'<!ENTITY x{n} "{f"&x{n - 1};" * 10}">' for n in range(1, 10))
    body = use.format('<EVENT eid="e1">a</EVENT> <EVENT eid="e2">b</EVENT>')
    write("d.tml", f'<!DOCTYPE TimeML [<!ENTITY x0 "lol">{entities}]><TimeML>{body}</TimeML>')
    with pytest.raises(InputError, match="not valid XML"):
        load_corpus("d.tml")


def relations(corpus):
    return sorted(
        (pair.document.id, pair.document.text, pair.first.span, pair.second.span, label)
        for pair, label in zip(corpus.pairs, corpus.labels, strict=True)
    )


@pytest.mark.parametrize("name", ["tbdense:dev", "matres:test", "tddman:dev", "tcr:test"])
def test_our_timeml_reads_back_here_and_in_tieval(cli, corpora, name):
    cli("data", "export", name, "-o", "out.tml")
    original, copy = load_corpus(name), load_corpus("out")
    assert (copy.scheme, relations(copy)) == (original.scheme, relations(original))
    expected = [(*row[:-1], row[-1].replace("EQUAL", "SIMULTANEOUS")) for row in relations(original)]
    assert tieval_relations(Path("out").iterdir()) == expected


def test_timeml_holds_any_text_and_any_scheme(cli):
    rng, pieces = random.Random(0), ["<b>", "&amp;", "]]>", "\r\n", "🙂", " ", "é", "'", "x"]
    texts = [
        "".join(rng.choices(pieces, k=5)) + "<e2>a</e2> " + rng.choice(pieces) + " <e1>b</e1>"
        for _ in range(20)
    ]
    write("labels.toml", LABELS)
    write(
        "t.jsonl", "\n".join(json.dumps({"id": "../x", "text": text, "label": "overlap"}) for text in texts)
    )
    cli("data", "export", "t.jsonl", "--scheme", "labels.toml", "-o", "out.tml")
    assert relations(load_corpus("out", "labels.toml")) == relations(load_corpus("t.jsonl", "labels.toml"))
    assert [row[-1] for row in tieval_relations(Path("out").iterdir())] == ["OVERLAP"] * 20
    assert "--scheme" in cli("data", "stats", "out", code=2).err


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.tml"])
def test_a_run_is_exported_with_its_labels(cli, ask, name):
    write("t.txt", THREE)
    ask("t.txt", "-s", "classification", "-o", "p.csv")
    assert "--input" in cli("data", "export", "p.csv", "-o", name, code=2).err
    cli("data", "export", "p.csv", "--input", "t.txt", "-o", name)
    ask("t.txt", "-s", "classification", "-o", "direct.tml")
    expected = [(row["event1_id"], row["event2_id"], row["label"]) for row in read_rows("p.csv")]
    for corpus in map(load_corpus, (name, "direct.tml")):
        assert [
            (p.first.id, p.second.id, x) for p, x in zip(corpus.pairs, corpus.labels, strict=True)
        ] == expected


def test_overlapping_labels_are_refused_with_an_example(ask):
    write("labels.toml", '[labels]\nEARLY = {rule = "ss <"}\nBEFORE = {rule = "es <"}')
    refusal = ask(SENTENCE, "--scheme", "labels.toml", code=2).err
    assert "both hold when ss is before, ee is before, es is before" in refusal


def test_a_classification_prompt_uses_the_schemes_words(ask, server):
    write("labels.toml", LABELS)
    server.script = lambda body: "Answer: overlapping" if "overlapping" in str(body) else "before"
    assert ask(SENTENCE, "--scheme", "labels.toml", "-s", "classification").column("label") == ["OVERLAP"]


def test_the_manual_goes_from_a_spreadsheet_to_a_report(cli, tiny):
    links = {"before": "and later", "after": "but earlier", "overlap": "during"}
    rows = [
        [n, f"Case {n} <e1>rose</e1> {link} <e2>fell</e2>.", label, "B2"]
        for n in range(30)
        for label, link in links.items()
    ]
    for name, part in (("train.xlsx", rows[:72]), ("test.xlsx", rows[72:])):
        workbook(name, [["id", "text", "label", "ward"], *part])

    def small(text):
        return text.replace("flan-t5-base", str(tiny("t5"))).replace(
            "FacebookAI/roberta-base", str(tiny("bert"))
        )

    write("labels.toml", LABELS)
    write("mine.toml", small(EXPERIMENT))
    for command in re.findall(r"^llm-etre (.*)", small(MANUAL), re.MULTILINE):
        result = cli(*shlex.split(command))
    assert re.search(r"n_pairs +18", result.out)
    board = {row["run"]: row["labelled_data"] for row in read_rows("mine/report/leaderboard.csv")}
    assert (board["prompted.classification"], board["trained.encoder"]) == ("none", "trained on train.xlsx")
    assert {(row["ward"], row["scheme"]) for row in read_rows("predictions.csv")} == {("B2", "labels")}
