"""The exhibits of the two-link arm: error as a share of PD's, rule counts, and episodes over time."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from fuzzy_rllib.answers.tables import table_of
from fuzzy_rllib.records import Table
from fuzzy_rllib.report import style
from fuzzy_rllib.report.studies import Exhibit, Study

LINKS = (1, 2)


def present(study: Study) -> Iterator[Exhibit]:
    baselines = [each.name for each in study.sweep.plan.variants if each.settings["policy"]["name"] == "zero"]
    if baselines:
        caption = (
            f"Each seed's mean squared error divided by that of {baselines[0]} on the same episodes: "
            "the median over seeds, and the worst seed."
        )
        yield Exhibit("arm_shares", "Error as a share of PD's", caption, table=_shares(study, baselines[0]))
    caption = (
        "Rules at the end of training: the mean over seeds, and the most in any link. The time is one seed's "
        "share of its cohort's, validation included."
    )
    if sizes := _sizes(study):
        yield Exhibit("arm_sizes", "Rules and training time", caption, table=sizes)
    caption = (
        "Lines show the first seed's first test episode, and bands the range over all seeds' first episodes."
    )
    shown = study.tables("arm_tracking")
    # The PD loop's error is a hundred times the others', and would flatten them.
    close = {name: by_seed for name, by_seed in shown.items() if name not in baselines} or shown
    yield Exhibit("arm_error", "Tracking error", caption, _over_time(study, close, "error", "rad"))
    caption = "The commanded torque, PD loop included, in the first seed's first test episode."
    first = {name: {min(by_seed): by_seed[min(by_seed)]} for name, by_seed in shown.items()}
    yield Exhibit("arm_torque", "Torque", caption, _over_time(study, first, "torque", "N m"))


def _shares(study: Study, baseline: str) -> Table:
    alone = {run.seed: run for run in study.sweep.runs(baseline) if run.scored}
    rows = []
    for variant in study.sweep.plan.variants:
        runs = [run for run in study.sweep.runs(variant.name) if run.scored and run.seed in alone]
        for condition in variant.conditions if runs and variant.name != baseline else ():
            row: dict[str, object] = {"variant": variant.name, "condition": condition, "seeds": len(runs)}
            for link in LINKS:
                metric = condition, f"mse_{link}"
                shares = [run.score(*metric) / alone[run.seed].score(*metric) for run in runs]
                row |= {
                    f"median, link {link}": float(np.median(shares)),
                    f"worst, link {link}": float(np.max(shares)),
                }
            rows.append(row)
    return table_of(rows)


def _sizes(study: Study) -> Table:
    rows = []
    for variant in study.sweep.plan.variants:
        last = [curve[-1].values for curve in study.curves(variant.name).values()]
        if last and "train/rules_1" in last[0]:
            counts = np.array([[values[f"train/rules_{link}"] for link in LINKS] for values in last])
            means = {
                f"rules, link {link}": mean for link, mean in zip(LINKS, counts.mean(0).tolist(), strict=True)
            }
            times = [run.seconds for run in study.sweep.runs(variant.name) if run.seconds is not None]
            seconds = float(np.mean(times)) if times else None
            rows.append({"variant": variant.name, **means, "most": int(counts.max()), "seconds": seconds})
    return table_of(rows)


def _over_time(study: Study, shown: dict[str, dict[int, Table]], quantity: str, unit: str) -> Figure:
    tables = [table for by_seed in shown.values() for table in by_seed.values()]
    conditions = list(dict.fromkeys(name for table in tables for name in table["condition"]))
    figure, panels = style.panels(len(LINKS) * len(conditions), len(conditions), sharex=True, sharey="row")
    places = [(link, condition) for link in LINKS for condition in conditions]
    for axes, (link, condition) in zip(panels, places, strict=True):
        for variant, by_seed in shown.items():
            time, traces = _traces(
                [by_seed[seed] for seed in sorted(by_seed)], condition, f"{quantity}_{link}"
            )
            colour, roughness = study.colours[variant], np.abs(np.diff(traces[0])).sum()
            # A line that chatters would hide the others, so the smoother one lies on top.
            axes.plot(
                time, traces[0], color=colour, linewidth=0.9, zorder=2 + 1 / (1 + roughness), rasterized=True
            )
            axes.fill_between(
                time, traces.min(0), traces.max(0), color=colour, alpha=0.15, lw=0, rasterized=True
            )
        axes.set(title=f"link {link}, {condition}", xlabel="time (s)", ylabel=f"{quantity} ({unit})")
        axes.label_outer()
    style.legend(figure, {variant: study.colours[variant] for variant in shown})
    return figure


def _traces(tables: list[Table], condition: str, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Times, and values [seeds, times] for as long as every seed's episode lasted."""
    rows = [np.array(table["condition"]) == condition for table in tables]
    steps = min(chosen.sum() for chosen in rows)
    values = [
        np.array(table[column], float)[chosen][:steps] for table, chosen in zip(tables, rows, strict=True)
    ]
    return np.array(tables[0]["time"])[rows[0]][:steps], np.array(values)
