"""The updates of `fql` and `dfql`.

    delta = c + gamma V(x') - Q        q[j, a_j] += lr delta phi_j

In the blended form each rule picks its own a_j, Q = sum_j phi_j q[j, a_j] and V = sum_j phi_j min_a q[j, a].
In the discrete form all rules share the one choice.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from torch import Tensor

from fuzzy_rllib.algorithms.fuzzy_q import growth
from fuzzy_rllib.algorithms.fuzzy_q.learning import Learning, by_learner
from fuzzy_rllib.algorithms.fuzzy_q.settings import FuzzyQSettings
from fuzzy_rllib.policies.fql import HALF_HEIGHT, DFQLSettings, FuzzyQ

ERROR_WINDOW = 50
"""About how many updates a rule's mean squared TD error looks back over."""


class FQLLearning(Learning[FuzzyQ]):
    saved: ClassVar[tuple[str, ...]] = ()

    _chosen: tuple[np.ndarray, np.ndarray, np.ndarray | slice]
    """Indexes each rule's cost of its last choice in the consequents [learners, choices, slots]."""

    def _act(self, x: Tensor, epsilon: float) -> Tensor:
        policy = self.policy
        firing = self._firing_at(x)
        self._firing = by_learner(firing)
        if policy.blends:
            choices = self._explore(policy.cheapest_choices(), epsilon)
            self._chosen = self._learners[:, None], by_learner(choices), np.arange(choices.shape[-1])
            return policy.blend(firing, choices).sum(-1)
        choices = self._explore(policy.weigh(firing).sum(-1).argmin(-1), epsilon)
        self._chosen = self._learners, by_learner(choices), slice(None)
        return self._outputs(choices)

    def _firing_at(self, x: Tensor) -> Tensor:
        return self.policy.slot_firing(x)

    def _value(self, x: Tensor) -> Tensor:
        if self.policy.blends:
            return (self.policy.slot_firing(x) * self.policy.consequents.amin(-2)).sum(-1)
        return super()._value(x)

    def _update(self, targets: np.ndarray) -> np.ndarray:
        costs = self._consequents[self._chosen]  # [learners, slots]
        errors = targets - (self._firing * costs).sum(-1)
        self._consequents[self._chosen] = costs + self.lr * errors[:, None] * self._firing
        return errors


class DFQLLearning(FQLLearning):
    """Adds a rule where none fires above one half, or where the nearest one's TD error stays large."""

    saved = ("squared_errors",)

    def __init__(
        self, policy: FuzzyQ, structure: DFQLSettings, settings: FuzzyQSettings, seeds: Sequence[int]
    ) -> None:
        super().__init__(policy, structure, settings, seeds)
        self._widths = by_learner(policy.widths)
        self.squared_errors = np.zeros_like(self._centres[:, 0])  # xi: [learners, slots]

    def _firing_at(self, x: Tensor) -> Tensor:
        squared = self.policy.squared_distances(x)
        if self._grow(x, by_learner(squared)):
            return self.policy.slot_firing(x)
        return self.policy.normalise(squared)

    def _grow(self, x: Tensor, squared: np.ndarray) -> bool:
        nearest = self._learners, squared.argmin(-1)
        uncovered = squared[nearest] > HALF_HEIGHT**2
        wanting = np.flatnonzero(uncovered | (self.squared_errors[nearest] > self.structure.error_threshold))
        if not wanting.size:
            return False
        centres, new = growth.propose(
            self._centres[wanting], by_learner(x)[wanting], self.structure.set_distance
        )
        if not new.any():
            return False
        interpolated = by_learner(self.policy.costs(x))
        for learner, centre in zip(wanting[new], centres[new], strict=True):
            slot = growth.add_rule(self._centres[learner], self._widths[learner], centre)
            self._consequents[learner, :, slot] = interpolated[learner]
        return True

    def _update(self, targets: np.ndarray) -> np.ndarray:
        errors = super()._update(targets)
        self.squared_errors += (
            self._firing * ((errors * errors)[:, None] - self.squared_errors) / ERROR_WINDOW
        )
        return errors
