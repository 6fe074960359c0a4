"""Rules in words. The text is plain: each format escapes it in its own way."""

from itertools import groupby
from typing import Literal

import numpy as np
from pydantic import BaseModel

from fuzzy_rllib.deploy.rule_system import FuzzySet, Rule, RuleGroup, RuleSystem, Variable
from fuzzy_rllib.envs.task import ContinuousActions, DiscreteActions

_LABELS = {
    2: ["low", "high"],
    3: ["low", "medium", "high"],
    4: ["very low", "low", "high", "very high"],
    5: ["very low", "low", "medium", "high", "very high"],
    6: ["lowest", "very low", "low", "high", "very high", "highest"],
    7: ["lowest", "very low", "low", "medium", "high", "very high", "highest"],
}
ANY = "any"
ANY_WIDTH = 1000
"""In ranges of the variable."""
MOST_CONDITIONS = 24
"""A rule on more variables than this, as ANFIS has on its last hidden layer, is cut short in words."""


class RuleText(BaseModel):
    number: int
    conditions: list[str]
    """Joined by AND. None at all means that the rule always applies."""
    conclusions: list[str]

    def __str__(self) -> str:
        start = f"IF {' AND '.join(self.conditions)} THEN" if self.conditions else "ALWAYS"
        return f"{start} {', '.join(self.conclusions)}"


class RuleListing(BaseModel):
    """A rule base as a report shows it."""

    format_version: Literal[1] = 1
    count: int
    notes: list[str]
    """How to read the rules."""
    rules: list[RuleText]
    """The first of them; fewer than `count` in a large rule base."""


def set_labels(centres: np.ndarray, widths: np.ndarray, ends: tuple[float, float]) -> list[str]:
    """Names for a variable's sets. One that all rules share, or that holds every value alike, is `any`."""
    telling = (widths < ANY_WIDTH * (ends[1] - ends[0] or 1)) & (len(centres) > 1)
    names = iter(labels(centres[telling], ends))
    return [next(names) if tells else ANY for tells in telling]


def labels(centres: np.ndarray, ends: tuple[float, float]) -> list[str]:
    """Names for sets with these ascending centres, by where they lie between the ends of the range.

    Evenly spread sets get a word each. Sets that share a zone are numbered within it, from low to high.
    """
    place = ((centres - ends[0]) / (ends[1] - ends[0] or 1)).clip(0, 1)
    if len(centres) in _LABELS and (np.rint(place * (len(centres) - 1)) == range(len(centres))).all():
        return _LABELS[len(centres)]
    zones = _LABELS[5 if len(centres) <= 5 else 7]
    names = []
    for zone, members in groupby(np.rint(place * (len(zones) - 1)).astype(int)):
        size = len(list(members))
        names += [f"{zones[zone]} {rank}" for rank in range(1, size + 1)] if size > 1 else [zones[zone]]
    return names


def named_sets(variable: Variable) -> list[FuzzySet]:
    """Those that rules mention. The others hold for every value, or for every rule alike."""
    return [each for each in variable.sets if each.label != ANY] if len(variable.sets) > 1 else []


def with_unit(value: float, unit: str) -> str:
    return f"{value + 0.0:.4g} {unit}".rstrip()  # adding zero turns -0 into 0


def action_names(actions: DiscreteActions | ContinuousActions) -> list[str]:
    """One name for each entry of the action."""
    if isinstance(actions, DiscreteActions) or len(actions.low) == 1:
        return ["action"]
    return [f"action {index}" for index in range(len(actions.low))]


def choice_names(actions: DiscreteActions) -> list[str]:
    if actions.values is None:
        return [f"action {actions.start + index}" for index in range(actions.count)]
    return [with_unit(value, actions.unit) for value in actions.values]


def score_names(actions: DiscreteActions) -> list[str]:
    return [f"score({name})" for name in choice_names(actions)]


def output_names(system: RuleSystem) -> list[str]:
    """Of all groups' outputs side by side. A group that rates choices has an output for each."""
    if not system.nearest:
        return [name for group in system.groups for name in group.outputs]
    if isinstance(system.actions, DiscreteActions):
        return score_names(system.actions)
    names = zip(action_names(system.actions), system.groups, strict=True)
    return [
        level_score_name(name, level, system.actions.unit) for name, group in names for level in group.choices
    ]


def level_score_name(action: str, level: float, unit: str) -> str:
    return f"score({action} = {with_unit(level, unit)})"


def rule_texts(system: RuleSystem, limit: int | None = None, centres: bool = True) -> list[RuleText]:
    unit = system.actions.unit if system.readout in ("values", "nearest_value") else ""
    rules = [(group, rule) for group in system.groups for rule in group.rules]
    return [_text(group, rule, unit, centres) for group, rule in rules[:limit]]


def listing(system: RuleSystem, limit: int) -> RuleListing:
    return RuleListing(count=len(system.numbers), notes=notes(system), rules=rule_texts(system, limit))


def notes(system: RuleSystem) -> list[str]:
    """What a reader must know to get from the rules to the action."""
    said = []
    if system.network:
        said.append(
            "These rules act on features that a neural network computes from the observation, not on the "
            "physical inputs, so they do not say what the policy does in physical terms."
        )
    if system.nearest:
        said.append(
            f"Each possible action is scored by the {system.nearest} rules nearest to the observation and "
            "that action: the mean of their scores, each weighted by the product of its memberships. Where "
            "none of them fires, the nearest rule decides."
        )
    else:
        said.append(
            "A rule fires as strongly as the product of its memberships, and each output is the mean of the "
            "rules' conclusions about it, weighted by their firing."
        )
    said.append(
        {
            "scores": "The action with the highest score is taken.",
            "levels": "Each action takes the level with the highest score.",
            "values": "The action is then clipped to its bounds.",
            "nearest_value": "The available action that is nearest to this value is taken.",
        }[system.readout]
    )
    if any(len(group.rules) > 1 for group in system.groups):
        said.append(
            "A label says where a set is centred within the span that its input's sets are meant to cover; "
            "sets that share one are numbered."
        )
    return said


def _text(group: RuleGroup, rule: Rule, unit: str, centres: bool) -> RuleText:
    conditions = []
    for variable, index in zip(group.variables, rule.premise, strict=True):
        if len(variable.sets) > 1 and (chosen := variable.sets[index]).label != ANY:
            near = f" (near {with_unit(chosen.centre, variable.unit)})" if centres else ""
            conditions.append(f"{variable.name} is {chosen.label}{near}")
    if len(conditions) > MOST_CONDITIONS:
        conditions[3:] = [f"{len(conditions) - 3} more conditions"]
    conclusions = [
        f"{name} = {_formula(terms, group.variables, unit)}"
        for name, terms in zip(group.outputs, rule.consequent, strict=True)
    ]
    return RuleText(number=rule.number, conditions=conditions, conclusions=conclusions)


def _formula(terms: list[float], variables: list[Variable], unit: str) -> str:
    constant, *slopes = terms
    parts = [
        f"{'-' if slope < 0 else '+'} {abs(slope):.4g} \N{MIDDLE DOT} {variable.name}"
        for slope, variable in zip(slopes, variables, strict=False)
        if slope
    ]
    if not parts:
        return with_unit(constant, unit)
    if len(parts) > MOST_CONDITIONS:
        parts[3:] = [f"+ {len(parts) - 3} more terms"]
    formula = " ".join([with_unit(constant, ""), *parts])
    return f"({formula}) {unit}" if unit else formula
