"""The hook through which an analysis gets into the report.

An analysis leaves tables with each run (`Evaluation.tables`). To summarise them, write a function from
`Study` to `Exhibit`s and list it in `PRESENTERS` under a table's name. It is called when some run has that
table, inside `style.drawing()`. What it yields goes into the report and, as CSV, LaTeX and SVG, into the
summary run. It must not import torch or Ray.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fuzzy_rllib.answers.winner import Winner
from fuzzy_rllib.records import CurvePoint, Table
from fuzzy_rllib.report import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fuzzy_rllib.tracking.reading import StoredSweep

PRESENTERS: dict[str, str] = {
    "fidelity": "fuzzy_rllib.report.fidelity:present",
    "rule_usage": "fuzzy_rllib.report.rule_usage:present",
    "pruning": "fuzzy_rllib.report.pruning:present",
    "surface": "fuzzy_rllib.report.rule_usage:present_surfaces",
    "arm_tracking": "fuzzy_rllib.report.arm_tracking:present",
    "rule_map": "fuzzy_rllib.report.rule_map:present",
}
"""A per-run table's name -> `module:function`. A function listed under several names is called once."""


@dataclass(frozen=True)
class Exhibit:
    """A figure, a table or both."""

    name: str
    """Names its files; unique in the report."""
    title: str
    caption: str = ""
    figure: "Figure | None" = None
    table: Table | None = None
    """Text, numbers and None. The page rounds numbers; the CSV keeps every digit."""


class Study:
    """A stored sweep, read once for all who draw it. Seeds that failed or are pending are absent."""

    def __init__(self, sweep: "StoredSweep", winner: Winner | None) -> None:
        self.sweep = sweep
        """For the plan, and for each run's scores: `sweep.runs(variant)`."""
        self.winner = winner
        self.colours = style.colours([variant.name for variant in sweep.plan.variants])
        """Each variant's colour, the same in every figure."""
        self._curves: dict[str, dict[int, list[CurvePoint]]] = {}

    def tables(self, name: str) -> dict[str, dict[int, Table]]:
        """Variant -> seed -> that run's table of this name, in the plan's order."""
        return self._tables.get(name, {})

    def curves(self, variant: str) -> dict[int, list[CurvePoint]]:
        """Seed -> learning curve, for the seeds that have one."""
        if variant not in self._curves:
            curves = self.sweep.curves(variant)
            self._curves[variant] = {seed: curve for seed, curve in curves.items() if curve}
        return self._curves[variant]

    def exhibits(self) -> Iterator[Exhibit]:
        for presenter in dict.fromkeys(target for name, target in PRESENTERS.items() if name in self._tables):
            yield from resolve_name(presenter)(self)

    @cached_property
    def _tables(self) -> dict[str, dict[str, dict[int, Table]]]:
        tables: dict[str, dict[str, dict[int, Table]]] = {}
        for variant in self.sweep.plan.variants:
            for seed, measured in self.sweep.tables(variant.name).items():
                for name, table in measured.items():
                    tables.setdefault(name, {}).setdefault(variant.name, {})[seed] = table
        return tables
