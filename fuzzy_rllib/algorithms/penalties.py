"""Penalties that keep a policy's action values readable: small consequents, and a monotonic response."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.settings import CountFromZero, NonNegative, Positive, Settings

Scores = Callable[[Tensor], Tensor]
"""One seed's policy, from observations [N, obs_dim] to action values [N, actions]."""
Penalty = Callable[[Scores, Mapping[str, Tensor], Tensor], Tensor]
"""From one seed's policy, its trained parameters by name and a batch of observations, to a number."""


class PenaltySettings(Settings):
    l1: NonNegative = 0.0
    """The weight of the mean absolute consequent (of the mean absolute parameter, without rules)."""
    monotonic_inputs: list[CountFromZero | str] = []
    """Inputs, by name or position, with which the expected action should rise."""
    monotonicity: NonNegative = 0.01
    """The weight of the mean fall in the expected action across a step up in one of `monotonic_inputs`."""
    monotonic_step: Positive = 0.05
    """How far that step reaches to either side, in the input's own unit."""
    temperature: Positive = 2.0
    """Action values are divided by this before a softmax turns them into probabilities."""

    def penalty(self, task: Task) -> Penalty | None:
        """What to add to one seed's loss, if anything. Raises `InputError` for an unknown input."""
        rising = [task.input_index(reference) for reference in self.monotonic_inputs]
        monotonic = bool(rising and self.monotonicity)
        if not (self.l1 or monotonic):
            return None
        assert isinstance(task.actions, DiscreteActions)
        action_values = torch.tensor(task.actions.values or range(task.actions.count), dtype=torch.float32)
        steps = self.monotonic_step * torch.eye(task.obs_dim)[rising]
        shifts = torch.stack([-steps, steps])[:, :, None]  # [below and above, rising, 1, obs_dim]

        def mean_fall(scores: Scores, obs: Tensor) -> Tensor:
            probabilities = (scores((obs + shifts).flatten(0, 2)) / self.temperature).softmax(-1)
            below, above = (probabilities * action_values).sum(-1).chunk(2)
            return (below - above).relu().mean()

        def penalty(scores: Scores, parameters: Mapping[str, Tensor], obs: Tensor) -> Tensor:
            sparsity = self.l1 * _mean_magnitude(parameters)
            return sparsity + self.monotonicity * mean_fall(scores, obs) if monotonic else sparsity

        return penalty


def _mean_magnitude(parameters: Mapping[str, Tensor]) -> Tensor:
    consequents = [values for name, values in parameters.items() if name.endswith("consequents")]
    return torch.cat([values.flatten() for values in consequents or parameters.values()]).abs().mean()
