"""Two fixed controllers for plants with an inner loop of their own, such as the two-link arm."""

from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.settings import Positive


class Constant(nn.Module):
    outputs: Tensor  # [out_dim]

    def __init__(self, outputs: Tensor) -> None:
        super().__init__()
        self.register_buffer("outputs", outputs)

    def forward(self, obs: Tensor) -> Tensor:
        return torch.zeros_like(obs[:, :1]) + self.outputs.to(obs.dtype)


class Saturating(nn.Module):
    """u = limit clip(e / band, -1, 1) for each link."""

    errors: Tensor  # int64 [links]; where each link's e stands in the observation

    def __init__(self, errors: list[int], band: float) -> None:
        super().__init__()
        self.band = band
        self.register_buffer("errors", torch.tensor(errors))

    def forward(self, obs: Tensor) -> Tensor:
        return (obs[:, self.errors] / self.band).clamp(-1, 1)


class ZeroSettings(PolicySettings):
    """Always the continuous action 0. On the two-link arm that leaves the PD loop alone."""

    name: Literal["zero"] = "zero"

    learned: ClassVar[bool] = False

    def check(self, task: Task) -> None:
        if isinstance(task.actions, DiscreteActions):
            raise InputError("policy zero needs continuous actions, and this environment's are discrete")

    def build(self, task: Task) -> Constant:
        assert not isinstance(task.actions, DiscreteActions)
        low, high = torch.tensor([task.actions.low, task.actions.high], dtype=torch.float64)
        return Constant((low + high) / (low - high))


class SaturatingSettings(PolicySettings):
    """Each link's action follows its first input, the error, and reaches its bound at `band`."""

    name: Literal["saturating"] = "saturating"
    band: Positive = 0.01
    """The error at which the action saturates, in the input's own unit."""

    learned: ClassVar[bool] = False

    def check(self, task: Task) -> None:
        if not task.links:
            raise InputError(
                'policy saturating needs an environment that declares metadata["links"], '
                "such as fuzzy_rllib/TwoLinkArm-v0"
            )

    def build(self, task: Task) -> Saturating:
        return Saturating([inputs[0] for inputs in task.links], self.band)
