"""A report's tables as Markdown and LaTeX. Names stay text in both."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    "\N{MINUS SIGN}": "$-$",
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"},
}


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Row] = ()
    notes: Sequence[str] = ()
    opening: str = ""  # a sentence that says what it shows

    @property
    def columns(self) -> list[str]:
        """Those that hold anything."""
        return [name for name in self.rows[0] if any(row[name] is not None for row in self.rows)]

    @property
    def cells(self) -> list[list[str]]:
        columns = self.columns
        return [[shown(name, row[name]) for name in columns] for row in self.rows]

    @property
    def is_numeric(self) -> list[bool]:
        return [any(isinstance(row[name], int | float) for row in self.rows) for name in self.columns]


def shown(column: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:.{4 if column in ('p', 'p_holm', 'cost') else 0 if column == 'tokens' else 1}f}"
    return "" if value is None else " ".join(str(value).split())


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#$~!]", r"\\\g<0>", " ".join(text.split()))


def markdown(table: Table) -> str:
    text = markdown_text
    header, *body = ["| " + " | ".join(map(text, row)) + " |" for row in (table.columns, *table.cells)]
    rule = "| " + " | ".join("---:" if numeric else "---" for numeric in table.is_numeric) + " |"
    return (
        "\n\n".join([f"## {text(table.title)}", "\n".join([header, rule, *body]), *map(text, table.notes)])
        + "\n"
    )


def latex(table: Table) -> str:
    def text(cell: str) -> str:
        return "".join(_LATEX.get(sign, sign) for sign in " ".join(cell.split()))

    header, *body = [" & ".join(map(text, row)) + r" \\" for row in (table.columns, *table.cells)]
    alignment = "".join("r" if numeric else "l" for numeric in table.is_numeric)
    tabular = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    caption = rf"\caption{{{text(' '.join([f'{table.title}.', *table.notes]))}}}"
    return (
        "\n".join([r"\begin{table}", r"\centering", *tabular, r"\end{tabular}", caption, r"\end{table}"])
        + "\n"
    )
