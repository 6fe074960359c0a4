"""Input scaling, kept inside the policy so that every export carries it."""

import torch
from torch import Tensor, nn

from fuzzy_rllib.envs.task import Task

INPUT_LIMIT = 1e6
"""Scaled inputs are clipped here, so that their squares and products stay finite in float32."""


class InputScale(nn.Module):
    """Maps each input's range onto [-1, 1]. An input without a range, or any if not `enabled`, is kept."""

    centre: Tensor  # [obs_dim]
    radius: Tensor  # [obs_dim]

    def __init__(self, task: Task, enabled: bool = True) -> None:
        super().__init__()
        ranges = [entry.range if enabled and entry.range else (-1.0, 1.0) for entry in task.inputs]
        self.register_buffer("centre", torch.tensor([(low + high) / 2 for low, high in ranges]))
        self.register_buffer("radius", torch.tensor([(high - low) / 2 for low, high in ranges]))

    def forward(self, obs: Tensor) -> Tensor:
        return ((obs - self.centre) / self.radius).clamp(-INPUT_LIMIT, INPUT_LIMIT)
