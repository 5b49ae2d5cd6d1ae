"""From a folder of mixed files to its chronology, and how soon a file past the limits is refused.

    python benchmarks/chronology.py [DOCUMENTS ...]     default: 100 300 1000

The documents are the training corpus's texts as text, Word, PDF, HTML and mail in turn. The whole command is
timed, with the bundled model. Merging and placing are also timed alone, on the worst case for them: one
case's documents over and over, so that every event has hundreds of mentions.
"""

import sys
import tempfile
import zipfile
from itertools import cycle, islice
from pathlib import Path

from common import measured, timed
from office_files import as_html, as_pdf, as_word, mail, pdf_writer, saved

from llm_etre import make_chronology, make_timelines
from llm_etre.corpora.markup import read_markup

CORPUS = Path(__file__).parents[1] / "corpus"
FORMATS = {".txt": str.encode, ".docx": as_word, ".pdf": as_pdf, ".html": as_html, ".eml": mail}


def write_case(folder, count):
    """Returns its number of words. The texts are drawn evenly, so that every size has the same mix."""
    texts = [text.document.text for text in read_markup(CORPUS / "train")]
    texts = [
        texts[n * len(texts) // count].encode("cp1252", "replace").decode("cp1252") for n in range(count)
    ]
    folder.mkdir()
    for number, (text, (suffix, make)) in enumerate(zip(texts, cycle(FORMATS.items()))):
        (folder / f"{number}{suffix}").write_bytes(bytes(make(text)))
    return sum(len(text.split()) for text in texts)


def refusals(folder):
    with (
        zipfile.ZipFile(folder / "bomb.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("word/document.xml", "w") as file,
    ):
        for _ in range(1000):
            file.write(b" " * 10**6)
    (folder / "long.pdf").write_bytes(saved(pdf_writer([["It fell."]] * 10_000).write))
    for name in ("bomb.docx", "long.pdf"):
        line, seconds, peak = measured("-m", "llm_etre", "timeline", folder / name, codes=(2,))
        print(f"{seconds:.2f} s, peak {peak:.0f} MB: {line.replace(f'{folder}/', '')}", flush=True)


with tempfile.TemporaryDirectory() as scratch:
    refusals(root := Path(scratch))
    counts = list(map(int, sys.argv[1:])) or [100, 300, 1000]
    for count in counts:
        words, output = write_case(root / f"in-{count}", count), root / f"out-{count}"
        _, seconds, peak = measured("-m", "llm_etre", "timeline", root / f"in-{count}", "-o", output)
        rows = (output / "chronology.csv").read_bytes().count(b"\n") - 1
        print(f"{count} documents, {words} words, {rows} rows: {seconds:.1f} s", end=", ")
        print(f"{words / seconds:.0f} words/s, peak {peak:.0f} MB", flush=True)
    timelines = list(make_timelines(CORPUS / "cases" / "dev" / "ward.txt"))
    for count in counts:
        chronology, seconds = timed(lambda n=count: make_chronology(islice(cycle(timelines), n)))
        mentions = sum(len(entry.mentions) for entry in chronology.entries)
        print(f"merging and placing {count} repeated documents, {mentions} mentions: {seconds:.2f} s")
