"""A Takagi-Sugeno-Kang rule base on the observation itself, with fuzzy sets of its own for every rule."""

import math
from collections.abc import Sequence
from typing import Any, Literal, cast

import torch
from pydantic import Field
from torch import Tensor, nn

from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.actuator import Actuator, command_limits
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.consequents import blend, shares, small_consequents
from fuzzy_rllib.policies.rules import RuleBase
from fuzzy_rllib.policies.scaling import InputScale
from fuzzy_rllib.policies.sets import SetShape, log_membership, widths_from
from fuzzy_rllib.settings import Count, CountFromZero, added_later

OUT_OF_REACH = 1e9
"""Where a removed rule is centred. No scaled input comes near, so the rule never fires.

Removed rules stay, as the last rows, so that all seeds of a cohort keep one shape.
"""


class TSK(RuleBase):
    """Rule r reads: IF x_1 is A_r1 AND ... AND x_d is A_rd THEN y = b_r + a_r . x.

    x is the scaled observation, AND is the product, and the output is the firing-weighted mean of the y.
    """

    def __init__(
        self,
        scale: InputScale,
        sets: SetShape,
        centres: Tensor,  # [rules, obs_dim]
        log_widths: Tensor,  # [rules, obs_dim]
        consequents: Tensor,  # [rules, out_dim, terms]
    ) -> None:
        super().__init__()
        self.scale = scale
        self.sets = sets
        self.centres = nn.Parameter(centres.detach().clone())
        self.log_widths = nn.Parameter(log_widths.detach().clone())
        self.consequents = nn.Parameter(consequents.detach().clone())

    @property
    def rules(self) -> int:
        """How many have not been removed."""
        return int((self.centres[:, 0] < OUT_OF_REACH).sum())

    def log_strengths(self, x: Tensor, centres: Tensor, widths: Tensor) -> Tensor:
        """Of the rules with these sets, at x [N, 1, obs_dim] and before normalising, [N, rules]."""
        return log_membership(self.sets, x, centres, widths).sum(-1)

    def _firing(self, x: Tensor) -> Tensor:
        return self.log_strengths(x[:, None], self.centres, widths_from(self.log_widths)).softmax(-1)

    def forward(self, obs: Tensor) -> Tensor:
        x = self.scale(obs)
        return blend(self._firing(x), self.consequents, x)

    def firing(self, obs: Tensor) -> Tensor:
        return self._firing(self.scale(obs))[:, : self.rules]

    def contributions(self, obs: Tensor) -> Tensor:
        return shares(self.firing(obs), self.as_tsk().consequents, self.scale(obs))

    def as_tsk(self) -> "TSK":
        return self if self.rules == len(self.centres) else self.subset(range(self.rules))

    def subset(self, rules: Sequence[int]) -> "TSK":
        """These rules alone; their firing is normalised anew."""
        kept = list(rules)
        return TSK(self.scale, self.sets, self.centres[kept], self.log_widths[kept], self.consequents[kept])


class CommandTSK(TSK):
    """Each rule concludes one command, and the discrete action whose value is nearest to their mean wins.

    A command of -1 or 1 is the lowest or the highest value. The outputs are the logits of a Gaussian
    around the command, so they serve as action probabilities too.
    """

    def __init__(self, task: Task, *arguments: Any) -> None:
        super().__init__(*arguments)
        (low,), (high,) = command_limits(task)
        self.middle, self.reach = (high + low) / 2, (high - low) / 2
        self.sharpness = (task.out_dim - 1) / self.reach**2
        self.actuator = Actuator(task)

    def forward(self, obs: Tensor) -> Tensor:
        commands = self.middle + self.reach * super().forward(obs)
        return (self.sharpness * self.actuator(commands)).to(obs.dtype)

    def as_tsk(self) -> TSK:
        return self.subset(range(self.rules))

    def subset(self, rules: Sequence[int]) -> TSK:
        """With a score for each action."""
        kept, consequents = super().subset(rules), self.consequents.detach()[list(rules)]
        scores = self.reach * consequents * self.actuator.gain[:, None]
        scores[..., 0] = self.actuator(self.middle + self.reach * consequents[..., 0])
        kept.consequents = nn.Parameter((self.sharpness * scores).to(consequents.dtype))
        return kept


class TSKSettings(PolicySettings):
    """A few rules on the observation, with learned premises. One first-order rule is a linear policy."""

    name: Literal["tsk"] = "tsk"
    rules: Count = 4
    """How many rules."""
    order: CountFromZero = Field(1, le=1)
    """0: each rule outputs constants. 1: each rule outputs linear functions of the inputs."""
    sets: SetShape = "gaussian"
    """The shape of the fuzzy sets."""
    output: Literal["scores", "command"] = added_later("scores")
    """What a rule concludes about discrete actions. `scores`: one for each. `command`: a single value in
    the actions' unit, of which the nearest action is taken."""

    default_lr = 0.01

    def rule_count(self, task: Task) -> int:
        return self.rules

    def rules_in(self, policy: nn.Module, task: Task) -> int:
        return cast(TSK, policy).rules

    def parameters_in(self, policy: nn.Module) -> int:
        return super().parameters_in(policy) // self.rules * cast(TSK, policy).rules

    def check(self, task: Task) -> None:
        if self._commands(task) and len(set(cast(DiscreteActions, task.actions).values or [])) < 2:
            raise InputError(
                "`output: command` takes the action nearest to a value, so the environment must state the "
                'physical value of each action in metadata["action_values"].'
            )

    def _commands(self, task: Task) -> bool:
        return self.output == "command" and isinstance(task.actions, DiscreteActions)

    def build(self, task: Task) -> TSK:
        shape = (self.rules, task.obs_dim)
        # Squared distances add up over inputs, so Gaussians widen with their number to keep all rules alive.
        width = 0.25 * math.sqrt(task.obs_dim) if self.sets == "gaussian" else 1.5
        premises = InputScale(task), self.sets, torch.rand(shape) - 0.5, torch.full(shape, math.log(width))
        if self._commands(task):
            return CommandTSK(task, *premises, small_consequents(self.rules, 1, task.obs_dim, self.order))
        return TSK(*premises, small_consequents(self.rules, task.out_dim, task.obs_dim, self.order))
