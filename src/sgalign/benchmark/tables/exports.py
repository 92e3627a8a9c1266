"""A run's tables as Markdown, CSV and LaTeX, and its rows as CSV."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from sgalign.benchmark.run import RunSettings
from sgalign.benchmark.storing.rows import Row
from sgalign.benchmark.tables.layout import ResultTable, all_metrics, tables
from sgalign.benchmark.tables.statistics import FEW_ROOMS, Estimate
from sgalign.io.atomic import write_file
from sgalign.io.writers import write_csv

_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "°": r"$^\circ$",
    "²": r"$^2$",
}
_SHRUNK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"  # intervals make tables wide


def write_exports(folder: Path, settings: RunSettings, rows: Sequence[Row]) -> None:
    built, about = tables(rows), caption(settings, rows)
    write_file(folder / "tables.md", markdown(built, about))
    write_file(folder / "tables.tex", latex(built, about))
    figures = (
        (table.title, line.key, len(line.rows), metric.key, cell.value, cell.low, cell.high, data_kind(settings))
        for table in built
        for line, cells in zip(table.lines, table.cells, strict=True)
        for metric, cell in zip(table.metrics, cells, strict=True)
    )
    write_csv(folder / "tables.csv", ("table", "condition", "cases", "metric", "value", "low", "high", "data"), figures)
    fields = ("name", "condition", "room", "scan", "overlap", "status", "reason")
    tallied = {key for row in rows for key in row.tallies}
    keys = sorted(tallied - {metric.key for metric in all_metrics() if metric.needs and metric.needs not in tallied})
    per_pair = ([*(getattr(row, field) for field in fields), *map(row.value, keys)] for row in rows)
    write_csv(folder / "pairs.csv", (*fields, *keys), per_pair)


def data_kind(settings: RunSettings) -> str:
    return "synthetic" if settings.benchmark.synthetic else "scanned"


def caption(settings: RunSettings, rows: Sequence[Row]) -> str:
    """What must be said beside any table of the run."""
    rooms = len({row.room for row in rows})
    about = f"{settings.method} on {rooms} {data_kind(settings)} room{'s' * (rooms > 1)}"
    about += f", {settings.benchmark.protocol} protocol."
    if rooms == 1:
        return f"{about} One room gives no intervals."
    caution = ", which are too narrow with so few" if rooms < FEW_ROOMS else ""
    return f"{about} In brackets, 95% intervals from resampling the rooms{caution}."


def grid(table: ResultTable) -> list[list[str]]:
    """The table as text, headings first."""
    body = [
        [line.title, str(len(line.rows)), *map(Estimate.text, cells, (metric.digits for metric in table.metrics))]
        for line, cells in zip(table.lines, table.cells, strict=True)
    ]
    return [["", "Cases", *(metric.title for metric in table.metrics)], *body]


def markdown(built: Sequence[ResultTable], about: str) -> str:
    parts = [re.sub(r"([\\`*_\[\]<>&|#!~$:])", r"\\\1", " ".join(about.split()))]
    for table in built:
        headings, *body = grid(table)
        rule = ["---", *["--:"] * (len(headings) - 1)]
        parts += [f"## {table.title}", "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, rule, *body))]
    return "\n\n".join(parts) + "\n"


def latex(built: Sequence[ResultTable], about: str) -> str:
    parts = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in built:
        headings, *body = (" & ".join(map(_latex_text, cells)) + r" \\" for cells in grid(table))
        parts += [
            "",
            r"\begin{table*}",
            r"\centering\scriptsize",
            rf"\caption{{{_latex_text(f'{table.title}. {about}')}}}",
            _SHRUNK_TO_FIT + "{%",
            rf"\begin{{tabular}}{{l{'r' * (1 + len(table.metrics))}}}",
            r"\toprule",
            headings,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table*}",
        ]
    return "\n".join(parts) + "\n"


def _latex_text(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))
