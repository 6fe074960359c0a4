"""The rule base of fuzzy Q-learning: on a fixed grid (`fql`), or grown while it learns (`dfql`).

After Glorennec and Jouffe (1997) and Er and Deng (2004). Rule j has Gaussian sets and a cost q[j, a] for
each choice:

    md_j^2 = sum_i ((x_i - c_ji) / sigma_ji)^2        phi = softmax(-md^2)
    blended:   u = sum_j phi_j level[argmin_a q[j, a]]
    discrete:  Q(x, a) = sum_j phi_j q[j, a],  and the link takes the cheapest a
"""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.policies.linked import PARKED, LinkedRules, LinkedSettings, link_inputs
from fuzzy_rllib.settings import Count, NonNegative, Number

HALF_HEIGHT = math.sqrt(math.log(2))
"""The distance md at which membership falls to one half."""


class FuzzyQ(LinkedRules):
    """Starts with every slot empty."""

    learned_buffers = ("centres", "widths", "consequents")

    widths: Tensor  # [links, inputs, slots]

    def __init__(self, task: Task, slots: int, levels: int, discrete: bool) -> None:
        super().__init__(task, levels)
        self.blends = not (discrete or self.scores_actions)
        links, inputs = self.inputs.shape
        self.register_buffer("centres", self.low.new_full((links, inputs, slots), PARKED))
        self.register_buffer("widths", self.low.new_ones((links, inputs, slots)))
        self.register_buffer("consequents", self.low.new_zeros((links, len(self.levels), slots)))

    def squared_distances(self, x: Tensor) -> Tensor:
        """md^2: [N, links, inputs] -> [N, links, slots]."""
        return ((x.unsqueeze(-1) - self.centres) / self.widths).square().sum(-2)

    def normalise(self, squared_distances: Tensor) -> Tensor:
        """phi: [N, links, slots]."""
        return (-squared_distances).softmax(-1)

    def weigh(self, firing: Tensor) -> Tensor:
        """phi_j q[j, a]: [N, links, choices, slots]."""
        return firing.unsqueeze(-2) * self.consequents

    def slot_firing(self, x: Tensor) -> Tensor:
        return self.normalise(self.squared_distances(x))

    def slot_costs(self, x: Tensor) -> Tensor:
        return self.weigh(self.slot_firing(x))

    def costs(self, x: Tensor) -> Tensor:
        return self.slot_costs(x).sum(-1)

    def cheapest_choices(self) -> Tensor:
        """What each rule picks for itself in the blended form: int64 [links, slots]."""
        return self.consequents.min(-2).indices

    def blend(self, firing: Tensor, choices: Tensor) -> Tensor:
        """Each rule's term in u, when the rules pick these choices: [N, links, slots]."""
        return firing * self.levels[choices]

    def slot_outputs(self, x: Tensor) -> Tensor:
        if self.blends:
            return self.blend(self.slot_firing(x), self.cheapest_choices())
        return super().slot_outputs(x)

    def outputs(self, x: Tensor) -> Tensor:
        return self.slot_outputs(x).sum(-1) if self.blends else super().outputs(x)


class _FuzzyQSettings(LinkedSettings):
    discrete: bool = False
    """Apply the one cheapest level instead of a blend of each rule's pick. Discrete actions always do."""


class FQLSettings(_FuzzyQSettings):
    """Fuzzy Q-learning on a fixed grid of Gaussian sets. Trained by `fuzzy_q`."""

    name: Literal["fql"] = "fql"
    memberships: int = Field(5, ge=2)
    """Sets on each input. A link has one rule for each combination."""

    def slots(self, task: Task) -> int:
        return self.memberships ** len(link_inputs(task)[0])

    def build(self, task: Task) -> FuzzyQ:
        policy = FuzzyQ(task, self.slots(task), self.levels, self.discrete)
        inputs = policy.inputs.shape[1]
        sets = torch.linspace(0, 1, self.memberships, dtype=torch.float64)
        policy.centres[:] = torch.cartesian_prod(*[sets] * inputs).reshape(-1, inputs).T
        policy.widths[:] = sets[1] / 2 / HALF_HEIGHT  # neighbours cross at one half
        return policy

    def parameters_in(self, policy: nn.Module) -> int:
        return policy.get_buffer("consequents").numel()


class DFQLSettings(_FuzzyQSettings):
    """Dynamic fuzzy Q-learning: starts without rules and grows them. Trained by `fuzzy_q`."""

    name: Literal["dfql"] = "dfql"
    max_rules: Count = 512
    """The most rules that one link may grow. After that only their costs learn."""
    set_distance: Number = Field(0.1, ge=0.001, le=1)
    """A new rule reuses a set that lies within this share of the input's range."""
    error_threshold: NonNegative = 0.1
    """Grow where the nearest rule's running mean of the squared TD error is above this."""

    def slots(self, task: Task) -> int:
        return self.max_rules

    def build(self, task: Task) -> FuzzyQ:
        return FuzzyQ(task, self.max_rules, self.levels, self.discrete)
