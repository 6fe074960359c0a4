"""A Takagi-Sugeno-Kang rule base with one rule for every combination of the inputs' fuzzy sets."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import MAX_RULES, PolicySettings
from fuzzy_rllib.policies.consequents import blend, evaluated, shares, small_consequents
from fuzzy_rllib.policies.rules import RuleBase
from fuzzy_rllib.policies.scaling import InputScale
from fuzzy_rllib.policies.sets import SetShape, log_membership, widths_from
from fuzzy_rllib.policies.tsk import TSK
from fuzzy_rllib.settings import CountFromZero, Positive


def _products(memberships: Tensor) -> Tensor:
    """From [inputs, memberships, N] to the product of every combination, [memberships ** inputs, N]."""
    *earlier, products = memberships.unbind()
    for membership in reversed(earlier):
        products = (membership[:, None] * products).flatten(0, 1)
    return products


class GridTSK(RuleBase):
    """A `TSK` whose rules share their sets. Rules are in row-major order: the last input's set varies first.

    The sum of all rules' firing factorises by input, so normalising each input's memberships normalises
    the rules, and a rule's firing costs one multiplication.
    """

    def __init__(
        self,
        scale: InputScale,
        sets: SetShape,
        centres: Tensor,  # [obs_dim, memberships]
        log_widths: Tensor,  # [obs_dim, memberships]
        consequents: Tensor,  # [memberships ** obs_dim, out_dim, terms]
        learn_premises: bool,
    ) -> None:
        super().__init__()
        self.scale = scale
        self.sets = sets
        self.centres = nn.Parameter(centres, requires_grad=learn_premises)
        self.log_widths = nn.Parameter(log_widths, requires_grad=learn_premises)
        self.consequents = nn.Parameter(consequents)

    def _memberships(self, x: Tensor) -> Tensor:
        """Normalised within each input, [obs_dim, memberships, N]. The long axis is last, to vectorise."""
        centres, widths = self.centres[:, :, None], widths_from(self.log_widths)[:, :, None]
        return log_membership(self.sets, x.T[:, None], centres, widths).softmax(1)

    def forward(self, obs: Tensor) -> Tensor:
        x = self.scale(obs)
        memberships = self._memberships(x)
        if len(memberships) == 1:
            return blend(memberships[0].T, self.consequents, x)
        # Blending over the first input last never builds every rule's firing: two to four times faster.
        by_first = self.consequents.flatten(1).unflatten(0, (memberships.shape[1], -1)).mT
        blended = (by_first.flatten(0, 1) @ _products(memberships[1:])).unflatten(0, by_first.shape[:2])
        coefficients = (blended * memberships[0, :, None]).sum(0).T  # [N, out_dim * terms]
        return evaluated(coefficients.unflatten(1, self.consequents.shape[1:]), x[:, None])

    def firing(self, obs: Tensor) -> Tensor:
        return _products(self._memberships(self.scale(obs))).T

    def contributions(self, obs: Tensor) -> Tensor:
        return shares(self.firing(obs), self.consequents, self.scale(obs))

    def as_tsk(self) -> TSK:
        """The same policy with every rule written out."""
        centres, log_widths = (
            torch.cartesian_prod(*premise).reshape(len(self.consequents), -1)
            for premise in (self.centres, self.log_widths)
        )
        return TSK(self.scale, self.sets, centres, log_widths, self.consequents)


class GridTSKSettings(PolicySettings):
    """Evenly spaced fuzzy sets across each input's range, and a rule for every combination of them."""

    name: Literal["tsk_grid"] = "tsk_grid"
    memberships: int = Field(3, ge=2)
    """Fuzzy sets per input. There are `memberships` ^ inputs rules."""
    order: CountFromZero = Field(0, le=1)
    """0: each rule outputs constants. 1: each rule outputs linear functions of the inputs."""
    sets: SetShape = "gaussian"
    """The shape of the fuzzy sets."""
    width: Positive | None = None
    """In units of the spacing: a Gaussian's sigma (default 0.5) or half a triangle's base (default 1)."""
    learn_premises: bool = False
    """Whether training moves and widens the sets."""

    default_lr = 0.03

    def rule_count(self, task: Task) -> int:
        return self.memberships**task.obs_dim

    def check(self, task: Task) -> None:
        if (rules := self.rule_count(task)) > MAX_RULES:
            count = f"{rules:,}" if rules < 10**15 else f"about 10^{math.log10(rules):.0f}"
            raise InputError(
                f"a grid of {self.memberships}^{task.obs_dim} = {count} rules is over the limit of "
                f"{MAX_RULES:,}; lower `memberships`, or use `tsk`, whose rule count is yours to set"
            )

    def build(self, task: Task) -> GridTSK:
        spacing = 2 / (self.memberships - 1)
        width = spacing * (self.width or (0.5 if self.sets == "gaussian" else 1.0))
        return GridTSK(
            InputScale(task),
            self.sets,
            centres=torch.linspace(-1, 1, self.memberships).repeat(task.obs_dim, 1),
            log_widths=torch.full((task.obs_dim, self.memberships), math.log(width)),
            consequents=small_consequents(self.rule_count(task), task.out_dim, task.obs_dim, self.order),
            learn_premises=self.learn_premises,
        )
