"""Any rule base of this package written out as plain data, in the units of its inputs and actions.

Every format of a bundle is generated from this one form, and pruning edits it. Reading it needs no torch.
"""

from collections.abc import Collection
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from fuzzy_rllib.envs.task import ContinuousActions, DiscreteActions

MIN_MEMBERSHIP = 1e-12
"""What a triangle gives outside its base, so that some rule always fires."""
TIE_BREAK = 1e-12
"""Added to a rule's distance once for each rule before it, so that the earlier of two equals is nearer."""

Readout = Literal["scores", "values", "levels", "nearest_value"]
"""How the groups' outputs become an action.

scores          one output per discrete action; the first of the highest wins
values          one output per continuous action, clipped to its bounds
levels          each group scores the `choices` of one continuous action, and takes the first of the highest
nearest_value   one output, a command; the discrete action whose value is nearest to it wins
"""


class FuzzySet(BaseModel):
    label: str
    centre: float
    width: float
    """A Gaussian's standard deviation, or half a triangle's base."""


class Variable(BaseModel):
    """Something that rules speak of."""

    name: str
    unit: str = ""
    source: int | None
    """Its place in the observation, or in the network's features. None is the choice that is being rated."""
    range: tuple[float, float]
    """What the sets are meant to cover. Beyond it, triangles keep the membership they have at its ends."""
    limits: tuple[float, float] | None = None
    """The value is clipped to these before any rule sees it."""
    sets: list[FuzzySet]
    """In ascending order."""


class Rule(BaseModel):
    number: int
    """Counts from 1 through all groups, and stays the same after pruning."""
    premise: list[int]
    """For each variable, the index of its set."""
    consequent: list[list[float]]
    """For each output, a constant and then, in a first-order rule, a slope for each variable."""


class RuleGroup(BaseModel):
    """Rules whose firing is normalised together. All groups have as many variables and outputs."""

    variables: list[Variable]
    outputs: list[str]
    """What each consequent is called."""
    choices: list[float] = []
    """The levels or actions that this group picks from."""
    rules: list[Rule]

    def premises(self) -> tuple[np.ndarray, np.ndarray]:
        """The centres and the widths, each [rules, variables]."""
        chosen = np.array([rule.premise for rule in self.rules])
        tables = [np.array([(each.centre, each.width) for each in entry.sets]) for entry in self.variables]
        pairs = np.stack([table[column] for table, column in zip(tables, chosen.T, strict=True)], axis=1)
        return pairs[..., 0], pairs[..., 1]

    def consequents(self) -> np.ndarray:
        """[rules, outputs, terms]."""
        return np.array([rule.consequent for rule in self.rules])

    def measured(self) -> list[Variable]:
        """The variables that come from the observation: all but the choice, which is last."""
        return [variable for variable in self.variables if variable.source is not None]

    def keeping(self, numbers: Collection[int]) -> Self:
        """Only these rules, and only the sets that they use."""
        rules = [rule for rule in self.rules if rule.number in numbers]
        variables, premises = [], []
        for variable, column in zip(
            self.variables, np.array([rule.premise for rule in rules]).T, strict=True
        ):
            used, renumbered = np.unique(column, return_inverse=True)
            variables.append(variable.model_copy(update={"sets": [variable.sets[index] for index in used]}))
            premises.append(renumbered)
        rules = [
            rule.model_copy(update={"premise": premise})
            for rule, premise in zip(rules, np.transpose(premises).tolist(), strict=True)
        ]
        return self.model_copy(update={"variables": variables, "rules": rules})


class Layer(BaseModel):
    weights: list[list[float]]  # [outputs, inputs]
    biases: list[float]
    relu: bool


class Network(BaseModel):
    """What ANFIS puts in front of its rules."""

    limits: list[tuple[float, float]]
    """Each entry of the observation is clipped to these first."""
    layers: list[Layer]


class RuleSystem(BaseModel):
    """AND is the product, and each group's output is the mean of its consequents, weighted by firing."""

    obs_dim: int
    actions: DiscreteActions | ContinuousActions
    readout: Readout
    shape: Literal["gaussian", "triangular"]
    nearest: int | None = None
    """As in DENFIS: only this many rules, the nearest by distance in widths, rate each choice. Their
    triangles end at 0, and where none of them fires the nearest decides."""
    groups: list[RuleGroup]
    network: Network | None = None

    @property
    def numbers(self) -> list[int]:
        """Of all rules, group by group."""
        return [rule.number for group in self.groups for rule in group.rules]

    def keeping(self, numbers: Collection[int]) -> Self:
        """Only these rules, which must include one of every group. Their firing is normalised anew."""
        return self.model_copy(update={"groups": [group.keeping(set(numbers)) for group in self.groups]})
