"""Rebuild a run's folder from a bundle. Prompts are rendered and replies parsed anew; nothing is asked."""

import json
import re
import shutil
import zipfile
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from llm_etre._util.progress import plural
from llm_etre._util.settings import validate
from llm_etre.algebra.scheme import scheme_from
from llm_etre.backends import Request
from llm_etre.backends.protocol import Finished
from llm_etre.backends.store import Store
from llm_etre.corpora import load_corpus
from llm_etre.corpora.benchmarks import benchmark_named
from llm_etre.documents import Corpus
from llm_etre.errors import InputError, first_line
from llm_etre.experiments.bundle import FORMAT_VERSION
from llm_etre.experiments.folder import RunFolder
from llm_etre.experiments.packing import unpack
from llm_etre.experiments.summary import baseline_row, measured
from llm_etre.predictors.factory import ModelSpec
from llm_etre.prompting.calibration import Calibration
from llm_etre.prompting.strategies import Strategy

MAX_BYTES = 4 * 10**9  # unpacked


@dataclass(frozen=True)
class _AbsentModel:
    """Has the model's keys, and none of its answers."""

    cell: str
    identity: Mapping[str, object]
    can_score: bool
    thinks: bool

    def complete(self, requests: Sequence[Request]) -> Generator[Finished, None, None]:
        raise InputError(
            f"{self.cell}: the bundle lacks {plural(len(requests), 'reply')}; compare its versions with yours"
        )


def replay_bundle(bundle: str | Path, output: str | Path) -> Path:
    """A bundle holds no benchmark, so those that it names must be on this machine."""
    output = Path(output)
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output} is not empty; replay into a new folder")
    with TemporaryDirectory() as scratch:
        source, built = Path(scratch, "bundle"), Path(scratch, "run")
        try:
            with zipfile.ZipFile(bundle) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise InputError(f"{bundle} unpacks to more than {MAX_BYTES // 10**9} GB")
                archive.extractall(source)
            index = json.loads((source / "bundle.json").read_bytes())
            if index["format"] > FORMAT_VERSION:
                raise InputError(f"{bundle} has format {index['format']}; upgrade llm-etre")
            with (source / "replies.jsonl").open("rb") as file:
                (store := Store(Path(scratch, "store"))).insert([_reply_row(line) for line in file])
            built.mkdir()
            _rebuild(index, source, store, RunFolder(built))
            shutil.copyfile(source / "experiment.toml", built / "experiment.toml")
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f"cannot read {bundle} as a bundle: it lacks the key {error}") from None
        except (OSError, zipfile.BadZipFile, ValueError, TypeError, AttributeError, IndexError) as error:
            raise InputError(f"cannot read {bundle} as a bundle: {first_line(error)}") from None
        shutil.copytree(built, output, dirs_exist_ok=True)
    return output


def _reply_row(line: bytes) -> tuple[str, str, str]:
    key, model, reply = json.loads(line)
    return key, model, reply


def _member(source: Path, name: str) -> Path:
    if not (source / name).resolve().is_relative_to(source.resolve()):
        raise InputError(f"the bundle names {name}, which is outside it")
    return source / name


def _rebuild(index: Mapping[str, Any], source: Path, store: Store, folder: RunFolder) -> None:
    entries, rows, baselines = {}, [], {}
    for name, cell in index["cells"].items():
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise InputError(f"the bundle's cell {name!r} has no valid name")
        entry = cell["entry"]
        if "corpus" in entry:
            corpus = _corpus(cell, source, index["limit"])
            baselines[entry["corpus"]["input"], corpus.fingerprint, corpus.scheme.name] = baseline_row(
                entry["corpus"]["input"], corpus
            )
            if "backend" in cell:
                spec = _spec(name, cell, corpus, source, store)
                entry["summary"] |= measured(folder.record(name, spec, corpus).tally, corpus.scheme.name)
            else:
                shutil.copyfile(source / f"{name}.csv", folder.predictions(name))
            entries[name] = entry
        rows.append(entry["summary"])
    folder.write(index["limit"], entries, [*rows, *filter(None, baselines.values())])


def _corpus(cell: Mapping[str, Any], source: Path, limit: int | None) -> Corpus:
    entry = cell["entry"]
    if "rows" in cell:
        corpus = unpack(_member(source, cell["rows"]).read_bytes())
    else:
        named = _member(source, cell["file"]) if "file" in cell else entry["corpus"]["input"]
        corpus = load_corpus(named, scheme_from(entry["scheme"])).sample(cell["sample"]).head(limit)
    if corpus.fingerprint != entry["corpus"]["fingerprint"]:
        raise InputError(f"{entry['corpus']['input']} here is not the corpus that the bundle was run on")
    return corpus


def _spec(name: str, cell: Mapping[str, Any], corpus: Corpus, source: Path, store: Store) -> ModelSpec:
    recorded, examples = cell["entry"]["predictor"], cell["examples"]
    if "example_rows" in cell:
        examples = unpack(_member(source, cell["example_rows"]).read_bytes())
    elif "examples_file" in cell:
        examples = _member(source, cell["examples_file"])
    elif examples and not benchmark_named(examples):
        raise InputError(f"{name}: the bundle lacks its examples, {examples}")
    calibration = recorded["calibration"]
    settings = {
        "strategy": Strategy.from_record(recorded["strategy_settings"], name),
        "prompts": source / "prompts" / name,
        "examples": examples,
        "calibration": validate(Calibration, calibration, name) if calibration else "none",
        "store": store,
        "seed": recorded["seed"],
        "method": recorded["method"],
        "max_tokens": cell["max_tokens"],
    }
    return ModelSpec(_AbsentModel(name, **cell["backend"]), settings, corpus.scheme)
