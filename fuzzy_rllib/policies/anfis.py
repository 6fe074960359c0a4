"""ANFIS: first-order fuzzy rules on the features of a neural network.

Shankar, Louw and Cohen (arXiv 2507.01039) give the layers and the initial values, but not how the features
reach the rules. Both readings are here.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.consequents import blend, shares
from fuzzy_rllib.policies.rules import RuleBase
from fuzzy_rllib.policies.scaling import InputScale
from fuzzy_rllib.policies.sets import SetShape, log_membership, widths_from
from fuzzy_rllib.settings import Count, LayerWidths, Positive


def _feature_layers(widths: Sequence[int]) -> list[nn.Module]:
    return [layer for sizes in pairwise(widths) for layer in (nn.Linear(*sizes), nn.ReLU())]


def _initial_premises(*shape: int) -> tuple[nn.Parameter, nn.Parameter]:
    """Centres N(0, 0.1^2), and the logarithms of widths 0.25 + 0.5 U(0, 1)."""
    return nn.Parameter(0.1 * torch.randn(shape)), nn.Parameter((0.25 + 0.5 * torch.rand(shape)).log())


class PerOutputANFIS(RuleBase):
    """The network ends in one scalar h_a per output, and each output has rules of its own on that scalar:

        y_a = sum_r normalised(mu_ar(h_a)) (p_ar h_a + b_ar)

    As a rule base it has out_dim x rules rules, output by output, and the outputs share the firing equally.
    """

    def __init__(self, settings: "ANFISSettings", task: Task) -> None:
        super().__init__()
        self.sets = settings.sets
        self.scale = InputScale(task, settings.scale_inputs)
        self.features = nn.Sequential(
            *_feature_layers([task.obs_dim, *settings.hidden]), nn.Linear(settings.hidden[-1], task.out_dim)
        )
        shape = (task.out_dim, settings.rules)
        self.centres, self.log_widths = _initial_premises(*shape)
        self.slopes = nn.Parameter(settings.consequent_std * torch.randn(shape))
        self.intercepts = nn.Parameter(settings.consequent_std * torch.randn(shape))

    def _rules(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """Each rule's normalised firing and its consequent's value, both [N, out_dim, rules]."""
        h = self.features(self.scale(obs))[:, :, None]
        firing = log_membership(self.sets, h, self.centres, widths_from(self.log_widths)).softmax(-1)
        return firing, self.slopes * h + self.intercepts

    def forward(self, obs: Tensor) -> Tensor:
        firing, values = self._rules(obs)
        return (firing * values).sum(-1)

    def firing(self, obs: Tensor) -> Tensor:
        return self._rules(obs)[0].flatten(1) / len(self.centres)

    def contributions(self, obs: Tensor) -> Tensor:
        firing, values = self._rules(obs)
        return torch.diag_embed((firing * values).mT, dim1=1, dim2=3).flatten(1, 2)


class FeatureANFIS(RuleBase):
    """Each rule has a fuzzy set on every feature f of the last hidden layer, and a linear consequent:

    y = sum_r normalised(prod_i mu_ri(f_i)) (b_r + a_r . f)
    """

    def __init__(self, settings: "ANFISSettings", task: Task) -> None:
        super().__init__()
        self.sets = settings.sets
        self.scale = InputScale(task, settings.scale_inputs)
        self.features = nn.Sequential(*_feature_layers([task.obs_dim, *settings.hidden]))
        self.centres, self.log_widths = _initial_premises(settings.rules, settings.hidden[-1])
        shape = (settings.rules, task.out_dim, 1 + settings.hidden[-1])
        self.consequents = nn.Parameter(settings.consequent_std * torch.randn(shape))

    def _firing(self, f: Tensor) -> Tensor:
        widths = widths_from(self.log_widths)
        if self.sets != "gaussian":
            return log_membership(self.sets, f[:, None], self.centres, widths).sum(-1).softmax(-1)
        # sum_i -(f - c)^2 / (2 w^2), multiplied out: two matrix products and no [N, rules, features] tensor.
        precision = 1 / (widths * widths)
        pull = precision * self.centres
        return (f @ pull.T - 0.5 * ((f * f) @ precision.T + (pull * self.centres).sum(-1))).softmax(-1)

    def forward(self, obs: Tensor) -> Tensor:
        f = self.features(self.scale(obs))
        return blend(self._firing(f), self.consequents, f)

    def firing(self, obs: Tensor) -> Tensor:
        return self._firing(self.features(self.scale(obs)))

    def contributions(self, obs: Tensor) -> Tensor:
        f = self.features(self.scale(obs))
        return shares(self._firing(f), self.consequents, f)


class ANFISSettings(PolicySettings):
    """Rules on learned features. They do not speak of the physical inputs; for that, use `tsk`."""

    name: Literal["anfis"] = "anfis"
    rules: Count = 16
    """How many rules; under the `per_output` reading, for each output."""
    reading: Literal["per_output", "features"] = "per_output"
    """`per_output`: rules on one learned scalar per output. `features`: rules on the last hidden layer."""
    hidden: LayerWidths = Field([128, 127], min_length=1)
    """Widths of the ReLU layers in front of the rules."""
    sets: SetShape = "gaussian"
    """The shape of the fuzzy sets."""
    consequent_std: Positive = 2.0
    """Standard deviation of the initial consequents."""
    scale_inputs: bool = True
    """Whether each input's range is mapped onto [-1, 1] first."""

    def rule_count(self, task: Task) -> int:
        return self.rules

    def build(self, task: Task) -> RuleBase:
        return (PerOutputANFIS if self.reading == "per_output" else FeatureANFIS)(self, task)
