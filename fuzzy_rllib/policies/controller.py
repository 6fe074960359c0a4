"""From a policy's outputs to the actions that an environment takes."""

import copy

import torch
from torch import Tensor, nn

from fuzzy_rllib.envs.task import ContinuousActions, DiscreteActions, Task
from fuzzy_rllib.policies.user import UserPolicy


class DiscreteActuator(nn.Module):
    def __init__(self, actions: DiscreteActions) -> None:
        super().__init__()
        self.start = actions.start

    def greedy(self, outputs: Tensor) -> Tensor:
        """The index of the highest score; the first of equals."""
        return outputs.argmax(-1)

    def forward(self, choice: Tensor) -> Tensor:
        return choice + self.start if self.start else choice


class ContinuousActuator(nn.Module):
    low: Tensor
    high: Tensor

    def __init__(self, actions: ContinuousActions) -> None:
        super().__init__()
        self.register_buffer("low", torch.tensor(actions.low))
        self.register_buffer("high", torch.tensor(actions.high))

    def greedy(self, outputs: Tensor) -> Tensor:
        return outputs

    def forward(self, choice: Tensor) -> Tensor:
        """[-1, 1] maps onto the bounds; what lies beyond is clipped."""
        action = (self.high + self.low) / 2 + (self.high - self.low) / 2 * choice
        return action.maximum(self.low).minimum(self.high).float()


def actuator_for(task: Task) -> DiscreteActuator | ContinuousActuator:
    """A module from choices (an index, or values in [-1, 1]) to what `env.step` takes."""
    if isinstance(task.actions, DiscreteActions):
        return DiscreteActuator(task.actions)
    return ContinuousActuator(task.actions)


class Controller(nn.Module):
    """A copy of a policy that acts greedily: float32 [N, obs_dim] to int64 [N] or float32 [N, act_dim].

    This is what is scored and what is exported. It computes in float64: in float32, rounding decides near
    ties differently in torch, ONNX and C, and one other action can change the rest of an episode.
    """

    def __init__(self, policy: nn.Module, task: Task) -> None:
        super().__init__()
        self.precision = torch.float32 if isinstance(policy, UserPolicy) else torch.float64
        self.policy = copy.deepcopy(policy)
        self.actuator = actuator_for(task)
        self.to(self.precision).requires_grad_(False)

    def outputs(self, obs: Tensor) -> Tensor:
        """The policy's outputs [N, out_dim], before they become an action."""
        return self.policy(obs.to(self.precision))

    def action(self, outputs: Tensor) -> Tensor:
        return self.actuator(self.actuator.greedy(outputs))

    def forward(self, obs: Tensor) -> Tensor:
        return self.action(self.outputs(obs))
