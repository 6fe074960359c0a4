"""The figures of an explanation. Call these inside `style.drawing()`."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize
from matplotlib.figure import Figure

from fuzzy_rllib.deploy.anatomy import Surface, box
from fuzzy_rllib.deploy.decisions import Probe
from fuzzy_rllib.deploy.explaining import Explanation
from fuzzy_rllib.deploy.inference import Inference, memberships
from fuzzy_rllib.deploy.rule_system import Variable
from fuzzy_rllib.deploy.wording import action_names, choice_names, named_sets
from fuzzy_rllib.envs.task import Input
from fuzzy_rllib.report import style
from fuzzy_rllib.report.explanation_tables import by_worth, deciding, firing_by_rule, influences

_MOST_PANELS, _MOST_LINES, _MOST_BARS = 12, 7, 16
_SHADES = ListedColormap(
    colormaps["RdBu_r"](np.linspace(0.2, 0.8, 256))
)  # light enough for dots and hatching


def _label(entry: Input | Variable) -> str:
    return f"{entry.name} ({entry.unit})" if entry.unit else entry.name


def membership_plots(probe: Probe, rules: Inference, obs: np.ndarray | None) -> Figure | None:
    """Each variable's sets, over the recorded states; with `obs`, a line where it lies."""
    system, ends = rules.system, box(probe.policy.manifest, probe.visited)
    seen = rules.variables(probe.visited if obs is None else np.vstack([probe.visited, obs]))
    columns = [
        (variable.model_copy(update={"sets": named}), values)
        for group, x in zip(system.groups, seen, strict=True)
        for variable, values in zip(group.measured(), x.T, strict=True)
        if (named := named_sets(variable))
    ][:_MOST_PANELS]
    if not columns:
        return None
    figure, panels = style.panels(len(columns), columns=3 if len(columns) in (3, 5, 6, 9) else 2, height=2.3)
    for axes, (variable, values) in zip(panels, columns, strict=True):
        centres = [each.centre for each in variable.sets]
        span = (
            [*values, *centres] if system.network else [*values, *variable.range, *ends[:, variable.source]]
        )
        if variable.limits == variable.range:
            span = list(variable.range)
        x = np.linspace(min(span), max(span), 300)
        colours = colormaps["viridis"](np.linspace(0, 0.85, len(centres)))
        few = len(centres) <= 7
        for each, curve, colour in zip(
            variable.sets, memberships(system, variable, x).T, colours, strict=True
        ):
            axes.plot(
                x,
                curve,
                color=colour,
                linewidth=1.6 if few else 0.7,
                label=each.label,
                rasterized=len(centres) > 50,
            )
        axes.plot(
            values[: len(probe.visited)], np.full(len(probe.visited), -0.06), "|", color=style.GREY, alpha=0.4
        )
        if obs is not None:
            axes.axvline(values[-1], color=style.BAD)
        if few:
            axes.legend(
                loc="lower left",
                bbox_to_anchor=(0, 1),
                ncols=4,
                fontsize=7.5,
                handlelength=1,
                columnspacing=1,
                borderaxespad=0,
            )
        axes.set(xlabel=_label(variable), ylim=(-0.12, 1.05))
    return figure


def surface_plots(probe: Probe, surfaces: list[Surface]) -> Figure:
    inputs, actions = probe.policy.manifest.spaces.inputs, probe.policy.manifest.spaces.actions
    figure, panels = style.panels(len(surfaces), columns=2, height=4.2 if len(surfaces) == 1 else 3.6)
    for entry, (axes, surface) in enumerate(zip(panels, surfaces, strict=True)):
        name = f"{surface.action} ({actions.unit})" if actions.unit else surface.action
        axes.set_xlabel(_label(inputs[surface.inputs[0]]))
        if len(surface.inputs) == 1:
            axes.plot(surface.x, surface.values[0])
            axes.set_ylabel(surface.action if actions.kind == "discrete" else name)
            continue
        if actions.kind == "discrete":
            taken = actions.start + np.arange(actions.count)
            shades = _SHADES(np.linspace(0, 1, actions.count))
            norm = BoundaryNorm([*(taken - 0.5), taken[-1] + 0.5], actions.count)
            mesh = axes.pcolormesh(
                surface.x, surface.y, surface.values, cmap=ListedColormap(shades), norm=norm, rasterized=True
            )
            figure.colorbar(mesh, ax=axes, label=surface.action).set_ticks(
                taken.tolist(), labels=choice_names(actions)
            )
        else:
            bounds = Normalize(actions.low[entry], actions.high[entry])
            mesh = axes.pcolormesh(
                surface.x, surface.y, surface.values, cmap=_SHADES, norm=bounds, rasterized=True
            )
            figure.colorbar(mesh, ax=axes, label=name)
        if surface.covered and not np.all(surface.covered):
            axes.contourf(
                surface.x,
                surface.y,
                np.array(surface.covered, float),
                [-1, 0.5],
                colors="none",
                hatches=["//"],
            )
        x, y = probe.visited[:, surface.inputs].T
        axes.scatter(x, y, s=4, color=style.INK, alpha=0.5, linewidths=0)
        axes.set(
            ylabel=_label(inputs[surface.inputs[1]]),
            xlim=surface.x[:: len(surface.x) - 1],
            ylim=surface.y[:: len(surface.y) - 1],
        )
        axes.grid(False)
    return figure


