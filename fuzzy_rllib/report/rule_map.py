"""Draws where an evolving learner put its rules."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap

from fuzzy_rllib.records import Table
from fuzzy_rllib.report import style
from fuzzy_rllib.report.studies import Exhibit, Study

ACTION_COLOURS = LinearSegmentedColormap.from_list("action", [style.PALETTE[0], style.GREY, style.PALETTE[1]])


def present(study: Study) -> Iterator[Exhibit]:
    maps = [
        (f"{variant}, seed {min(by_seed)}, link {link}", _of_link(by_seed[min(by_seed)], link))
        for variant, by_seed in study.tables("rule_map").items()
        for link in sorted(set(by_seed[min(by_seed)]["link"]))
    ]
    if not maps:
        return
    figure, panels = style.panels(len(maps), columns=2, height=3.1)
    for axes, (title, rules) in zip(panels, maps, strict=True):
        _draw(axes, rules)
        axes.set_title(f"{title}: {len(rules['x'])} rules")
    caption = (
        "The first seed's rules on the first two inputs of each link. For denfis, an outline is a cluster "
        "and its colour is the action at its centre. For fql and dfql, an outline is where a rule's firing "
        "falls to one half, and its colour is the action that the rule finds cheapest."
    )
    yield Exhibit("rule_map", "Rules and clusters", caption, figure)


def _of_link(table: Table, link: int) -> dict[str, np.ndarray]:
    return {name: np.array(values)[np.equal(table["link"], link)] for name, values in table.items()}


def _draw(axes: Axes, rules: dict[str, np.ndarray]) -> None:
    # Clusters of several actions often share a centre, so higher actions are smaller dots on top.
    order = rules["action"].argsort()
    x, y, action = (rules[name][order] for name in ("x", "y", "action"))
    sizes = np.interp(action, action[[0, -1]], (70, 12))
    centres = axes.scatter(
        x, y, sizes, action, cmap=ACTION_COLOURS, norm=CenteredNorm(), linewidths=0, zorder=3
    )
    outlines = EllipseCollection(
        2 * rules["x_reach"],
        2 * rules["y_reach"],
        0,
        units="xy",
        offsets=np.column_stack([rules["x"], rules["y"]]),
        offset_transform=axes.transData,
        facecolors="none",
        edgecolors=centres.to_rgba(rules["action"], alpha=0.4),
        linewidths=0.8,
    )
    axes.add_collection(outlines, autolim=False)
    axes.margins(0.12)
    axes.locator_params(nbins=5)
    axes.set(xlabel=rules["x_input"][0], ylabel=rules["y_input"][0])
    axes.figure.colorbar(centres, ax=axes, label="action")
