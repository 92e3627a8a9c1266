"""A run's tables as Markdown, CSV and LaTeX, and its pairs, anchors, classes and threshold curve as CSV."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import astuple

from sgalign.benchmark.run import RunSettings
from sgalign.benchmark.storing.rows import Anchor, Row
from sgalign.benchmark.tables import classes
from sgalign.benchmark.tables.figures import RANKING
from sgalign.benchmark.tables.layout import ResultTable, all_metrics, lines, main_condition, tables
from sgalign.benchmark.tables.statistics import FEW_ROOMS, Estimate, curve, estimate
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
    "±": r"$\pm$",
    "²": r"$^2$",
}
_SHRUNK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"  # intervals make tables wide


@dataclass(frozen=True)
class Printed:
    """A table as text."""

    title: str
    grid: list[list[str]]
    """Headings first."""
    text_columns: int = 1


def write_exports(folder: Path, settings: RunSettings, rows: Sequence[Row]) -> None:
    built, about = tables(rows), caption(settings, rows)
    printed = [Printed(table.title, grid(table)) for table in built]
    write_file(folder / "tables.md", markdown(printed, about))
    write_file(folder / "tables.tex", latex(printed, about))
    figures = (
        (table.title, line.key, len(line.rows), metric.key, cell.value, cell.low, cell.high, data_kind(settings))
        for table in built
        for line, cells in zip(table.lines, table.cells, strict=True)
        for metric, cell in zip(table.metrics, cells, strict=True)
    )
    write_csv(folder / "tables.csv", ("table", "condition", "cases", "metric", "value", "low", "high", "data"), figures)
    fields = ("name", "condition", "room", "scan", "overlap", "status", "reason", "trained_on")
    tallied = {key for row in rows for key in row.tallies}
    keys = sorted(tallied - {metric.key for metric in all_metrics() if metric.needs and metric.needs not in tallied})
    per_pair = ([*(getattr(row, field) for field in fields), *map(row.value, keys)] for row in rows)
    write_csv(folder / "pairs.csv", (*fields, *keys), per_pair)
    _write_analyses(folder, rows)


def _write_analyses(folder: Path, rows: Sequence[Row]) -> None:
    main = lines(rows)[main_condition(rows)]
    if (found := curve(main.rows + main.apart)) is not None:
        points = zip(found.thresholds.tolist(), found.false_accepts.tolist(), found.recall.tolist(), strict=True)
        write_csv(folder / "curve.csv", ("threshold", "false_accepts", "rr"), points)
    if anchors := [(row.name, row.condition, row.room, *astuple(anchor)) for row in rows for anchor in row.anchors]:
        write_csv(folder / "anchors.csv", ("pair", "condition", "room", *Anchor.__struct_fields__), anchors)
        per_class = (
            (name, sum(len(row.anchors) for row in own), *(estimate(metric, own).value for metric in RANKING))
            for name, own in classes.by_class(main.rows).items()
        )
        write_csv(folder / "classes.csv", ("class", "anchors", *(metric.key for metric in RANKING)), per_class)
        write_csv(folder / "confusion.csv", ("class", "chosen_class", "anchors", "wrong"), classes.confusion(main.rows))


def seen_in_training(rows: Sequence[Row]) -> int:
    """How many of the rooms the weights were trained on."""
    return len({row.room for row in rows if row.trained_on})


def data_kind(settings: RunSettings) -> str:
    return "synthetic" if settings.benchmark.synthetic else "scanned"


def caption(settings: RunSettings, rows: Sequence[Row]) -> str:
    """What must be said beside any table of the run."""
    rooms = len({row.room for row in rows})
    about = f"{settings.title} on {rooms} {data_kind(settings)} room{'s' * (rooms > 1)}"
    about += f", {settings.benchmark.rules}."
    if seen := seen_in_training(rows):
        about += f" The weights were trained on {seen} of them."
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


def markdown(built: Sequence[Printed], about: str) -> str:
    parts = [_markdown_text(about)]
    for table in built:
        words = table.text_columns
        headings, *body = ([*map(_markdown_text, cells[:words]), *cells[words:]] for cells in table.grid)
        rule = [*["---"] * words, *["--:"] * (len(headings) - words)]
        parts += [f"## {table.title}", "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, rule, *body))]
    return "\n\n".join(parts) + "\n"


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&|#!~$:])", r"\\\1", " ".join(text.split()))


def latex(built: Sequence[Printed], about: str) -> str:
    parts = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in built:
        # The braces keep a line that opens with [ or * from being read as an option of the line break before it.
        headings, *body = ("{}" + " & ".join(map(_latex_text, cells)) + r" \\" for cells in table.grid)
        columns = "l" * table.text_columns + "r" * (len(table.grid[0]) - table.text_columns)
        parts += [
            "",
            r"\begin{table*}",
            r"\centering\scriptsize",
            rf"\caption{{{_latex_text(f'{table.title}. {about}')}}}",
            _SHRUNK_TO_FIT + "{%",
            rf"\begin{{tabular}}{{{columns}}}",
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
