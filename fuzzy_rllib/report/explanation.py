"""An explanation as one HTML page that needs no other file."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from fuzzy_rllib.answers.wording import number
from fuzzy_rllib.deploy.decisions import Probe
from fuzzy_rllib.deploy.explaining import Explanation
from fuzzy_rllib.records import Table
from fuzzy_rllib.report import explanation_figures as figures
from fuzzy_rllib.report import html, style
from fuzzy_rllib.report.explanation_tables import Part, parts

_ROWS, _BARS, _RULES = 40, 12, 200


class _Section(NamedTuple):
    title: str
    sentences: list[str]
    figure: Figure | None
    table: Table | None = None


def explanation_page(probe: Probe, explanation: Explanation) -> str:
    with style.drawing():
        sections = [
            _Section(part.title, part.sentences, _figure(part, probe, explanation), part.table)
            for part in parts(probe.policy.manifest, explanation, _ROWS)
        ]
        if explanation.surfaces:
            sections.insert(0, _surfaces(probe, explanation))
        obs = np.array([explanation.decisions[0].obs]) if len(explanation.decisions) == 1 else None
        if probe.rules and (sets := figures.membership_plots(probe, probe.rules, obs)):
            marks = "Ticks mark recorded states" + (
                "." if obs is None else ", and the line this observation."
            )
            sections.append(_Section("Fuzzy sets", [marks], sets))
        drawn = [(section, section.figure and style.as_svg(section.figure)) for section in sections]
    rules = list(explanation.rules.items())[:_RULES]
    return html.render("explanation.html", explanation=explanation, sections=drawn, rules=rules)


def _surfaces(probe: Probe, explanation: Explanation) -> _Section:
    medians = enumerate(zip(explanation.inputs, explanation.surfaces[0].held, strict=True))
    shown = set.intersection(*(set(surface.inputs) for surface in explanation.surfaces))
    held = ", ".join(f"{name} {number(value)}" for index, (name, value) in medians if index not in shown)
    sentences = [
        "Dots are recorded states" + (", and no rule covers what is hatched." if probe.rules else "."),
        *([f"Inputs that are not shown stay at their medians: {held}."] if held else []),
    ]
    return _Section("Control surface", sentences, figures.surface_plots(probe, explanation.surfaces))


def _figure(part: Part, probe: Probe, explanation: Explanation) -> Figure | None:
    match part.topic:
        case "shares":
            rules = explanation.decisions[0].rules[:_BARS]
            names = [f"rule {rule.number}" for rule in rules]
            return figures.share_bars(explanation, names, [rule.shares for rule in rules])
        case "inputs" if len(explanation.decisions) == 1:
            return figures.share_bars(explanation, explanation.inputs, explanation.decisions[0].shapley)
        case "inputs":
            return figures.influence_plot(explanation)
        case "episode":
            return figures.episode_plot(probe, explanation)
        case "firing":
            return figures.firing_plot(explanation)
        case "worth":
            return figures.worth_bars(explanation)
    return None
