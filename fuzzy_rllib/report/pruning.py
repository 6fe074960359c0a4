"""The `pruning` analysis in the report: actions kept and score against the number of rules kept."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes

from fuzzy_rllib.answers.tables import table_of
from fuzzy_rllib.report import style
from fuzzy_rllib.report.seed_tables import Row, column, grouped, rows_of, summarised
from fuzzy_rllib.report.studies import Exhibit, Study


def present(study: Study) -> Iterator[Exhibit]:
    metric = study.sweep.plan.select.metric
    kept, every_score = rows_of(study, "pruning"), rows_of(study, "pruning_scores")
    scores = [row for row in every_score if row["metric"] == metric]
    conditions = grouped(scores, "condition")
    figure, (actions, *others) = style.panels(1 + len(conditions), columns=2, height=2.6)
    _draw(actions, study, kept, "agreement")
    actions.set(title="share of the full policy's actions kept", ylim=(0, 1.02))
    for panel, ((condition,), rows) in zip(others, conditions.items(), strict=True):
        _draw(panel, study, rows, "value")
        panel.set_title(f"{metric}, {style.shortened(condition, 30)}")
    style.legend(figure, {row["variant"]: study.colours[row["variant"]] for row in kept})
    keys = ["variant", "ranked_on", "rules"]
    yield Exhibit(
        "pruning",
        "Keeping only the most used rules",
        "Solid lines rank the rules on separate scenarios; dotted lines rank them on the test scenarios "
        "that also score them. Actions are compared on the full policy's test states, in all conditions. "
        "Certified is the share of those states in which the decision margin proves that the action is "
        "kept.",
        figure,
        table_of(summarised(_in_order(kept), keys, {"agreement": "same action", "certified": "certified"})),
    )
    yield Exhibit(
        "pruning-scores",
        f"Test {metric} after pruning",
        "The largest size is the full policy.",
        table=table_of(_by_condition(_in_order(scores), keys)),
    )


def _in_order(rows: list[Row]) -> list[Row]:
    return [row for group in grouped(rows, "variant", "ranked_on").values() for row in group]


def _by_condition(scores: list[Row], keys: list[str]) -> Iterator[Row]:
    conditions = [condition for (condition,) in grouped(scores, "condition")]
    means = summarised(scores, [*keys, "condition"], {"value": "value"})
    for key, rows in grouped(means, *keys).items():
        values = dict.fromkeys(conditions) | {row["condition"]: row["value"] for row in rows}
        yield dict(zip(keys, key, strict=True)) | {f"in {name}": value for name, value in values.items()}


def _draw(axes: Axes, study: Study, rows: list[Row], name: str) -> None:
    for (variant, ranked_on), group in grouped(rows, "variant", "ranked_on").items():
        sizes = grouped(group, "rules")
        values = np.transpose([column(seeds, name) for seeds in sizes.values()])
        x, colour = np.ravel(list(sizes)), study.colours[variant]
        if ranked_on == "separate":
            style.band(axes, x, values, colour, marker="o", markersize=3)
        else:
            axes.plot(x, values.mean(0), ":", color=colour)
    style.log_scale(axes, "x")
    counts = sorted({row["rules"] for row in rows})
    ticks = [count for count, following in pairwise([*counts, np.inf]) if following > 1.25 * count]
    axes.set(xticks=ticks, xlabel="rules kept")
