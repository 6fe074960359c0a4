"""DENFIS as a Q-function (Shah and Gopal, 2013, on the model of Kasabov and Song, 2002).

Each rule is a cluster of points z = (x, a) in the unit cube, with a linear consequent. Only the m rules
nearest to z take part:

    D_j = |z - c_j| / sqrt(coordinates)        f_j = prod_i max(0, 1 - |z_i - c_ji| / (2 Dthr))
    Q(x, a) = sum_j f_j (b_j . (1, z)) / sum_j f_j,  and where no f_j is positive the nearest rule decides
"""

import math
from typing import Literal, NamedTuple, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.policies.linked import PARKED, LinkedRules, LinkedSettings
from fuzzy_rllib.settings import Count, Positive

TIE_BREAK = 1e-12
"""Added to D once per slot, so that the older of two equally near rules wins in torch, ONNX and C alike."""


class Neighbours(NamedTuple):
    """The rules that rate each choice, nearest first."""

    regressors: Tensor  # (1, z): [N, links, choices, 1 + coordinates]
    distances: Tensor  # D, to every slot: [N, links, choices, slots]
    slots: Tensor  # int64 [N, links, choices, m]
    firing: Tensor  # normalised: [N, links, choices, m]


class Denfis(LinkedRules):
    """Starts with every slot empty."""

    learned_buffers = ("centres", "radii", "consequents")

    radii: Tensor  # [links, slots]; clustering needs them, inference does not

    def __init__(self, task: Task, slots: int, levels: int, threshold: float, nearest: int) -> None:
        super().__init__(task, levels)
        self.threshold, self.nearest = threshold, nearest
        links, inputs = self.inputs.shape
        self.register_buffer("centres", self.low.new_full((links, inputs + 1, slots), PARKED))
        self.register_buffer("radii", self.low.new_zeros((links, slots)))
        self.register_buffer("consequents", self.low.new_zeros((links, inputs + 2, slots)))

    def regressors(self, x: Tensor) -> Tensor:
        """(1, x, a) for each choice, with a in [0, 1]: [N, links, choices, 1 + coordinates]."""
        states = x.unsqueeze(-2).expand(-1, -1, len(self.levels), -1)
        ones = torch.ones_like(states[..., :1])
        return torch.cat([ones, states, ones * (self.levels.unsqueeze(-1) + 1) / 2], -1)

    def distances(self, z: Tensor) -> Tensor:
        """D: [N, links, points, coordinates] -> [N, links, points, slots]."""
        gaps = z.unsqueeze(-1) - self.centres.unsqueeze(-3)
        return gaps.square().sum(-2).sqrt() / math.sqrt(z.shape[-1])

    def neighbours(self, x: Tensor) -> Neighbours:
        regressors = self.regressors(x)
        z = regressors[..., 1:]
        distances = self.distances(z)
        seniority = TIE_BREAK * torch.arange(distances.shape[-1], dtype=distances.dtype)
        slots = (distances + seniority).topk(self.nearest, largest=False).indices
        gaps = z.unsqueeze(-1) - _pick(self.centres, slots)  # [N, links, choices, coordinates, m]
        strength = (1 - gaps.abs() / (2 * self.threshold)).clamp(min=0).prod(-2)
        total = strength.sum(-1, keepdim=True)
        only_nearest = torch.arange(self.nearest) == 0
        firing = torch.where(total > 0, strength / total, only_nearest.to(total.dtype))
        return Neighbours(regressors, distances, slots, firing)

    def terms(self, near: Neighbours) -> Tensor:
        """Each neighbour's term in Q: [N, links, choices, m]."""
        return near.firing * (_pick(self.consequents, near.slots) * near.regressors.unsqueeze(-1)).sum(-2)

    def costs(self, x: Tensor) -> Tensor:
        return self.terms(self.neighbours(x)).sum(-1)

    def slot_costs(self, x: Tensor) -> Tensor:
        near = self.neighbours(x)
        return torch.zeros_like(near.distances).scatter(-1, near.slots, self.terms(near))

    def slot_firing(self, x: Tensor) -> Tensor:
        near = self.neighbours(x)
        firing = torch.zeros_like(near.distances).scatter(-1, near.slots, near.firing)
        chosen = self.terms(near).sum(-1).argmin(-1)
        return firing.take_along_dim(chosen[..., None, None], -2).squeeze(-2)


def _pick(table: Tensor, slots: Tensor) -> Tensor:
    """Columns of [links, rows, slots], for slots [N, links, choices, m]: [N, links, choices, rows, m]."""
    leading = (*slots.shape[:-1], table.shape[-2])
    return table.unsqueeze(-3).expand(*leading, -1).gather(-1, slots.unsqueeze(-2).expand(*leading, -1))


class DenfisSettings(LinkedSettings):
    """Evolving clusters of states and actions, each with a linear cost. Trained by `fuzzy_q`."""

    name: Literal["denfis"] = "denfis"
    threshold: Positive = Field(0.08, le=1)
    """Dthr, the largest radius of a cluster, as a share of the unit cube's diagonal."""
    nearest: Count = 3
    """m, how many of the nearest rules rate a choice."""
    max_rules: Count = 256
    """The most rules that one link may grow. After that only the existing ones learn."""

    @model_validator(mode="after")
    def _enough_slots(self) -> Self:
        if self.nearest > self.max_rules:
            raise ValueError(f"nearest ({self.nearest}) should be at most max_rules ({self.max_rules})")
        return self

    def slots(self, task: Task) -> int:
        return self.max_rules

    def build(self, task: Task) -> Denfis:
        return Denfis(task, self.max_rules, self.levels, self.threshold, self.nearest)
