"""llm-etre data"""

from typing import Annotated

from typer import Argument, Option, Typer

from llm_etre.cli import options
from llm_etre.cli.output import destination, print_table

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
def stats(sources: Annotated[list[str] | None, Argument(metavar="[INPUT]...")] = None) -> None:
    """Count documents, pairs and labels. A corpus's name stands for all its splits."""
    from collections import Counter

    from llm_etre.corpora import BENCHMARKS, load_corpus
    from llm_etre.corpora.benchmarks import SPLITS

    rows: list[dict[str, object]] = []
    for source in sources or BENCHMARKS:
        for name in [f"{source}:{split}" for split in SPLITS] if source in BENCHMARKS else [source]:
            corpus = load_corpus(name)
            counts, documents = Counter(corpus.labels), {pair.document.id for pair in corpus.pairs}
            labels = {label: counts[label] for label in corpus.scheme.labels}
            rows.append({"input": corpus.name, "documents": len(documents), "pairs": len(corpus), **labels})
    print_table(list(dict.fromkeys(column for row in rows for column in row)), rows)


@app.command()
def export(
    source: options.Input,
    output: options.OutputFile = None,
    scheme: options.Scheme = None,
    context: Annotated[int, Option(min=0, metavar="N", help="Sentences on each side.")] = 1,
) -> None:
    """Write pairs as marked text: CSV, or JSON Lines if FILE ends in .jsonl."""
    from llm_etre.corpora import load_corpus
    from llm_etre.corpora.user_tables import export_table
    from llm_etre.files import refuse_overwriting

    corpus = load_corpus(source, scheme)
    if output:
        refuse_overwriting(output, [source])
    with destination(output) as file:
        export_table(file, corpus, context, jsonl=bool(output and output.suffix.lower() == ".jsonl"))
