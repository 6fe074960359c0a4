"""The updates of `denfis`: an offline start from a teacher, then ECM and least squares at every step."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from fuzzy_rllib.algorithms.fuzzy_q import clustering, least_squares
from fuzzy_rllib.algorithms.fuzzy_q.learning import Learning, by_learner
from fuzzy_rllib.algorithms.fuzzy_q.settings import FuzzyQSettings
from fuzzy_rllib.policies.denfis import Denfis, DenfisSettings

BLOCK = 256
"""Samples whose distances are taken at once, which bounds the memory."""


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
    def __init__(
        self, policy: Denfis, structure: DenfisSettings, settings: FuzzyQSettings, seeds: Sequence[int]
    ) -> None:
        super().__init__(policy, structure, settings, seeds)
        self._radii = by_learner(policy.radii)
        learners, terms, slots = self._consequents.shape
        self.covariances = np.tile(least_squares.initial_covariance(terms), (learners, slots, 1, 1))

    def _act(self, x: Tensor, epsilon: float) -> Tensor:
        self._x, self._near = x, self.policy.neighbours(x)
        costs = self.policy.terms(self._near).sum(-1)
        choices = self._explore(costs.argmin(-1), epsilon)
        self._chosen = self._learners, by_learner(choices)
        self._cost = by_learner(costs)[self._chosen]
        return self._outputs(choices)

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
        opened = clustering.absorb(
            self._centres, self._radii, regressors[:, 1:], distances, self.policy.threshold
        )
        if opened is None:
            return before
        learner, slot = opened
        self._consequents[learner, :, slot] = self._consequents[learner, :, slots[learner, 0]]
        return self._of_choice(self.policy.neighbours(self._x))

    def _of_choice(self, near: Sequence[Tensor]) -> list[np.ndarray]:
        return [by_learner(values)[self._chosen] for values in near]
