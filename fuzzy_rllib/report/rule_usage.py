"""The `rule_usage` and `surface` analyses in the report: which rules decide, and what they decide."""

from collections.abc import Iterator

import numpy as np

from fuzzy_rllib.answers.tables import table_of
from fuzzy_rllib.records import Table
from fuzzy_rllib.report import style
from fuzzy_rllib.report.seed_tables import axis_labels, column, grouped, lowest_seeds, rows_of, summarised
from fuzzy_rllib.report.studies import Exhibit, Study

_COUNTS = {
    "effective": "effective rules",
    "active": "active rules per state",
    "covered": "share of rules covered",
}


def present(study: Study) -> Iterator[Exhibit]:
    yield _counts(study)
    for number, (variant, seed, leading) in enumerate(lowest_seeds(study, "leading_rules"), 1):
        yield _leading(study, variant, seed, leading, number)


def present_surfaces(study: Study) -> Iterator[Exhibit]:
    runs = lowest_seeds(study, "surface")
    figure, axes = style.panels(len(runs), columns=2, height=3.3)
    for panel, (variant, seed, table) in zip(axes, runs, strict=True):
        side, labels = round(len(table["x"]) ** 0.5), axis_labels(study, variant)
        x, y, action = (
            np.array(table[name], dtype=float).reshape(side, side) for name in ("x", "y", "action")
        )
        mesh = panel.pcolormesh(x, y, action, cmap="RdBu_r", rasterized=True)
        figure.colorbar(mesh, ax=panel, label=labels["action"])
        panel.set(
            title=f"{style.shortened(variant, 36)}, seed {seed}", xlabel=labels["x"], ylabel=labels["y"]
        )
    caption = (
        "The action over the first two inputs, with any others at 0. Episodes may visit only part of this "
        "plane."
    )
    yield Exhibit("policy-surface", "Policy surfaces", caption, figure)


def _counts(study: Study) -> Exhibit:
    rows = rows_of(study, "rule_usage")
    variants = {variant: seeds for (variant,), seeds in grouped(rows, "variant").items()}
    figure, axes = style.panels(len(_COUNTS), height=0.9 + 0.32 * len(variants), sharey=True)
    for panel, (name, title) in zip(axes, _COUNTS.items(), strict=True):
        for height, (variant, seeds) in enumerate(variants.items()):
            values = column(seeds, name)
            panel.barh(height, values.mean(), height=0.6, color=study.colours[variant], alpha=0.3)
            panel.scatter(values, np.full(len(values), height), s=12, color=study.colours[variant])
        panel.set_title(title)
    axes[0].set_yticks(range(len(variants)), [style.shortened(variant, 36) for variant in variants])
    axes[0].invert_yaxis()
    return Exhibit(
        "rule-usage",
        "How many rules take part",
        "Over each policy's own test episodes; a dot per seed. A rule is effective if its mean firing in "
        "an episode is above 0.01, active in a state if it fires above 0.05, and covered if it is ever "
        "active.",
        figure,
        table_of(summarised(rows, ["variant"], _COUNTS)),
    )


def _leading(study: Study, variant: str, seed: int, leading: Table, number: int) -> Exhibit:
    most_used, episode = (
        study.tables(name)[variant][seed] for name in ("most_used_rules", "leading_rules_episode")
    )
    labels, rules = axis_labels(study, variant), list(dict.fromkeys(leading["rule"]))
    colours = style.colours(rules)
    figure, (ranking, firing, first_input, action) = style.panels(4, columns=2, height=2.4)
    ranking.barh(
        most_used["rule"],
        most_used["mean_firing"],
        color=[colours.get(rule, style.GREY) for rule in most_used["rule"]],
    )
    ranking.set_title("mean firing over all test episodes")
    ranking.tick_params(axis="y", labelsize="small")
    ranking.invert_yaxis()
    for rule, strengths in zip(rules, np.reshape(leading["firing"], (len(rules), -1)), strict=True):
        firing.plot(strengths, color=colours[rule])
    firing.set(
        title=f"firing in the first {style.shortened(leading['condition'][0], 20)} episode", xlabel="step"
    )
    first_input.plot(episode["x"], color=style.INK)
    first_input.set(title=labels["x"], xlabel="step")
    action.plot(episode["action"], color=style.INK, drawstyle="steps-post", linewidth=1)
    action.set(title=labels["action"], xlabel="step")
    style.legend(figure, colours)
    caption = (
        "A rule is named by its number and its centre. Every rule's firing enters the decision, not only "
        "these."
    )
    return Exhibit(
        f"leading-rules-{number}", f"The leading rules of {variant}, seed {seed}", caption, figure, most_used
    )
