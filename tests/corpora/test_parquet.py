import io
import json
from datetime import date
from pathlib import Path

import pandas
import pyarrow
import pyarrow.parquet
import pytest
from conftest import DEMO_PAIRS, SENTENCE, write

from llm_etre import InputError, load_corpus


def dataset(name, labels):
    features = {"label": {"names": ["AFTER", "BEFORE"], "_type": "ClassLabel"}, "tags": [{"dtype": "string"}]}
    columns = {"text": SENTENCE, "date": date(2020, 3, 1), "tags": ["é"], "id": 7}
    table = pyarrow.table({"label": labels, **{key: [value] * len(labels) for key, value in columns.items()}})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), name)
    return name


def test_shards_give_what_the_csv_gives():
    frame = pandas.read_csv(DEMO_PAIRS)
    Path("split").mkdir()
    frame[:20].to_parquet("split/0.parquet", row_group_size=7, index=True)
    frame[20:].to_parquet("split/1.parquet")
    assert load_corpus("split").full_fingerprint == load_corpus(DEMO_PAIRS).full_fingerprint


def test_a_datasets_class_labels_get_their_names(ask, monkeypatch):
    corpus = load_corpus(dataset("test.parquet", [1, 0, -1, None]))
    assert corpus.labels == ["BEFORE", "AFTER", None, None]
    document = corpus.pairs[0].document
    assert (document.id, document.date, corpus.extra(0)["tags"]) == ("7", "2020-03-01", '["é"]')
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("test.parquet").read_bytes())))
    assert ask("-", "-o", "-").column("gold") == ["BEFORE", "AFTER", "", ""]


def test_bad_files(ask):
    pandas.DataFrame({"sentence": [SENTENCE]}).to_parquet("other.parquet")
    Path("cut.parquet").write_bytes(Path("other.parquet").read_bytes()[:-20])
    for name, message in [
        ("other.parquet", "no 'text' column, but sentence"),
        ("cut.parquet", "as Parquet"),
        (write("pointer.parquet", "version 1\noid sha256:0\n"), "as Parquet"),
        (dataset("label.parquet", [0, 5]), "line 2: unknown .* label '5'"),
    ]:
        with pytest.raises(InputError, match=message):
            load_corpus(name)
    assert "tables are written as" in ask(SENTENCE, "-o", "out.parquet", code=2).err
