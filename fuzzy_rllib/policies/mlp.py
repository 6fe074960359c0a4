"""The neural baseline."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from torch import nn

from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.scaling import InputScale
from fuzzy_rllib.settings import LayerWidths

Activation = Literal["relu", "tanh"]
_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}


def _orthogonal(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def mlp(
    scale: InputScale, widths: Sequence[int], activation: Activation, output_gain: float
) -> nn.Sequential:
    """A perceptron through `widths`, from the inputs to the outputs, initialised orthogonally."""
    layers: list[nn.Module] = [scale]
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [_orthogonal(inputs, outputs, math.sqrt(2)), _ACTIVATIONS[activation]()]
    return nn.Sequential(*layers, _orthogonal(widths[-2], widths[-1], output_gain))


class MLPSettings(PolicySettings):
    """A multilayer perceptron."""

    name: Literal["mlp"] = "mlp"
    hidden: LayerWidths = [64, 64]
    """Widths of the hidden layers; none gives a linear policy."""
    activation: Activation = "relu"
    """What follows each hidden layer."""
    scale_inputs: bool = True
    """Whether each input's range is mapped onto [-1, 1] first."""

    def build(self, task: Task) -> nn.Module:
        widths = [task.obs_dim, *self.hidden, task.out_dim]
        return mlp(InputScale(task, self.scale_inputs), widths, self.activation, output_gain=0.01)
