"""The `fidelity` analysis in the report: how far students follow their teachers, where not, at what cost."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle
from scipy.stats import spearmanr

from fuzzy_rllib.analysis.statistics import wilcoxon
from fuzzy_rllib.answers.tables import PValue, table_of
from fuzzy_rllib.report import style
from fuzzy_rllib.report.seed_tables import (
    MOST_DRAWN,
    Row,
    axis_labels,
    column,
    grouped,
    over_seeds,
    rows_of,
    summarised,
)
from fuzzy_rllib.report.studies import Exhibit, Study

FEWEST_STATES = 12
"""A cell of the map with fewer states has no rate worth showing."""
SMALL_GAP = 0.02
QUARTILES = {"q1": "Q1 (rarest)", "q2": "Q2", "q3": "Q3", "q4": "Q4 (densest)"}
_RUN = "variant", "condition"


def present(study: Study) -> Iterator[Exhibit]:
    rows = rows_of(study, "fidelity")
    measures = {
        "agreement": "same action",
        "kl": "softened KL",
        "correlation": "Q correlation",
        "correlation_within_state": "within a state",
    }
    yield Exhibit(
        "fidelity",
        "How closely students follow their teachers",
        "On the states that the teacher visits in the test scenarios; means over seeds with 95% intervals. "
        "KL is in nats at temperature 2. Pearson's correlation is over all action values, then within each "
        "state.",
        table=table_of(summarised(rows, _RUN, measures)),
    )
    margins = {
        "agreement": "same action",
        "certified": "certified",
        "certified_any_offset": "after the best shift",
    }
    yield Exhibit(
        "decision-margin",
        "States where the decision margin proves agreement",
        "The share of states in which no action value is off by half the teacher's lead of its best action "
        "over its second. Adding one number to all of a state's values changes no decision, so the last "
        "column allows it.",
        table=table_of(summarised(rows, _RUN, margins)),
    )
    maps = grouped(rows_of(study, "disagreement_map"), "variant")
    for number, ((variant,), cells) in enumerate(list(maps.items())[:MOST_DRAWN], 1):
        yield _map(study, variant, cells, number)
    yield _density(study, rows)
    yield _association(study, rows_of(study, "fidelity_scenarios"))


def _map(study: Study, variant: str, cells: list[Row], number: int) -> Exhibit:
    conditions, labels = grouped(cells, "condition"), axis_labels(study, variant)
    count = len(conditions)
    figure, axes = style.panels(2 * count, columns=max(count, 2), height=2.5, sharex=True, sharey=True)
    visits, rates = Normalize(), Normalize(0, 1)
    for above, below, ((condition,), rows) in zip(
        axes[:count], axes[count:], conditions.items(), strict=True
    ):
        pooled = grouped(rows, "x", "y", "width", "height")
        boxes = np.array(list(pooled))
        states, disagreements = (
            np.array([column(cell, name).sum() for cell in pooled.values()])
            for name in ("states", "disagreements")
        )
        visits.vmin, visits.vmax = 0, max(visits.vmax or 1, np.log10(states.max()))
        enough = states >= FEWEST_STATES
        visited = _cells(above, boxes, np.log10(states), "viridis_r", visits)
        disagreed = _cells(below, boxes[enough], (disagreements / states)[enough], "YlOrRd", rates)
        above.set_title(style.shortened(condition, 30))
    figure.colorbar(visited, ax=axes[:count], label="states visited (log\N{SUBSCRIPT ONE}\N{SUBSCRIPT ZERO})")
    figure.colorbar(disagreed, ax=axes[count:], label="share that disagree")
    figure.supxlabel(labels["x"], fontsize="medium")
    figure.supylabel(labels["y"], fontsize="medium")
    caption = (
        "Where the teacher goes, and how often the student would act otherwise there, over all seeds and "
        f"any other inputs. Cells with fewer than {FEWEST_STATES} states have no rate."
    )
    return Exhibit(f"disagreement-map-{number}", f"Where {variant} departs from its teacher", caption, figure)


def _cells(
    axes: Axes, boxes: np.ndarray, values: np.ndarray, colours: str, norm: Normalize
) -> PatchCollection:
    rectangles = [Rectangle((x, y), width, height) for x, y, width, height in boxes]
    cells = PatchCollection(
        rectangles, array=values, cmap=colours, norm=norm, antialiased=False, rasterized=True
    )
    axes.add_collection(cells)
    axes.autoscale_view()
    return cells


def _density(study: Study, rows: list[Row]) -> Exhibit:
    conditions = grouped(rows, "condition")
    figure, axes = style.panels(len(conditions), height=2.6, sharey=True)
    for panel, ((condition,), of_condition) in zip(axes, conditions.items(), strict=True):
        for (variant,), seeds in grouped(of_condition, "variant").items():
            rates = np.transpose([column(seeds, quartile) for quartile in QUARTILES])
            style.band(panel, range(4), rates, study.colours[variant], marker="o", markersize=4)
        panel.set_xticks(range(4), ["rarest", "Q2", "Q3", "densest"])
        panel.set(title=style.shortened(condition, 30), ylim=(0, 1))
    axes[0].set_ylabel("share that disagree")
    style.legend(figure, {row["variant"]: study.colours[row["variant"]] for row in rows})
    return Exhibit(
        "disagreement-by-density",
        "Disagreement by how often a state is visited",
        "Each input's range is cut into 20 bins, and a seed's states into quarters by the count of their "
        "bin.",
        figure,
        table_of(summarised(rows, _RUN, QUARTILES)),
    )


def _association(study: Study, rows: list[Row]) -> Exhibit:
    conditions, metrics = grouped(rows, "condition"), ", ".join(dict.fromkeys(row["metric"] for row in rows))
    figure, axes = style.panels(len(conditions), height=2.6, sharex=True)
    for panel, ((condition,), scenarios) in zip(axes, conditions.items(), strict=True):
        colours = [study.colours[row["variant"]] for row in scenarios]
        points = column(scenarios, "disagreement"), column(scenarios, "gap")
        panel.scatter(*points, s=9, c=colours, alpha=0.55, linewidths=0, rasterized=True)
        panel.axhline(0, color=style.GREY, linewidth=0.8)
        panel.set(title=style.shortened(condition, 30), xlabel="share that disagree")
    axes[0].set_ylabel(f"student's shortfall in {metrics}")
    style.legend(figure, {row["variant"]: study.colours[row["variant"]] for row in rows})
    table = [
        dict(zip(_RUN, key, strict=True)) | association(group) for key, group in grouped(rows, *_RUN).items()
    ]
    return Exhibit(
        "disagreement-and-score",
        "Disagreement against the student's shortfall",
        "A point per test scenario, which teacher and student each play on the same traces. The "
        "correlations are Spearman's; p is the signed-rank test of the seeds' own. The last column counts "
        f"the scenarios in the top quarter of disagreement whose gap is at most {SMALL_GAP}. A hard "
        "scenario can raise both quantities.",
        figure,
        table_of(table),
    )


def association(scenarios: list[Row]) -> Row:
    """Between the scenarios' `disagreement` and `gap`: pooled, which only describes, and seed by seed."""
    within = np.array([_spearman(seed) for seed in grouped(scenarios, "seed").values()], dtype=float)
    disagreement, gap = column(scenarios, "disagreement"), column(scenarios, "gap")
    high = disagreement >= np.quantile(disagreement, 0.75)
    estimate = over_seeds(within)
    return {
        "pooled": _spearman(scenarios),
        "within seeds": estimate,
        "p": PValue(wilcoxon(within)) if estimate else None,
        "harmless": f"{(abs(gap[high]) <= SMALL_GAP).sum()} of {high.sum()}",
    }


def _spearman(scenarios: list[Row]) -> float | None:
    """None where either quantity is constant or missing, as on a task that both policies solve."""
    pair = column(scenarios, "disagreement"), column(scenarios, "gap")
    return float(spearmanr(*pair).statistic) if all(np.ptp(values) > 0 for values in pair) else None
