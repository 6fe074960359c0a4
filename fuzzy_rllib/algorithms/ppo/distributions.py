"""The action distributions of PPO, as functions of their inputs [N, width]."""

import math
from typing import Any

import numpy as np
from torch import Tensor

from fuzzy_rllib.envs.task import DiscreteActions, Task

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Categorical:
    def __init__(self, logits: Tensor) -> None:
        self.log_probs = logits.log_softmax(-1)

    @staticmethod
    def noise(stream: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return stream.gumbel(size=shape)

    def sample(self, noise: Tensor) -> Tensor:
        """The largest of the log-probabilities plus Gumbel noise is an exact draw."""
        return (self.log_probs + noise).argmax(-1)

    def logp(self, actions: Tensor) -> Tensor:
        return self.log_probs.gather(-1, actions[:, None]).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)


class DiagonalGaussian:
    def __init__(self, means_and_log_stds: Tensor) -> None:
        self.mean, self.log_std = means_and_log_stds.chunk(2, dim=-1)

    @staticmethod
    def noise(stream: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return stream.standard_normal(shape)

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * noise

    def logp(self, actions: Tensor) -> Tensor:
        distance = (actions - self.mean) * (-self.log_std).exp()
        return -(0.5 * distance * distance + self.log_std + _LOG_ROOT_TWO_PI).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 + _LOG_ROOT_TWO_PI).sum(-1)


def distribution_for(task: Task) -> Any:
    return Categorical if isinstance(task.actions, DiscreteActions) else DiagonalGaussian
