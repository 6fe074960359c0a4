"""Tables as text for a terminal, as CSV and as LaTeX. In each of them a name stays text."""

import csv
import html
import io
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

from rich.cells import cell_len

from fuzzy_rllib.analysis.statistics import Estimate
from fuzzy_rllib.answers import wording
from fuzzy_rllib.records import Table

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\textquotedbl{}",
        "[": "{[}",  # at the start of a row, these two would be read as arguments of the row break before
        "*": "{*}",
    }
)


class PValue(float):
    """A cell that is shown with a p-value's digits."""

    @classmethod
    def of(cls, p: float | None) -> Self | None:
        return None if p is None else cls(p)


def table_of(rows: Iterable[Mapping[str, Any]]) -> Table:
    listed = list(rows)
    names = dict.fromkeys(name for row in listed for name in row)
    return {name: [row.get(name) for row in listed] for name in names}


def for_reading(table: Table) -> Table:
    """Without the `condition` column of a sweep that names no conditions."""
    return {name: cells for name, cells in table.items() if name != "condition" or set(cells) != {"default"}}


def cell_text(cell: Any) -> str:
    match cell:
        case Estimate():
            return wording.estimate(cell)
        case PValue():
            return wording.p_value(cell)
        case bool():
            return "yes" if cell else "no"
        case float() | None:
            return wording.number(cell)
        case int():
            return f"{cell:,}"
    return printable(str(cell))


def printable(text: str) -> str:
    """On one line, and without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)


def markdown_text(text: str) -> str:
    """Text that Markdown shows as it is. MLflow's dialect has no backslash escape for `<`, `&` or `$`."""
    escaped = re.sub(r"[\\`*_\[\]|~#!]", r"\\\g<0>", printable(text))
    return html.escape(escaped, quote=False).replace("$", "&#36;")


def is_numeric(cells: list[Any]) -> bool:
    return any(isinstance(cell, int | float | Estimate) and not isinstance(cell, bool) for cell in cells)


def as_text(table: Table) -> str:
    columns = []
    for name, cells in for_reading(table).items():
        texts = [printable(name), *map(cell_text, cells)]
        width = max(map(cell_len, texts))
        texts.insert(1, "-" * width)
        padded = [(" " * (width - cell_len(text)), text) for text in texts]
        right = is_numeric(cells)
        columns.append([space + text if right else text + space for space, text in padded])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def as_csv(table: Table) -> str:
    """Every digit of every number. An estimate takes three columns."""
    columns: Table = {}
    for name, cells in table.items():
        if any(isinstance(cell, Estimate) for cell in cells):
            for part, header in (("value", name), ("low", f"{name} low"), ("high", f"{name} high")):
                columns[header] = [getattr(cell, part, None) for cell in cells]
        else:
            columns[name] = cells
    buffer = io.StringIO()
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(buffer, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    return buffer.getvalue()


def as_latex(table: Table) -> str:
    """A `tabular` for the packages booktabs and fontenc (T1)."""
    table = for_reading(table)
    header, *rows = [
        " & ".join(cell_text(cell).translate(_LATEX) for cell in row) + r" \\"
        for row in (table, *zip(*table.values(), strict=True))
    ]
    alignment = "".join("r" if is_numeric(cells) else "l" for cells in table.values())
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _csv_cell(cell: Any) -> Any:
    if isinstance(cell, float):
        return float(cell) if math.isfinite(cell) else None
    if isinstance(cell, str):
        text = printable(cell)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # or it is a formula
    return cell
