"""From a command in physical units, as a fixed controller computes it, to a policy's outputs."""

import torch
from torch import Tensor, nn

from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.errors import InputError


def command_limits(task: Task) -> tuple[list[float], list[float]]:
    """The lowest and the highest value of each command."""
    actions = task.actions
    if not isinstance(actions, DiscreteActions):
        return actions.low, actions.high
    if actions.values is None:
        raise InputError(
            "A fixed controller takes the action nearest to its command, so the environment must "
            'state the physical value of each action in metadata["action_values"].'
        )
    return [min(actions.values)], [max(actions.values)]


class Actuator(nn.Module):
    """Commands [N, commands] to outputs [N, out_dim], by a map that is affine for either kind of action.

    The value v nearest to a command u is the one with the largest u v - v^2 / 2.
    """

    gain: Tensor
    offset: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        if isinstance(task.actions, DiscreteActions):
            gain = torch.tensor(task.actions.values, dtype=torch.float64)
            offset = -gain * gain / 2
        else:
            low, high = torch.tensor(command_limits(task), dtype=torch.float64)
            gain, offset = 2 / (high - low), -(high + low) / (high - low)
        self.register_buffer("gain", gain)
        self.register_buffer("offset", offset)

    def forward(self, commands: Tensor) -> Tensor:
        return commands * self.gain + self.offset