def _bars(axes: Axes, names: list[str], values: np.ndarray, title: str) -> None:
    colours = np.where(values >= 0, style.PALETTE[0], style.PALETTE[1])
    axes.barh(range(len(names)), values, color=colours, tick_label=names)
    axes.axvline(0, color=style.GREY, linewidth=0.8)
    axes.set(title=title, ylim=(len(names) - 0.5, -0.5))
    axes.grid(False, axis="y")


def share_bars(explanation: Explanation, names: list[str], shares: list[list[float]]) -> Figure:
    """A bar for each name: its share [names, outputs] of what decided."""
    shown = deciding(explanation, explanation.decisions[0])
    figure, panels = style.panels(len(shown), height=0.7 + 0.24 * len(names))
    for axes, (title, weights) in zip(panels, shown.items(), strict=True):
        _bars(axes, names, np.array(shares) @ weights, f"Share of {title}")
    return figure


def worth_bars(explanation: Explanation) -> Figure:
    worths = by_worth(explanation)[:_MOST_BARS]
    names = [f"rule {each.number}" for each in worths]
    figure, panels = style.panels(1 + len(explanation.scores), height=0.7 + 0.22 * len(names))
    _bars(panels[0], names, np.array([each.mean_firing for each in worths]), "Mean firing")
    for axes, metric in zip(panels[1:], explanation.scores, strict=True):
        _bars(axes, names, np.array([each.loss for each in worths], float), f"{metric} lost without it")
    return figure


def episode_plot(probe: Probe, explanation: Explanation) -> Figure:
    """Each input, the action and the margin, step by step."""
    spaces, decisions = probe.policy.manifest.spaces, explanation.decisions
    lines = [*zip(map(_label, spaces.inputs), np.transpose([each.obs for each in decisions]), strict=True)]
    actions = np.reshape([each.action for each in decisions], (len(decisions), -1)).T
    lines = [*lines[:_MOST_PANELS], *zip(action_names(spaces.actions), actions, strict=True)]
    if decisions[0].margins:
        lines.append(("margin", np.array([min(one.margin for one in each.margins) for each in decisions])))
    figure, panels = style.panels(len(lines), height=1.8)
    for axes, (title, values) in zip(panels, lines, strict=True):
        axes.plot(values, linewidth=1)
        axes.set_title(title)
    figure.supxlabel("step", fontsize="medium")
    return figure


def firing_plot(explanation: Explanation) -> Figure:
    leading = dict(list(firing_by_rule(explanation).items())[:_MOST_LINES])
    colours = style.colours([f"rule {number}" for number in leading])
    figure, (axes,) = style.panels(1, height=2.6)
    axes.stackplot(range(len(explanation.decisions)), *leading.values(), colors=colours.values(), linewidth=0)
    axes.set(xlabel="step", ylabel="firing", xlim=(0, len(explanation.decisions) - 1))
    style.legend(figure, colours)
    return figure


def influence_plot(explanation: Explanation) -> Figure:
    shown = influences(explanation)
    sizes = sum(np.abs(values).mean(axis=0) for values in shown.values())
    leading = np.sort(np.argsort(-sizes)[:_MOST_LINES]).tolist()
    colours = style.colours([explanation.inputs[index] for index in leading])
    figure, panels = style.panels(len(shown), columns=1, height=2.4)
    for axes, (name, values) in zip(panels, shown.items(), strict=True):
        for index in leading:
            axes.plot(values[:, index], color=colours[explanation.inputs[index]], linewidth=1)
        axes.set(xlabel="step", ylabel=f"share of {name}")
    style.legend(figure, colours)
    return figure
