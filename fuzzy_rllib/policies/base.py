"""The contract of a policy: an `nn.Module` from raw observations [N, obs_dim] to outputs [N, out_dim]."""

from abc import abstractmethod
from typing import ClassVar

import torch
from torch import nn

from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.settings import Settings

MAX_RULES = 100_000


class PolicySettings(Settings):
    """The `policy` section of a sweep file; each policy has a subclass."""

    name: str

    learned: ClassVar[bool] = True
    """False for a fixed controller."""
    default_lr: ClassVar[float] = 1e-3
    """Adam moves each parameter by about this much per update, so the fewer they are, the more it must be."""

    @abstractmethod
    def build(self, task: Task) -> nn.Module:
        """A new policy, initialised from torch's global generator."""

    def outline(self, task: Task) -> nn.Module:
        """A policy to count and check, built without disturbing torch's global generator."""
        with torch.random.fork_rng(devices=[]):
            return self.build(task)

    def rule_count(self, task: Task) -> int | None:
        """How many rules the policy has, or may grow; None without rules. Allocates nothing."""
        return None

    def check(self, task: Task) -> None:
        """Raise `InputError` if this policy cannot serve the task."""

    def rules_in(self, policy: nn.Module, task: Task) -> int | None:
        """How many rules a trained policy ended with."""
        return self.rule_count(task)

    def parameters_in(self, policy: nn.Module) -> int:
        """How many numbers training sets."""
        return sum(parameter.numel() for parameter in policy.parameters() if parameter.requires_grad)
