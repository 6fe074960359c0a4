"""What every fuzzy policy can say about a decision."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class RuleBase(nn.Module, ABC):
    """A policy whose output is a sum over rules. Both methods take raw observations [N, obs_dim]."""

    @abstractmethod
    def firing(self, obs: Tensor) -> Tensor:
        """How strongly each rule fires, [N, rules]. Each row sums to 1."""

    @abstractmethod
    def contributions(self, obs: Tensor) -> Tensor:
        """Each rule's exact share of the output, [N, rules, out_dim]. Their sum over rules is the output."""
