"""The cycle that every fuzzy Q-learner follows: act, then learn from that one transition."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from fuzzy_rllib.algorithms.fuzzy_q.settings import FuzzyQSettings
from fuzzy_rllib.cohort.streams import uniforms
from fuzzy_rllib.policies.linked import LinkedRules

Rules = TypeVar("Rules", bound=LinkedRules)


def by_learner(values: Tensor) -> np.ndarray:
    """[seeds, links, ...] as [learners, ...], a view of a buffer. Small updates cost far less in NumPy."""
    array = values.numpy()
    return array.reshape(-1, *array.shape[2:])


class Learning(ABC, Generic[Rules]):
    """Trains one learner for each seed and link, all at once and each on its own.

    `policy` has its learned buffers stacked by seed, and they change in place. Every estimate comes from the
    policy's own inference. `structure` is the policy's settings.
    """

    saved: ClassVar[tuple[str, ...]] = ("_draws",)

    def __init__(self, policy: Rules, structure: Any, settings: FuzzyQSettings, seeds: Sequence[int]) -> None:
        self.policy = policy
        self.structure = structure
        self.settings = settings
        links, slots = policy.alive.shape[1:]
        self.lr = settings.lr or (0.3 if policy.blends else 1.0)
        self._draws = uniforms(seeds, "exploration", (links, slots) if policy.blends else (links,))
        self._centres = by_learner(policy.centres)
        self._consequents = by_learner(policy.consequents)
        self._learners = np.arange(len(self._centres))
        self._located = b"", torch.empty(0)

    def act(self, obs: np.ndarray, epsilon: float) -> Tensor:
        """Explore: observations [seeds, obs_dim] -> outputs [seeds, out_dim]."""
        return self._act(self._locate(obs), epsilon)

    def learn(self, rewards: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Update from what followed `act`. rewards: [seeds, links or 1]. Returns TD errors [seeds, links]."""
        future = self._value(self._locate(next_obs)).numpy()
        targets = self.settings.gamma * np.where(terminated[:, None], 0, future) - rewards
        return self._update(targets.ravel()).reshape(targets.shape)

    def rules_moved(self) -> None:
        """Call this after changing the policy's centres from outside."""

    @abstractmethod
    def _act(self, x: Tensor, epsilon: float) -> Tensor:
        """Choose at x [seeds, links, inputs], and keep what `_update` needs."""

    @abstractmethod
    def _update(self, targets: np.ndarray) -> np.ndarray:
        """Move the last choice's cost towards the targets [learners], and return the TD errors."""

    def _locate(self, obs: np.ndarray) -> Tensor:
        """x. A step mostly starts where the last one ended, and then gets the very same tensor."""
        if (key := obs.tobytes()) != self._located[0]:
            self._located = key, self.policy.locate(torch.from_numpy(obs))
        return self._located[1]

    def _value(self, x: Tensor) -> Tensor:
        """V(x): [seeds, links]."""
        return self.policy.costs(x).amin(-1)

    def _explore(self, cheapest: Tensor, epsilon: float) -> Tensor:
        """Replace each choice [seeds, ...] by a random one with probability epsilon, on its seed's stream."""
        draws = next(self._draws)
        choices, random = cheapest.numpy(), draws < epsilon
        choices[random] = draws[random] / epsilon * len(self.policy.levels)  # uniform again, below epsilon
        return cheapest

    def _outputs(self, choices: Tensor) -> Tensor:
        """Outputs that stand for one choice per link, [seeds, links]."""
        if self.policy.scores_actions:
            return (choices == torch.arange(len(self.policy.levels))).double()
        return self.policy.levels[choices]
