"""The updates of `denfis`: an offline start from a teacher, then ECM and least squares at every step."""

import copy
import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from fuzzy_rllib.algorithms.fuzzy_q import clustering, least_squares
from fuzzy_rllib.algorithms.fuzzy_q.learning import Learning, by_learner
from fuzzy_rllib.algorithms.fuzzy_q.settings import FuzzyQSettings
from fuzzy_rllib.policies.denfis import Denfis, DenfisSettings, Neighbours

BLOCK = 256
"""Samples whose distances are taken at once, which bounds the memory."""
SLOT_BLOCK = 32
"""Slots are searched in whole blocks: torch sums a ragged tail in another order, coupling the seeds."""


def start_offline(policy: Denfis, obs: Tensor, costs: Tensor) -> None:
    """Give one seed's empty policy its first rules, from observations [N, obs_dim] and their costs.

    Every pair of a state and a choice is clustered once. Each rule is then fitted to the costs
    [N, links, choices] within twice the threshold of its centre, with weights 1 - D.
    """
    regressors = (
        policy.regressors(policy.locate(obs)).transpose(0, 1).flatten(1, 2)
    )  # [links, samples, terms]
    centres, radii = policy.centres.numpy(), policy.radii.numpy()
    for z in regressors[..., 1:].split(1, dim=1):
        clustering.absorb(
            centres, radii, z[:, 0].numpy(), policy.distances(z)[:, 0].numpy(), policy.threshold
        )

    used = int(policy.alive.sum(-1).max())
    blocks = [policy.distances(z)[..., :used].numpy().copy() for z in regressors[..., 1:].split(BLOCK, dim=1)]
    distances = np.concatenate(blocks, axis=1)  # [links, samples, used slots]
    weights = np.where(distances <= 2 * policy.threshold, 1 - distances, 0)
    targets = costs.transpose(0, 1).flatten(1).numpy()
    for link, slot in policy.alive.nonzero().tolist():
        policy.consequents.numpy()[link, :, slot] = least_squares.fit(
            regressors[link].numpy(), targets[link], weights[link, :, slot]
        )


class DenfisLearning(Learning[Denfis]):
    """Most of a step is the search for the nearest rules, so that skips empty slots and is not repeated."""

    saved = ("covariances",)

    def __init__(
        self, policy: Denfis, structure: DenfisSettings, settings: FuzzyQSettings, seeds: Sequence[int]
    ) -> None:
        super().__init__(policy, structure, settings, seeds)
        self._radii = by_learner(policy.radii)
        learners, terms, slots = self._consequents.shape
        self.covariances = np.tile(least_squares.initial_covariance(terms), (learners, slots, 1, 1))
        self._searcher = copy.deepcopy(policy)
        self.rules_moved()

    def rules_moved(self) -> None:
        needed = max(int(self.policy.alive.sum(-1).max()) + 1, self.policy.nearest)
        self._searched = math.ceil(needed / SLOT_BLOCK) * SLOT_BLOCK
        self._searcher.centres = self.policy.centres[..., : self._searched]
        self._last_search: tuple[Tensor, Neighbours] | None = None

    def _neighbours(self, x: Tensor) -> Neighbours:
        if self._last_search is None or x is not self._last_search[0]:
            self._last_search = x, self._searcher.neighbours(x)
        return self._last_search[1]

    def _act(self, x: Tensor, epsilon: float) -> Tensor:
        self._x, self._near = x, self._neighbours(x)
        costs = self.policy.terms(self._near).sum(-1)
        choices = self._explore(costs.argmin(-1), epsilon)
        self._chosen = self._learners, by_learner(choices)
        self._cost = by_learner(costs)[self._chosen]
        return self._outputs(choices)

    def _value(self, x: Tensor) -> Tensor:
        return self.policy.terms(self._neighbours(x)).sum(-1).amin(-1)

    def _update(self, targets: np.ndarray) -> np.ndarray:
        errors = targets - self._cost
        regressors, distances, slots, firing = self._cluster()
        learner, rank = np.nonzero(firing > 0)
        slot = slots[learner, rank]
        self._consequents[learner, :, slot], self.covariances[learner, slot] = least_squares.update(
            self._consequents[learner, :, slot],
            self.covariances[learner, slot],
            regressors[learner],
            (self._cost + self.lr * errors)[learner],
            1 - distances[learner, slot],
            self.settings.forgetting,
            self.settings.drift,
        )
        return errors

    def _cluster(self) -> list[np.ndarray]:
        """Give ECM the last state and choice, and return their `Neighbours` afterwards, by learner."""
        before = regressors, distances, slots, _ = self._of_choice(self._near)
        centres, radii = self._centres[..., : self._searched], self._radii[:, : self._searched]
        opened = clustering.absorb(centres, radii, regressors[:, 1:], distances, self.policy.threshold)
        if opened is None:
            return before
        learner, slot = opened
        self._consequents[learner, :, slot] = self._consequents[learner, :, slots[learner, 0]]
        self.rules_moved()
        return self._of_choice(self._neighbours(self._x))

    def _of_choice(self, near: Sequence[Tensor]) -> list[np.ndarray]:
        return [by_learner(values)[self._chosen] for values in near]
