"""llm-etre data"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from llm_etre.cli import options
from llm_etre.cli.output import is_stdout, print_table

app = Typer(help="Fetch, count and export corpora.", no_args_is_help=True)


@app.command()
def fetch(
    names: Annotated[list[str] | None, Argument(metavar="[CORPUS]...", help="Default: all.")] = None,
    mirror: Annotated[str | None, Option(metavar="URL", help="In place of GitHub's raw files.")] = None,
) -> None:
    """Download the benchmarks into LLM_ETRE_DATA. Their texts are for research only."""
    from llm_etre.corpora import fetch as fetching

    folder, count = fetching.fetch(
        [name.partition(":")[0] for name in names or ()], mirror or fetching.GITHUB
    )
    print(f"{count} files checked in {folder}")


@app.command()
def stats(
    sources: Annotated[list[str] | None, Argument(metavar="[INPUT]...")] = None, scheme: options.Scheme = None
) -> None:
    """Count documents, pairs and labels. A corpus's name stands for all its splits."""
    from collections import Counter

    from llm_etre.corpora import BENCHMARKS, load_corpus

    rows: list[dict[str, object]] = []
    for source in sources or BENCHMARKS:
        splits = BENCHMARKS[source].splits if source in BENCHMARKS else ()
        for name in [f"{source}:{split}" for split in splits] or [source]:
            corpus = load_corpus(name, scheme)
            counts, documents = Counter(corpus.labels), {pair.document.id for pair in corpus.pairs}
            labels = {label: counts[label] for label in corpus.scheme.labels}
            rows.append({"input": corpus.name, "documents": len(documents), "pairs": len(corpus), **labels})
    print_table(list(dict.fromkeys(column for row in rows for column in row)), rows)


@app.command()
def export(
    source: Annotated[str, Argument(metavar="INPUT|PREDICTIONS.csv")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help=".csv, .jsonl or .tml. Default: CSV, shown."),
    ] = None,
    scheme: options.Scheme = None,
    context: Annotated[
        int | None, Option(min=0, metavar="N", help="Sentences on each side, in a table.")
    ] = None,
    predicted: Annotated[str | None, Option("--input", metavar="INPUT", help="What was predicted.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write pairs with their text and their gold or predicted labels."""
    import os
    import sys

    from llm_etre._util.files import refuse_overwriting
    from llm_etre._util.ownership import writing_file
    from llm_etre._util.progress import say
    from llm_etre._util.tables import SUFFIXES, header_of
    from llm_etre.corpora import load_corpus
    from llm_etre.corpora.benchmarks import benchmark_named
    from llm_etre.corpora.export import export_table, export_timeml, is_our_export, is_timeml_target
    from llm_etre.evaluation.scoring import predicted_corpus

    is_table = source.lower().endswith(SUFFIXES) and os.path.isfile(source)  # noqa: PTH113
    header = header_of(Path(source), "label") if is_table else set()
    if predicted or (header and "text" not in header):
        corpus = predicted_corpus(Path(source), predicted, scheme)
    else:
        corpus = load_corpus(source, scheme)
    if output:
        refuse_overwriting(output, [source, predicted or ""])
    if output and is_timeml_target(output):
        say(f"wrote {export_timeml(output, corpus, overwrite)}")
        return
    # A user's rows stay whole. A benchmark's documents would be repeated for each of their pairs.
    if context is None and (benchmark_named(corpus.name) or corpus.pairs[0].document.has_all_events):
        context = 1
    if output is None or is_stdout(output):
        export_table(sys.stdout, corpus, context, None)
        return
    with writing_file(output, "export", lambda path: is_our_export(path, corpus), overwrite) as file:
        export_table(file, corpus, context, output)
