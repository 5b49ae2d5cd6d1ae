"""Put the labels of wikinews.jsonl into their text, which is not ours, and write train/wikinews.txt.

python corpus/wikinews.py [TRAIN.TXT]

Without a file, the pinned source is fetched from GitHub.
"""

import hashlib
import json
import re
import sys
from pathlib import Path

import pooch

HERE = Path(__file__).parent
SOURCE = "https://raw.githubusercontent.com/Jryao/temporal_dependency_graphs_crowdsourcing/8eac7a1/tdg_data/train.txt"
SHA256 = "e2063f1658c60795fbea0b3506cbbdeceec38fb73831c0f2243c22466575e088"
BRACKETS = {
    "-LRB-": "(",
    "-RRB-": ")",
    "-LSB-": "[",
    "-RSB-": "]",
    "-LCB-": "(",
    "-RCB-": ")",
    "{": "(",
    "}": ")",
}


def detokenised(sentence):
    for token, bracket in BRACKETS.items():
        sentence = sentence.replace(token, bracket)
    sentence = re.sub(r"` ?", "'", re.sub(r"`` ?| ?''", '"', sentence.replace("\\", "")))
    sentence = re.sub(r" (?=[.,;:!?%)\]]|n't\b|'(?:s|re|ve|m|ll|d)?(?: |$))", "", sentence)
    return re.sub(r"([(\[$£]) ", r"\1", sentence)


def articles(source):
    """By the page's `curid`. An article's first line, its date, is left out."""
    for entry in source.split("filename:")[1:]:
        sentences = entry.partition("SNT_LIST\n")[2].partition("EDGE_LIST")[0].strip().split("\n")[1:]
        yield re.search(r"curid=(\d+)", entry)[1], " ".join(map(detokenised, sentences))


def marked(text, labels):
    text = text[: labels["length"]]
    for start, end, fields in reversed(labels["marks"]):
        opening = "{" if "|" in fields else "{@"  # a time expression has one field
        text = f"{text[:start]}{opening}{text[start:end]}|{fields}}}{text[end:]}"
    return f"=== wikinews-{labels['curid']} | news | {labels['date']}\n{text}\n"


if __name__ == "__main__":
    source = Path(sys.argv[1] if sys.argv[1:] else pooch.retrieve(SOURCE, SHA256)).read_bytes()
    if hashlib.sha256(source).hexdigest() != SHA256:
        sys.exit(f"that is not the file at {SOURCE}")
    texts = dict(articles(source.decode()))
    every = map(json.loads, (HERE / "wikinews.jsonl").read_text(encoding="utf-8").splitlines())
    documents = ["# timeline markup 1\n", *(marked(texts[labels["curid"]], labels) for labels in every)]
    (HERE / "train" / "wikinews.txt").write_text("\n".join(documents), encoding="utf-8")
