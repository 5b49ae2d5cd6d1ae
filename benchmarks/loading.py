"""`load_corpus` on 100,000 labelled rows and on a million, and the refusal of input past a limit.

python benchmarks/loading.py
"""

import csv
import json
import tempfile
from pathlib import Path

import openpyxl
from common import measured

LOAD = """
import sys, time
from llm_etre import InputError, load_corpus
started = time.perf_counter()
try:
    outcome = len(load_corpus(sys.argv[1]))
except InputError:
    outcome = "refused"
print(f"{outcome}: {time.perf_counter() - started:.2f} s")
"""
COLUMNS = ["id", "text", "label", "ward"]


def rows(count):
    for n in range(count):
        text = f"On day {n} the crew <e1>checked</e1> the pumps, and then it <e2>sailed</e2> for port {n}."
        yield [f"r{n}", text, ("before", "After", "is included")[n % 3], f"w{n % 9}"]


def save(path, count):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in [COLUMNS, *rows(count)]:
            sheet.append(row)
        book.save(path)
        return
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([COLUMNS, *rows(count)])
        else:
            file.writelines(json.dumps(dict(zip(COLUMNS, row, strict=True))) + "\n" for row in rows(count))


with tempfile.TemporaryDirectory() as folder:
    for suffix in (".csv", ".jsonl", ".xlsx"):
        for count in (100_000, 1_000_000):
            save(path := Path(folder, f"rows{suffix}"), count)
            line, _, peak = measured("-c", LOAD, path)
            print(f"{suffix} {line}, peak {peak:.0f} MB", flush=True)

    with (path := Path(folder, "large.csv")).open("wb") as file:
        file.truncate(2 * 10**9)
    print("a 2 GB file", measured("-c", LOAD, path)[0])
    (path := Path(folder, "crowded.txt")).write_text(" ".join(f"<e{n}>ran</e{n}>" for n in range(1, 100_001)))
    print("100,000 events in a sentence", measured("-c", LOAD, path)[0])
