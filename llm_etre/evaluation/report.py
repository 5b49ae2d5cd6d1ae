"""Every table and figure for a folder of prediction CSVs."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from llm_etre._util.files import refuse_links
from llm_etre._util.tables import write_table
from llm_etre.algebra import Scheme, load_scheme
from llm_etre.errors import InputError, unknown
from llm_etre.evaluation import analyses, diagnostics
from llm_etre.evaluation.costs import costs
from llm_etre.evaluation.effects import effects, for_a_paper
from llm_etre.evaluation.figures import save_figures
from llm_etre.evaluation.leaderboard import leaderboard
from llm_etre.evaluation.markup import Row, Table, latex, markdown, markdown_text
from llm_etre.evaluation.page import write_page
from llm_etre.evaluation.published import PublishedFigure, own_figures, read_published
from llm_etre.evaluation.runs import Comparison, read_comparisons
from llm_etre.evaluation.saving import save_report
from llm_etre.evaluation.systems import systems, verdict

# By file name: its title and its rows.
ANALYSES: dict[str, tuple[str, analyses.Analysis]] = {
    "seeds": ("Mean and SD over seeds; no SD where no seed has an effect", analyses.by_seed),
    "labels": ("Scores by label", analyses.by_label),
    "errors": ("Errors by kind", analyses.errors),
    "label_order": ("Sensitivity to the order of the labels", analyses.label_order),
    "samples": ("F1 by the number of samples", analyses.by_samples),
    "low_data": ("F1 by the share of training pairs", analyses.low_data),
    "diagnostics": ("Diagnostics, in percent", diagnostics.diagnostics),
    "distance": ("Scores by sentence distance", diagnostics.by_distance),
    "calibration": ("Calibration", diagnostics.calibration),
    "confusion": ("Confusion matrices", analyses.confusion),
}
# Printed tables show the best runs, and the CSV files have them all.
MOST_RANKED, MOST_ANALYSED = 40, 8
_HEADLINE = (
    "run",
    "f1",
    "f1_low",
    "f1_high",
    "precision",
    "recall",
    "accuracy",
    "p_holm",
    "labelled_data",
    "published_f1",
    "published_as",
)


@dataclass(frozen=True)
class Report:
    folder: Path
    page: Path
    tables: Mapping[str, Sequence[Row]]  # tidy rows, by file name
    headlines: Sequence[Table]  # a short leaderboard for each set of pairs
    effects: Sequence[Table]  # for each set of pairs on which a grid was run

    @property
    def findings(self) -> list[str]:
        """For each set of pairs, the best system and its lead."""
        return [table.opening for table in self.headlines]


def write_report(
    folder: str | Path,
    output: str | Path | None = None,
    *,
    reference: str | None = None,
    scheme: str | Path | Scheme | None = None,
    allow_leak: bool = False,
    overwrite: bool = False,
    published: str | Path | None = None,
    input: str | Path | None = None,
) -> Report:
    """Write into `output`, by default `report/` in the folder.

    `reference` names the run to test against. `published` is a TOML file of `[[published]]` figures.
    `input` is what was predicted: the page takes its passages from it, where the folder does not name it.
    """
    figures = read_published(Path(published)) if published else []
    folder = Path(folder)
    if not output:
        refuse_links(folder / "report", folder)
    output = Path(output) if output else folder / "report"
    page = output / "details" / "report.html"
    comparisons = read_comparisons(folder, load_scheme(scheme) if scheme else None, allow_leak)
    if output.exists() and output.samefile(folder):
        raise InputError(f"the report's tables could replace files in {folder}; give it a folder of its own")
    names = [run.name for comparison in comparisons for run in comparison.runs]
    if reference is not None and reference not in names:
        raise InputError(unknown("reference", reference, names))

    tidy: dict[str, list[Row]] = {}
    sections, headlines, main_effects, shown = [], [], [], []
    with TemporaryDirectory() as scratch:
        for number, comparison in enumerate(comparisons, 1):
            tables = _tables(comparison, reference, figures, is_alone=len(comparisons) == 1)
            for name, table in tables.items():
                tidy.setdefault(name, []).extend(_tidy(name, comparison, row) for row in table.rows)
            board = tables["leaderboard"]
            best = [row["run"] for row in board.rows if row["state"] not in ("baseline", "published")]
            short = [{key: row[key] for key in _HEADLINE} for row in board.rows]
            headlines.append(_best_of(replace(board, rows=short), best, MOST_RANKED))
            main_effects += [tables["effects"]] * bool(tables["effects"].rows)

            suffix = f"-{number}" * (len(comparisons) > 1)
            rows = {name: table.rows for name, table in tables.items()}
            pictures = save_figures(comparison.name, rows, Path(scratch), suffix)
            readable = _readable(tables)
            sections.append((comparison, readable, pictures))
            shown.append(headlines[-1])
            for name, table in readable.items():
                is_ranking = name in ("leaderboard", "cost", "seeds", "label_order")
                shown.append(_best_of(table, best, MOST_RANKED if is_ranking else MOST_ANALYSED))

        write_page(text := io.StringIO(), folder, sections, input)
        files: dict[Path, str | bytes] = {page: text.getvalue()}
        files |= {
            output / "figures" / path.name: path.read_bytes() for path in sorted(Path(scratch).iterdir())
        }

    files |= {output / f"{name}.csv": _as_csv(part) for name, part in tidy.items() if part}
    report = Report(output, page, tidy, headlines, main_effects)
    opening = "".join(f"{markdown_text(sentence)}\n\n" for sentence in report.findings)
    files[output / "tables.md"] = opening + "\n".join(map(markdown, shown))
    files[output / "tables.tex"] = "\n".join(map(latex, shown))
    if main_effects:
        files[output / "effects.tex"] = "\n".join(latex(for_a_paper(table)) for table in main_effects)
    save_report(
        output, files, {column for part in tidy.values() for row in part[:1] for column in row}, overwrite
    )
    return report


def _tables(
    comparison: Comparison, reference: str | None, figures: Sequence[PublishedFigure], is_alone: bool
) -> dict[str, Table]:
    """By file name, with tidy rows."""
    ranked, found = systems(comparison), effects(comparison)
    board, notes = leaderboard(comparison, ranked, reference, own_figures(comparison, figures))
    if not is_alone:
        notes.append("Other runs in this folder are on other pairs, and cannot be compared with these.")
    models = [run for run in comparison.runs if not run.is_baseline]
    return {
        "leaderboard": Table(comparison.name, board, notes, verdict(comparison.name, ranked)),
        "effects": found.main,
        "interactions": found.interactions,
        "cost": Table(f"F1 against cost: {comparison.name}", costs(ranked)),
        **{
            name: Table(f"{title}: {comparison.name}", list(analyse(models)))
            for name, (title, analyse) in ANALYSES.items()
        },
    }


def _tidy(name: str, comparison: Comparison, row: Row) -> Row:
    pairs = {"pairs_set": comparison.name}
    return row | pairs if name in ("effects", "interactions") else pairs | row


def _readable(tables: Mapping[str, Table]) -> dict[str, Table]:
    board, confusion = tables["leaderboard"], tables["confusion"]
    wide = [{key: value for key, value in row.items() if key not in ("reference", "p")} for row in board.rows]
    reshaped = {
        "leaderboard": replace(board, rows=wide),
        "confusion": replace(confusion, rows=_as_matrices(confusion.rows)),
    }
    return {name: table for name, table in {**tables, **reshaped}.items() if table.rows}


def _best_of(table: Table, ranked: Sequence[str], most: int) -> Table:
    """The rows of its `most` best runs or systems. A table of effects stays whole."""
    if "run" in table.rows[0]:
        own = {row["run"] for row in table.rows}
        worse = set([name for name in ranked if name in own][most:])
        rows = [row for row in table.rows if row["run"] not in worse]
    elif "runs" in table.rows[0] and "percent" not in table.rows[0]:
        rows = sorted(table.rows, key=lambda row: -row["f1"])[:most]
    else:
        return table
    if len(rows) == len(table.rows):
        return table
    return replace(
        table, rows=rows, notes=[f"These are the best {most}; the CSV file has all.", *table.notes]
    )


def _as_csv(rows: Sequence[Row]) -> str:
    rounded = (
        {
            k: round(v, 6 if k in ("p", "p_holm", "cost") else 2) if isinstance(v, float) else v
            for k, v in row.items()
        }
        for row in rows
    )
    write_table(text := io.StringIO(), list(rows[0]), rounded)
    return text.getvalue()


def _as_matrices(counts: Sequence[Row]) -> list[Row]:
    rows: dict[tuple[str, str], Row] = {}
    for row in counts:
        rows.setdefault((row["run"], row["gold"]), {"run": row["run"], "gold": row["gold"]})[row["label"]] = (
            row["pairs"]
        )
    return list(rows.values())
