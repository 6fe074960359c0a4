"""A `RuleSystem` in the FuzzyLite Language, for QtFuzzyLite, fuzzylite and pyfuzzylite."""

import re
from collections import Counter

import numpy as np

from fuzzy_rllib.deploy.manifest import Manifest
from fuzzy_rllib.deploy.rule_system import MIN_MEMBERSHIP, FuzzySet, RuleGroup, RuleSystem, Variable
from fuzzy_rllib.deploy.templating import one_line
from fuzzy_rllib.deploy.wording import ANY, notes
from fuzzy_rllib.envs.task import ContinuousActions


def fll_obstacle(system: RuleSystem) -> str | None:
    """Why FLL cannot express this rule base, if it cannot."""
    if system.network:
        return "FLL has no neural network to put in front of the rules"
    if system.nearest:
        return "FLL cannot pick rules by their distance"
    return None


def fll_text(manifest: Manifest, system: RuleSystem) -> str:
    """An engine with an input for each entry of the observation and an output for each of the rules'."""
    entries = manifest.spaces.inputs
    inputs = [_identifier(f"in{index} {entry.name}") for index, entry in enumerate(entries)]
    readers = Counter(variable.source for group in system.groups for variable in group.variables)

    def term(group: int, variable: Variable, each: FuzzySet) -> str:
        prefix = f"group{group} " if readers[variable.source] > 1 else ""
        if each.label == ANY:  # a keyword, and the one label that several sets can have
            return _identifier(f"{prefix}any value {variable.sets.index(each) + 1}")
        return _identifier(prefix + each.label)

    lines = [
        f"# {one_line(str(manifest.provenance))}",
        *(f"# {note}" for note in notes(system)),
        "Engine: policy",
    ]
    for source, name in enumerate(inputs):
        uses = [
            (index, variable)
            for index, group in enumerate(system.groups)
            for variable in group.variables
            if variable.source == source
        ]
        lines += [f"InputVariable: {name}", "  enabled: true"]
        if uses:
            first = uses[0][1]
            lines += [
                f"  range: {_numbers(first.range)}",
                f"  lock-range: {_flag(first.limits == first.range)}",
            ]
        lines += [
            f"  term: {term(index, variable, each)} {_shape(system, variable, each)}"
            for index, variable in uses
            for each in variable.sets
        ]

    rules = []
    for index, group in enumerate(system.groups):
        first_output = index * len(group.outputs)
        outputs = [
            _identifier(f"out{place} {name}") for place, name in enumerate(group.outputs, first_output)
        ]
        for place, name in enumerate(outputs):
            lines += _output(system, group, name, place, first_output + place)
        for rule in group.rules:
            conditions = " and ".join(
                f"{inputs[variable.source or 0]} is {term(index, variable, variable.sets[chosen])}"
                for variable, chosen in zip(group.variables, rule.premise, strict=True)
            )
            rules.append(
                f"if {conditions} then " + " and ".join(f"{name} is rule_{rule.number}" for name in outputs)
            )

    lines += ["RuleBlock: rules", "  enabled: true", "  conjunction: AlgebraicProduct", "  disjunction: none"]
    lines += ["  implication: none", "  activation: General", *(f"  rule: {rule}" for rule in rules)]
    return "\n".join(lines) + "\n"


def _output(system: RuleSystem, group: RuleGroup, name: str, place: int, overall_place: int) -> list[str]:
    actions, bounds = system.actions, None
    if system.readout == "values" and isinstance(actions, ContinuousActions):
        bounds = actions.low[overall_place], actions.high[overall_place]
    lines = [
        f"OutputVariable: {name}",
        "  enabled: true",
        f"  range: {_numbers(bounds or (-np.inf, np.inf))}",
    ]
    lines += [f"  lock-range: {_flag(bounds is not None)}", "  aggregation: none"]
    lines += ["  defuzzifier: WeightedAverage TakagiSugeno", "  default: nan", "  lock-previous: false"]
    for rule in group.rules:
        constant, *slopes = rule.consequent[place]
        by_source = {variable.source: slope for variable, slope in zip(group.variables, slopes, strict=False)}
        line = [*(by_source.get(source, 0.0) for source in range(system.obs_dim)), constant]
        formula = f"Linear {_numbers(line)}" if slopes else f"Constant {constant!r}"
        lines.append(f"  term: rule_{rule.number} {formula}")
    return lines


def _shape(system: RuleSystem, variable: Variable, each: FuzzySet) -> str:
    if system.shape == "gaussian":
        return f"Gaussian {each.centre!r} {each.width!r}"
    # FLL's Triangle ends at 0. A polyline keeps the floor, and stays level beyond its ends like a shoulder.
    corners = np.unique(
        np.clip(
            [each.centre - each.width, each.centre, each.centre + each.width, *variable.range],
            *variable.range,
        )
    )
    heights = np.maximum(1 - np.abs(corners - each.centre) / each.width, MIN_MEMBERSHIP)
    return f"Discrete {_numbers(np.column_stack([corners, heights]).ravel().tolist())}"


def _identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text.replace("= -", "minus ").replace("(-", " minus ")).strip("_")


def _numbers(values: tuple[float, ...] | list[float]) -> str:
    return " ".join(map(repr, values))


def _flag(value: bool) -> str:
    return str(value).lower()
