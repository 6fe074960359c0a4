"""The textbook hand-made fuzzy controller: a 5 x 5 table on the error and its rate."""

import math
from typing import ClassVar, Literal

import torch

from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.actuator import Actuator, command_limits
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.scaling import InputScale
from fuzzy_rllib.policies.sets import MAX_WIDTH
from fuzzy_rllib.policies.tsk import TSK
from fuzzy_rllib.settings import CountFromZero, Positive


class FuzzyPDSettings(PolicySettings):
    """Five triangular sets, numbered -2 to 2, on the error (i) and on its rate (j), for one action.

    Rule (i, j) commands clip((i + j) / 2, -1, 1) of the action's range.
    """

    name: Literal["fuzzy_pd"] = "fuzzy_pd"
    inputs: tuple[CountFromZero | str, CountFromZero | str] = (0, 1)
    """The error and its rate, by name or position."""
    scales: tuple[Positive, Positive] = (1.3, 4)
    """The error and the rate at which the outermost sets peak."""

    learned: ClassVar[bool] = False

    def rule_count(self, task: Task) -> int:
        return 25

    def check(self, task: Task) -> None:
        if (commands := len(command_limits(task)[0])) != 1:
            raise InputError(f"The policy 'fuzzy_pd' drives one action, but the environment has {commands}.")
        if len({task.input_index(reference) for reference in self.inputs}) != 2:
            raise InputError(f"The policy 'fuzzy_pd' needs two different inputs, not {list(self.inputs)}.")

    def build(self, task: Task) -> TSK:
        used = [task.input_index(reference) for reference in self.inputs]
        scale = InputScale(task)
        scale.centre[used], scale.radius[used] = 0.0, torch.tensor(self.scales)
        peaks = torch.cartesian_prod(*[torch.linspace(-1, 1, 5)] * 2)  # [25, 2]
        # Every rule has the same, very wide set on any other input, which cancels when firing is normalised.
        centres = torch.zeros(25, task.obs_dim)
        log_widths = torch.full_like(centres, math.log(MAX_WIDTH))
        centres[:, used], log_widths[:, used] = peaks, math.log(0.5)
        (low,), (high,) = command_limits(task)
        commands = (high + low) / 2 + (high - low) / 2 * peaks.sum(1, keepdim=True).clamp(-1, 1)
        consequents = Actuator(task)(commands).float()[:, :, None]
        return TSK(scale, "triangular", centres, log_widths, consequents).requires_grad_(False)
