"""Figures of the test scores: the seeds themselves, the paired differences, and score against size."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fuzzy_rllib.analysis.statistics import Estimate
from fuzzy_rllib.answers import wording
from fuzzy_rllib.answers.comparing import Finding
from fuzzy_rllib.answers.results import Standing
from fuzzy_rllib.report import style
from fuzzy_rllib.report.studies import Study

_OUTCOME_COLOURS = {"better": style.GOOD, "worse": style.BAD}
_SIZE_IN_NAME = re.compile(r"[/,] ?(policy\.)?(rules|memberships)=\d+")


@dataclass(frozen=True)
class _Row:
    label: str
    by_seed: dict[int, float]
    diverged: list[int]
    mean: Estimate | None
    colour: str


def seed_figure(study: Study, arms: list[Standing]) -> Figure:
    """A panel per condition and a row per variant."""
    panels: dict[str, list[_Row]] = {}
    for arm in arms:
        name = arm.variant.name
        row = _Row(name + arm.gaps, arm.scores, arm.diverged, arm.mean, study.colours[name])
        panels.setdefault(f"test {wording.measure(arm.metric, arm.condition)}", []).append(row)
    return _rows_figure(panels)[0]


def forest_figure(found: list[Finding]) -> Figure:
    """A panel per metric and condition, and a row per comparison."""
    panels: dict[str, list[_Row]] = {}
    signs: dict[str, int] = {}
    for finding in found:
        pairing, arm = finding.pairing, finding.pairing.variant
        row = _Row(
            label=f"{arm.variant.name} \N{MINUS SIGN} {pairing.baseline.variant.name}",
            by_seed=dict(zip(pairing.seeds, pairing.differences, strict=True)),
            diverged=arm.diverged + pairing.baseline.diverged,
            mean=finding.difference,
            colour=_OUTCOME_COLOURS.get(wording.outcome(finding), style.GREY),
        )
        better = "right" if pairing.sign > 0 else "left"
        title = f"{wording.measure(arm.metric, arm.condition)}\n({better} of zero is better)"
        panels.setdefault(title, []).append(row)
        signs[title] = pairing.sign
    figure, all_axes = _rows_figure(panels)
    for axes, sign in zip(all_axes, signs.values(), strict=True):
        axes.axvline(0, color=style.INK, linewidth=0.9, zorder=1)
        if margin := found[0].family.margin:
            axes.axvline(-sign * margin, color=style.BAD, linewidth=0.9, linestyle="--", zorder=1)
    return figure


def size_figure(study: Study, arms: list[Standing]) -> Figure | None:
    """Score against rule count, if there are two counts to compare. A grid over size is joined by a line."""
    arms = [arm for arm in arms if arm.scores]
    sizes = sorted({arm.rules for arm in arms if arm.rules})
    if len(sizes) < 2:
        return None
    series: dict[str, list[Standing]] = {}
    for arm in arms:
        series.setdefault(_SIZE_IN_NAME.sub("", arm.variant.name), []).append(arm)
    series = dict(list(series.items())[: style.MOST_VARIANTS])
    colours = {name: study.colours[members[0].variant.name] for name, members in series.items()}
    conditions = list(dict.fromkeys(arm.condition for arm in arms))
    figure, all_axes = style.panels(len(conditions), height=3.2)
    for axes, condition in zip(all_axes, conditions, strict=True):
        for name, members in series.items():
            _draw_sizes(axes, [arm for arm in members if arm.condition == condition], colours[name])
        style.log_scale(axes, "x")
        ticks = _well_apart(sizes, most=24 // min(len(conditions), 3))
        axes.set_xticks(ticks, map(wording.number, ticks))
        axes.set_xticks([], minor=True)
        axes.set(xlabel="rules", ylabel=f"test {wording.measure(arms[0].metric, condition)}")
    style.legend(figure, colours)
    return figure


def _draw_sizes(axes: Axes, arms: list[Standing], colour: str) -> None:
    points = sorted(
        (arm.rules, index, mean) for index, arm in enumerate(arms) if arm.rules and (mean := arm.mean)
    )
    if points:
        rules, _, means = zip(*points, strict=True)
        spread = [0 if mean.high is None else mean.high - mean.value for mean in means]
        axes.errorbar(rules, [mean.value for mean in means], spread, color=colour, marker="o", markersize=5)
    for arm in arms:
        if arm.mean and not arm.rules:
            axes.axhline(arm.mean.value, color=colour, linestyle="--", linewidth=1.2)
        elif (
            arm.mean
            and arm.rules
            and isinstance(sets := arm.variant.settings["policy"].get("memberships"), int)
        ):
            place = (arm.rules, arm.mean.value)
            axes.annotate(
                f"{sets} sets", place, xytext=(5, 4), textcoords="offset points", size=8, color=colour
            )


def _well_apart(sizes: list[float], most: int) -> list[float]:
    """As many of the sizes as can be labelled on a logarithmic axis."""
    ratio, kept = (sizes[-1] / sizes[0]) ** (1 / most), [sizes[0]]
    for size in sizes[1:]:
        if size >= kept[-1] * ratio:
            kept.append(size)
    return kept


def _rows_figure(panels: dict[str, list[_Row]]) -> tuple[Figure, list[Axes]]:
    labels = list(dict.fromkeys(row.label for rows in panels.values() for row in rows))[: style.MOST_VARIANTS]
    places = {label: place for place, label in enumerate(labels)}
    figure, all_axes = style.panels(len(panels), height=0.8 + 0.34 * len(labels), sharey=True)
    for axes, (title, rows) in zip(all_axes, panels.items(), strict=True):
        _draw_rows(axes, [(places[row.label], row) for row in rows if row.label in places])
        axes.set_xlabel(title)
        axes.grid(axis="y", visible=False)
        axes.tick_params(axis="y", length=0)
        axes.locator_params(axis="x", nbins=8 if len(panels) == 1 else 4)
    all_axes[0].set_yticks(range(len(labels)), map(style.shortened, labels))
    all_axes[0].set_ylim(len(labels) - 0.45, -0.55)
    return figure, all_axes


def _draw_rows(axes: Axes, rows: list[tuple[int, _Row]]) -> None:
    """Each row's seeds, fanned out so that equal scores stay countable, behind its mean and interval."""
    dots = list(_dots(rows))
    for diverged, marker in ((False, "o"), (True, "X")):
        if chosen := [dot[:3] for dot in dots if dot[3] == diverged]:
            x, y, colours = zip(*chosen, strict=True)
            size, alpha = (42, 1.0) if diverged else (16, 0.5)
            axes.scatter(
                x, y, size, colours, marker=marker, alpha=alpha, linewidths=0, rasterized=len(x) > 2000
            )
    if means := [(place, row.mean, row.colour) for place, row in rows if row.mean]:
        y, estimates, colours = zip(*means, strict=True)
        lows, highs = np.array([(each.low, each.high) for each in estimates], dtype=float).T
        axes.hlines(y, lows, highs, colours, linewidth=2.2)
        axes.scatter(
            [each.value for each in estimates], y, 44, colours, marker="D", edgecolors="white", zorder=3
        )


def _dots(rows: list[tuple[int, _Row]]) -> Iterator[tuple[float, float, str, bool]]:
    for place, row in rows:
        offsets = np.linspace(-0.3, 0.3, len(row.by_seed)) if len(row.by_seed) > 1 else [0.0]
        for (seed, value), offset in zip(row.by_seed.items(), offsets, strict=False):
            yield value, place + offset, row.colour, seed in row.diverged
