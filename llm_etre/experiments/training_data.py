"""Named corpora, tables, markup and corrections as training and dev data that share no text."""

from collections.abc import Sequence
from pathlib import Path

from llm_etre.algebra import Scheme, load_scheme
from llm_etre.algebra.scheme import SCHEMES
from llm_etre.corpora import BENCHMARKS, Input, load_corpus
from llm_etre.corpora.benchmarks import benchmark_named
from llm_etre.corpora.corrected_texts import CorrectedText, corrected_pairs, corrected_texts
from llm_etre.corpora.corrections import is_corrections, read_corrections
from llm_etre.corpora.held_out import refuse_tests, without_held_out
from llm_etre.corpora.markup import LabelledText, is_markup, nearby_corpus, read_markup
from llm_etre.documents import Corpus, Event, Pair
from llm_etre.encoder import splits
from llm_etre.errors import InputError
from llm_etre.leaks import fingerprints, trained_on, without


def gather(
    sources: Sequence[Input], dev_sources: Sequence[Input], scheme: str | Path | Scheme | None, base: Path
) -> tuple[splits.TrainingData, dict[str, int]]:
    """The data, and how many pairs each corpus lost to dev and test documents."""

    def load(source: Input, split: str) -> tuple[Corpus, str | None]:
        if isinstance(source, str) and (named := benchmark_named(source, base)):
            return load_corpus(f"{named[0]}:{named[1] or split}"), named[0]
        return splits.labelled(load_corpus(source, scheme, base)), None

    sources, corrections = _without_corrections(sources, base)
    sources, markup = _without_markup(sources, base)
    dev_tables, dev_markup = _without_markup(dev_sources, base)
    train, dev = [], [load(source, "dev")[0] for source in dev_tables]
    dev += [corpus for path, own in dev_markup.items() for corpus in _in_each_scheme(path.name, own)]
    for corpus in dev:
        refuse_tests(corpus)
    chosen_dev = fingerprints(splits.documents_of(dev))
    for source in sources:
        corpus, benchmark = load(source, "train")
        if benchmark and not corpus.name.endswith(":train"):
            raise InputError(f"training on {corpus.name} would leak; use {benchmark}:train")
        if not benchmark and (leaked := sum(trained_on(corpus.pairs, chosen_dev))):
            raise InputError(
                f"{leaked} pairs of {corpus.name} are in dev documents, which would leak; part them"
            )
        if not dev_sources:
            has_dev = benchmark and "dev" in BENCHMARKS[benchmark].splits
            corpus, held = (
                (corpus, load_corpus(f"{benchmark}:dev")) if has_dev else splits.split_off_dev(corpus)
            )
            dev.append(held)
        train.append(corpus)
    texts, name = [text for own in markup.values() for text in own], ", ".join(path.name for path in markup)
    if leaked := sum(trained_on(_one_pair_each(texts).pairs, chosen_dev)):
        raise InputError(f"{leaked} documents of {name} are dev documents too, which would leak; part them")
    if texts and not dev:
        texts, held_texts = splits.split_off_texts(name, texts)
        dev = _in_each_scheme(f"{name} (held out)", held_texts)
    taught: list[LabelledText | CorrectedText] = [*texts]
    if corrections:
        if not dev:
            raise InputError(
                "corrections are all mistakes of one model, so none can choose an epoch; "
                "give --dev a filled-in sheet, a labelled table or markup"
            )
        name, read = ", ".join(path.name for path in (*markup, *corrections)), read_corrections(corrections)
        train += filter(len, [corrected_pairs("corrections", read)])
        taught += corrected_texts(read)
        if not (train or taught):
            raise InputError(f"{name} teaches nothing: a date does only if words in its sentence name it")
    if not (train or taught):
        raise InputError("name a corpus, a labelled table or a file in the timeline markup to train on")

    in_dev = fingerprints(splits.documents_of(dev))
    clean = [without(without_held_out(corpus), in_dev) for corpus in train]
    kept = (
        {pair.document for pair in without(without_held_out(_one_pair_each(taught)), in_dev).pairs}
        if taught
        else ()
    )
    if empty := [corpus.name for corpus in clean if not corpus.pairs] + [name] * bool(taught and not kept):
        raise InputError(f"every pair of {empty[0]} is in a dev or test document, which would leak")
    left_out = {corpus.name: len(corpus) - len(rest) for corpus, rest in zip(train, clean, strict=True)}
    return splits.TrainingData(clean, dev, [text for text in taught if text.document in kept]), left_out


def _without_corrections(sources: Sequence[Input], base: Path) -> tuple[list[Input], list[Path]]:
    others, paths = list[Input](), []
    for source in sources:
        if isinstance(source, str | Path) and is_corrections(path := base / Path(str(source)).expanduser()):
            paths.append(path)
        else:
            others.append(source)
    return others, paths


def _without_markup(
    sources: Sequence[Input], base: Path
) -> tuple[list[Input], dict[Path, list[LabelledText]]]:
    others, markup = [], {}
    for source in sources:
        if isinstance(source, str | Path) and is_markup(path := base / Path(str(source)).expanduser()):
            markup[path] = read_markup(path)
        else:
            others.append(source)
    return others, markup


def _in_each_scheme(name: str, texts: Sequence[LabelledText]) -> list[Corpus]:
    """So that each gets its threshold."""
    corpora = [nearby_corpus(f"{name} in {scheme}", texts, load_scheme(scheme)) for scheme in SCHEMES]
    if not corpora[0].pairs:
        raise InputError(f"{name} has no two events near each other, so no epoch can be chosen; give --dev")
    return corpora


def _one_pair_each(texts: Sequence[LabelledText | CorrectedText]) -> Corpus:
    """The leak guards take pairs."""
    nothing = Event("", "", 0, 0)
    pairs = [Pair(text.document, nothing, nothing) for text in texts]
    return Corpus("", load_scheme(SCHEMES[0]), pairs, [None] * len(pairs))
