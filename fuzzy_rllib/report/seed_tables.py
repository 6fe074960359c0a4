"""From the tables that analyses leave with each run to summaries over seeds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fuzzy_rllib.analysis.statistics import Estimate, mean_interval
from fuzzy_rllib.records import Table
from fuzzy_rllib.report.studies import Study

Row = dict[str, Any]

MOST_DRAWN = 4
"""Figures that take a row of panels per variant show this many variants. Tables list them all."""


def rows_of(study: Study, name: str) -> list[Row]:
    """Every run's rows of one table, each with its `variant` and `seed`."""
    return [
        {"variant": variant, "seed": seed} | dict(zip(table, cells, strict=True))
        for variant, by_seed in study.tables(name).items()
        for seed, table in by_seed.items()
        for cells in zip(*table.values(), strict=True)
    ]


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def column(rows: Iterable[Row], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows], dtype=float)


def over_seeds(values: np.ndarray) -> Estimate | None:
    """None if any seed has no value: a mean over the rest would hide that seed."""
    return mean_interval(values) if len(values) and np.isfinite(values).all() else None


def summarised(rows: Iterable[Row], keys: Sequence[str], titles: Mapping[str, str]) -> list[Row]:
    """A row for each value of `keys`, in which each column of `titles` is a mean with its interval."""
    return [
        dict(zip(keys, key, strict=True))
        | {title: over_seeds(column(group, name)) for name, title in titles.items()}
        for key, group in grouped(rows, *keys).items()
    ]


def lowest_seeds(study: Study, name: str) -> list[tuple[str, int, Table]]:
    """For figures of single runs: each variant's lowest seed, which no result had a say in."""
    tables = list(study.tables(name).items())[:MOST_DRAWN]
    return [(variant, min(by_seed), by_seed[min(by_seed)]) for variant, by_seed in tables]


def axis_labels(study: Study, variant: str) -> dict[str, str]:
    """Titles for the axes `x`, `y` and `action`."""
    table = next(iter(study.tables("axis_labels")[variant].values()))
    return dict(zip(table["axis"], table["label"], strict=True))
