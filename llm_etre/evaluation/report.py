"""Every table and figure for a folder of prediction CSVs."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from llm_etre._util.files import refuse_links
from llm_etre._util.tables import write_table
from llm_etre.algebra import Scheme, load_scheme
from llm_etre.errors import InputError, unknown
from llm_etre.evaluation import analyses, diagnostics
from llm_etre.evaluation.figures import save_figures
from llm_etre.evaluation.leaderboard import Row, leaderboard
from llm_etre.evaluation.markup import Table, latex, markdown
from llm_etre.evaluation.page import write_page
from llm_etre.evaluation.runs import read_comparisons
from llm_etre.evaluation.saving import save_report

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
_MARKUP = {"tables.md": markdown, "tables.tex": latex}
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


def write_report(
    folder: str | Path,
    output: str | Path | None = None,
    *,
    reference: str | None = None,
    scheme: str | Path | Scheme | None = None,
    allow_leak: bool = False,
    overwrite: bool = False,
) -> Report:
    """Write into `output`, by default `report/` in the folder. `reference` names the run to test against."""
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
    sections, headlines, shown = [], [], []
    with TemporaryDirectory() as scratch:
        for number, comparison in enumerate(comparisons, 1):
            board, notes = leaderboard(comparison, reference)
            if len(comparisons) > 1:
                notes.append(
                    "Other runs in this folder are on other pairs, and cannot be compared with these."
                )
            models = [run for run in comparison.runs if not run.is_baseline]
            rows = {"leaderboard": board} | {
                name: list(analyse(models)) for name, (_, analyse) in ANALYSES.items()
            }
            for name, part in rows.items():
                tidy.setdefault(name, []).extend({"pairs_set": comparison.name, **row} for row in part)

            headlines.append(
                Table(comparison.name, [{key: row[key] for key in _HEADLINE} for row in board], notes)
            )
            wide = [
                {key: value for key, value in row.items() if key not in ("reference", "p")} for row in board
            ]
            tables = [Table(comparison.name, wide, notes)]
            rows["confusion"] = _as_matrices(rows["confusion"])
            tables += [
                Table(f"{title}: {comparison.name}", rows[name])
                for name, (title, _) in ANALYSES.items()
                if rows[name]
            ]
            suffix = f"-{number}" * (len(comparisons) > 1)
            sections.append((comparison, tables, save_figures(comparison.name, rows, Path(scratch), suffix)))
            shown += [headlines[-1], *tables]

        write_page(text := io.StringIO(), f"llm-etre: {folder.resolve().name}", sections)
        files: dict[Path, str | bytes] = {page: text.getvalue()}
        files |= {
            output / "figures" / path.name: path.read_bytes() for path in sorted(Path(scratch).iterdir())
        }

    files |= {output / f"{name}.csv": _as_csv(part) for name, part in tidy.items() if part}
    files |= {output / name: "\n".join(map(render, shown)) for name, render in _MARKUP.items()}
    save_report(
        output, files, {column for part in tidy.values() for row in part[:1] for column in row}, overwrite
    )
    return Report(output, page, tidy, headlines)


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
