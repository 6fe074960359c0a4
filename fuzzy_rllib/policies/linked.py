"""What the fuzzy Q-learners share: a rule base for each link, which rates a few choices by their cost.

A link is one continuous action with the inputs that bear on it; a task with discrete actions is one link.
What training sets lives in buffers with a fixed number of rule slots, so a rule base that grows keeps its
shape. The inference broadcasts: with those buffers stacked by seed, row s of the input meets seed s.
"""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.rules import RuleBase

PARKED = 1e3
"""The centre of an empty slot. So far from the unit cube it never fires, and inference needs no mask."""


def link_inputs(task: Task) -> list[list[int]]:
    """The entries of the observation that each link reads: all of them, unless the environment says."""
    everything = list(range(task.obs_dim))
    if isinstance(task.actions, DiscreteActions):
        return [everything]
    return task.links or [everything] * task.out_dim


@dataclass(frozen=True)
class LinkTable:
    """The rules of one link, without its empty slots."""

    inputs: list[int]
    low: np.ndarray  # [inputs]; x = clip((obs[inputs] - low) / span, 0, 1)
    span: np.ndarray  # [inputs]
    rules: dict[str, np.ndarray]  # each learned buffer by name, with a row per rule


class LinkedRules(RuleBase):
    """Discrete actions are scored by minus their cost; a continuous action takes its cheapest level."""

    learned_buffers: ClassVar[tuple[str, ...]]
    """The buffers that training sets. Each is [links, ..., slots]."""
    blends = False
    """Whether a continuous action is a blend of what each rule picks, instead of one level."""

    inputs: Tensor  # int64 [links, inputs]
    low: Tensor  # [links, inputs]
    span: Tensor  # [links, inputs]
    levels: Tensor  # [choices], in [-1, 1]
    centres: Tensor  # [links, coordinates, slots]
    consequents: Tensor  # [links, terms, slots]

    def __init__(self, task: Task, levels: int) -> None:
        super().__init__()
        self.scores_actions = isinstance(task.actions, DiscreteActions)
        inputs = torch.tensor(link_inputs(task))
        # A plan builds policies before unbounded inputs have been measured.
        ranges = torch.tensor([entry.range or (-1, 1) for entry in task.inputs], dtype=torch.float64)
        spaced = np.linspace(-1, 1, task.out_dim if self.scores_actions else levels).tolist()
        if not self.scores_actions:
            spaced.sort(key=abs)  # argmin takes the first of equals, so ties go to the gentlest level
        self.register_buffer("inputs", inputs)
        self.register_buffer("low", ranges[inputs, 0])
        self.register_buffer("span", ranges[inputs, 1] - ranges[inputs, 0])
        self.register_buffer("levels", torch.tensor(spaced, dtype=torch.float64))

    def locate(self, obs: Tensor) -> Tensor:
        """Each link's place x in its unit cube: [N, obs_dim] -> [N, links, inputs]."""
        return ((obs[:, self.inputs] - self.low) / self.span).clamp(0, 1)

    @abstractmethod
    def costs(self, x: Tensor) -> Tensor:
        """Q(x, a), the discounted cost of each choice: [N, links, choices]."""

    @abstractmethod
    def slot_firing(self, x: Tensor) -> Tensor:
        """Each slot's normalised firing behind the choice that its link makes: [N, links, slots]."""

    @abstractmethod
    def slot_costs(self, x: Tensor) -> Tensor:
        """Each slot's term in `costs`: [N, links, choices, slots]."""

    def forward(self, obs: Tensor) -> Tensor:
        return self.outputs(self.locate(obs)).to(obs.dtype)

    def outputs(self, x: Tensor) -> Tensor:
        """[N, links, inputs] -> [N, out_dim]."""
        costs = self.costs(x)
        return -costs[:, 0] if self.scores_actions else self.levels[costs.argmin(-1)]

    def slot_outputs(self, x: Tensor) -> Tensor:
        """Each slot's share of its link's continuous action: [N, links, slots]."""
        return self.slot_firing(x) * self.outputs(x).unsqueeze(-1)

    @property
    def alive(self) -> Tensor:
        """Which slots hold a rule: bool [links, slots]. Rules are numbered in this order, link by link."""
        return self.centres[..., 0, :] < PARKED

    def firing(self, obs: Tensor) -> Tensor:
        """[N, rules]. Every link holds an equal part of the total of one."""
        return (self.slot_firing(self.locate(obs))[:, self.alive] / len(self.inputs)).to(obs.dtype)

    def contributions(self, obs: Tensor) -> Tensor:
        """[N, rules, out_dim]. Where a link picks one level, its rules share that level by their firing."""
        x = self.locate(obs)
        if self.scores_actions:
            shares = -self.slot_costs(x).mT
        else:
            shares = self.slot_outputs(x).unsqueeze(-1) * torch.eye(len(self.inputs)).unsqueeze(1)
        return shares[:, self.alive].to(obs.dtype)

    def subset(self, indices: Sequence[int] | Tensor) -> Self:
        """A copy with only these rules. A link that is left with none finds all its choices equal."""
        link, slot = self.alive.nonzero()[torch.as_tensor(indices, dtype=torch.int64)].T
        dropped = torch.ones_like(self.alive)
        dropped[link, slot] = False
        smaller = copy.deepcopy(self)
        smaller.centres.masked_fill_(dropped.unsqueeze(1), PARKED)
        smaller.consequents.masked_fill_(dropped.unsqueeze(1), 0)
        return smaller

    def tables(self) -> list[LinkTable]:
        """The rules as plain arrays, link by link."""
        return [
            LinkTable(
                self.inputs[link].tolist(),
                self.low[link].numpy(),
                self.span[link].numpy(),
                {name: self.get_buffer(name)[link, ..., alive].numpy().T for name in self.learned_buffers},
            )
            for link, alive in enumerate(self.alive)
        ]


class LinkedSettings(PolicySettings):
    """The settings that `fql`, `dfql` and `denfis` share."""

    levels: int = Field(3, ge=2, le=101)
    """How many evenly spaced values of a continuous action a link chooses between."""

    @abstractmethod
    def slots(self, task: Task) -> int:
        """The most rules that one link can have."""

    def rule_count(self, task: Task) -> int:
        return len(link_inputs(task)) * self.slots(task)

    def check(self, task: Task) -> None:
        if len({len(inputs) for inputs in link_inputs(task)}) > 1:
            raise InputError(
                f"policy {self.name} needs the same number of inputs in every link, "
                f"but the environment's links are {task.links}"
            )

    def rules_in(self, policy: nn.Module, task: Task) -> int:
        assert isinstance(policy, LinkedRules)
        return int(policy.alive.sum())

    def parameters_in(self, policy: nn.Module) -> int:
        assert isinstance(policy, LinkedRules)
        learned = sum(policy.get_buffer(name).numel() for name in policy.learned_buffers)
        if not policy.alive.any():  # untrained, so count the most that training may set
            return learned
        return learned // policy.alive.numel() * int(policy.alive.sum())
