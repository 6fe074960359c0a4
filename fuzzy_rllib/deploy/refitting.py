"""Fitting the consequents of the rules that stay, so that they make up for the rules that went."""

import numpy as np

from fuzzy_rllib.deploy.inference import Inference
from fuzzy_rllib.deploy.rule_system import RuleSystem

MOST_COEFFICIENTS = 1024
"""For one output of a group. A larger group still has rules to spare, and is left as it is."""
RIDGE = 1e-6
"""The pull towards the present consequents, which keeps those of a rule that hardly fires."""


def refitted(system: RuleSystem, original: Inference, states: np.ndarray) -> RuleSystem:
    """The consequents that come closest to the original's outputs at these states, by least squares."""
    if max(group.consequents()[:, 0].size for group in system.groups) > MOST_COEFFICIENTS:
        return system
    rules = Inference(system)
    errors = np.split(original.outputs(states) - rules.outputs(states), len(system.groups), axis=1)
    groups = []
    for group, part, x, error in zip(
        system.groups, rules.shares(states), rules.variables(states), errors, strict=True
    ):
        consequents = group.consequents()
        terms = np.column_stack([np.ones(len(x)), x])[:, : consequents.shape[-1]]
        sizes = np.sqrt((terms**2).mean(axis=0)) + 1e-12  # so that the ridge does not depend on units
        design = (part.firing[:, :, None] * (terms / sizes)[:, None]).reshape(len(x), -1)
        change = np.linalg.solve(
            design.T @ design + RIDGE * len(x) * np.eye(design.shape[1]), design.T @ error
        )
        consequents += change.reshape(len(consequents), len(sizes), -1).swapaxes(1, 2) / sizes
        fitted = [
            rule.model_copy(update={"consequent": consequent})
            for rule, consequent in zip(group.rules, consequents.tolist(), strict=True)
        ]
        groups.append(group.model_copy(update={"rules": fitted}))
    return system.model_copy(update={"groups": groups})
