"""A policy of the user's own."""

import torch
from torch import nn


class Squashed(nn.Module):
    def __init__(self, obs_dim: int, out_dim: int) -> None:
        super().__init__()
        self.linear = nn.Linear(obs_dim, out_dim)

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return self.linear(torch.tanh(obs))
