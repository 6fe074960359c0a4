"""A Takagi-Sugeno-Kang rule base on the observation itself, with fuzzy sets of its own for every rule."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.consequents import blend, shares, small_consequents
from fuzzy_rllib.policies.rules import RuleBase
from fuzzy_rllib.policies.scaling import InputScale
from fuzzy_rllib.policies.sets import SetShape, log_membership, widths_from
from fuzzy_rllib.settings import Count, CountFromZero


class TSK(RuleBase):
    """Rule r reads: IF x_1 is A_r1 AND ... AND x_d is A_rd THEN y = b_r + a_r . x.

    x is the scaled observation, AND is the product, and the output is the firing-weighted mean of the y.
    """

    def __init__(
        self,
        scale: InputScale,
        sets: SetShape,
        centres: Tensor,  # [rules, obs_dim]
        log_widths: Tensor,  # [rules, obs_dim]
        consequents: Tensor,  # [rules, out_dim, terms]
    ) -> None:
        super().__init__()
        self.scale = scale
        self.sets = sets
        self.centres = nn.Parameter(centres.detach().clone())
        self.log_widths = nn.Parameter(log_widths.detach().clone())
        self.consequents = nn.Parameter(consequents.detach().clone())

    def _firing(self, x: Tensor) -> Tensor:
        memberships = log_membership(self.sets, x[:, None], self.centres, widths_from(self.log_widths))
        return memberships.sum(-1).softmax(-1)

    def forward(self, obs: Tensor) -> Tensor:
        x = self.scale(obs)
        return blend(self._firing(x), self.consequents, x)

    def firing(self, obs: Tensor) -> Tensor:
        return self._firing(self.scale(obs))

    def contributions(self, obs: Tensor) -> Tensor:
        return shares(self.firing(obs), self.consequents, self.scale(obs))

    def as_tsk(self) -> "TSK":
        return self

    def subset(self, rules: Sequence[int]) -> "TSK":
        """These rules alone; their firing is normalised anew."""
        kept = list(rules)
        return TSK(self.scale, self.sets, self.centres[kept], self.log_widths[kept], self.consequents[kept])


class TSKSettings(PolicySettings):
    """A few rules on the observation, with learned premises. One first-order rule is a linear policy."""

    name: Literal["tsk"] = "tsk"
    rules: Count = 4
    """How many rules."""
    order: CountFromZero = Field(1, le=1)
    """0: each rule outputs constants. 1: each rule outputs linear functions of the inputs."""
    sets: SetShape = "gaussian"
    """The shape of the fuzzy sets."""

    default_lr = 0.01

    def rule_count(self, task: Task) -> int:
        return self.rules

    def build(self, task: Task) -> TSK:
        shape = (self.rules, task.obs_dim)
        # Squared distances add up over inputs, so Gaussians widen with their number to keep all rules alive.
        width = 0.25 * math.sqrt(task.obs_dim) if self.sets == "gaussian" else 1.5
        return TSK(
            InputScale(task),
            self.sets,
            centres=torch.rand(shape) - 0.5,
            log_widths=torch.full(shape, math.log(width)),
            consequents=small_consequents(self.rules, task.out_dim, task.obs_dim, self.order),
        )
