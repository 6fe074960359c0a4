"""Learning curves with intervals over seeds, which MLflow cannot draw."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from fuzzy_rllib.analysis.statistics import Floats
from fuzzy_rllib.answers.results import headline_metrics
from fuzzy_rllib.records import CurvePoint
from fuzzy_rllib.report import style
from fuzzy_rllib.report.studies import Exhibit, Study

Clock = Literal["env_steps", "updates"]
_CLOCK_NAMES = {"env_steps": "environment steps", "updates": "gradient updates"}
_MOST_POINTS = 200
_MOST_TRAINING_PANELS = 6


def learning_curves(study: Study) -> Iterator[Exhibit]:
    """A pair of figures for each run of variants that the palette can tell apart."""
    names, size = list(study.colours)[: style.MOST_VARIANTS], len(style.PALETTE)
    for start in range(0, len(names), size):
        shown = [name for name in names[start : start + size] if study.curves(name)]
        points = (point for name in shown for curve in study.curves(name).values() for point in curve)
        keys = dict.fromkeys(key for point in points for key in point.values)
        suffix = f"-{start // size + 1}" if start else ""
        validated = [
            key for metric in headline_metrics(study.sweep) if (key := f"validation/{metric}") in keys
        ]
        if validated := validated or [key for key in keys if key.startswith("validation/")]:
            panels: list[tuple[str, Clock]] = [(validated[0], "env_steps"), (validated[0], "updates")]
            caption = (
                "The mean over seeds, inside its 95% interval. Steps and updates are different costs, so both"
                " are shown. A seed that diverged stays at its last value."
            )
            if any(variant.teacher for variant in study.sweep.plan.variants):
                caption += " A student's costs leave out its teacher's; its curve has no point in imitation."
            caption += style.omission_note(len(study.colours))
            yield _exhibit(study, shown, panels, f"curves{suffix}", "Validation score in training", caption)
        if others := [key for key in keys if key.startswith("train/")][:_MOST_TRAINING_PANELS]:
            panels = [(key, "env_steps") for key in others]
            caption = "What the learners measured on their own data, exploration included."
            yield _exhibit(study, shown, panels, f"training{suffix}", "Training signals", caption)


def on_common_grid(curves: list[list[CurvePoint]], key: str, clock: Clock) -> tuple[Floats, Floats] | None:
    """Moments [points] and each seed's values at them [seeds, points], from when every seed has one."""
    series = [
        np.array([(getattr(point, clock), point.values[key]) for point in curve if key in point.values])
        for curve in curves
    ]
    if not (series := [each for each in series if len(each)]):
        return None
    grid = np.unique(np.concatenate([each[:, 0] for each in series]))
    grid = grid[grid >= max(each[0, 0] for each in series)]
    grid = grid[np.linspace(0, len(grid) - 1, min(len(grid), _MOST_POINTS)).round().astype(int)]
    return grid, np.array([np.interp(grid, each[:, 0], each[:, 1]) for each in series])


def _exhibit(
    study: Study, names: list[str], panels: list[tuple[str, Clock]], name: str, title: str, caption: str
) -> Exhibit:
    columns = 2 if len(panels) == 4 else 3
    figure, all_axes = style.panels(len(panels), columns, height=3.2 if len(panels) < 3 else 2.4)
    for axes, (key, clock) in zip(all_axes, panels, strict=True):
        _draw(axes, study, names, key, clock)
    style.legend(figure, {_label(study, name): study.colours[name] for name in names})
    return Exhibit(name, title, caption, figure)


def _draw(axes: Axes, study: Study, names: list[str], key: str, clock: Clock) -> None:
    curves = {
        name: found
        for name in names
        if (found := on_common_grid(list(study.curves(name).values()), key, clock))
    }
    ends = [grid[-1] for grid, _ in curves.values()]
    logarithmic = min(ends) > 0 and max(ends) > 20 * min(ends)  # or the shorter budgets would vanish
    trained = []
    for name, (grid, values) in curves.items():
        trained += values.mean(axis=0)[grid > 0].tolist()
        if logarithmic:  # 0 lies infinitely far left, so a line from it would run level with the next point
            grid, values = grid[grid > 0], values[:, grid > 0]
        style.band(axes, grid, values, study.colours[name], marker="o" if len(grid) == 1 else "")
    _keep_in_view(axes, trained)
    if logarithmic:
        style.log_scale(axes, "x")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(xlabel=_CLOCK_NAMES[clock], ylabel=key.replace("/", " ", 1))


def _keep_in_view(axes: Axes, trained: list[float]) -> None:
    """An untrained policy can score so badly that every difference after it would be flattened."""
    spread = max(trained, default=0) - min(trained, default=0)
    if spread > 0.1 * max(map(abs, trained), default=0) and 5 * spread < np.ptp(axes.get_ylim()):
        axes.set_ylim(min(trained) - spread / 2, max(trained) + spread / 2)


def _label(study: Study, name: str) -> str:
    runs, drawn = study.sweep.runs(name), len(study.curves(name))
    notes = [f"{drawn} of {len(runs)} seeds"] if drawn < len(runs) else []
    if diverged := sum(run.status == "diverged" for run in runs):
        notes.append(f"{diverged} diverged")
    return f"{name} ({', '.join(notes)})" if notes else name
