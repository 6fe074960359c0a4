"""Which of a policy's numbers may still move once it has been simplified, and which move as one."""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from fuzzy_rllib.cohort.stack import Stack
from fuzzy_rllib.policies.sets import ANY_LOG_WIDTH
from fuzzy_rllib.policies.tsk import TSK


def laid_out(members: Sequence[nn.Module], value_of: Callable[[str, Tensor], Tensor]) -> Tensor:
    """A value for each trained number, placed as in a stack's block [seeds, n], with 0 in its padding."""
    stand_ins = copy.deepcopy(members)
    for member in stand_ins:
        for name, parameter in member.named_parameters():
            parameter.data = value_of(name, parameter.detach())
    return Stack(stand_ins).blocks["all"].detach()


class Freedom:
    """Read from the members' values: in a `tsk`, what was removed stays so, and merged sets stay equal."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        labelled = copy.deepcopy(members)
        for member in labelled:
            _label(member.policy)  # type: ignore[arg-type]
        rows = Stack(labelled).blocks["all"].detach()
        # Numbered from 1 without gaps; 0 is for what is fixed.
        self._index = torch.stack(
            [nn.functional.pad(row, (1, 0)).unique(return_inverse=True)[1][1:] for row in rows]
        )
        self.counts: list[int] = self._index.amax(1).clamp(min=1).tolist()
        """How many free numbers each seed has; at least one, even where a diverged `tsk` has no rule left."""
        self.reach = laid_out(members, _reach)
        """How far from 0 each number may go, [seeds, n]."""

    def spread(self, position: int, free: Tensor) -> Tensor:
        """Values [N, count] for a seed's free numbers, as rows of its block."""
        return nn.functional.pad(free, (1, 0))[:, self._index[position]]

    def project(self, gradient: Tensor) -> None:
        """Make a block's gradient that of the free numbers."""
        sums = gradient.new_zeros(len(gradient), max(self.counts) + 1).scatter_add_(1, self._index, gradient)
        sums[:, 0] = 0
        torch.gather(sums, 1, self._index, out=gradient)


def _reach(name: str, values: Tensor) -> Tensor:
    """A set that is centred outside its input's range could not be named."""
    return values.abs().clamp(min=1.0) if name == "policy.centres" else torch.full_like(values, torch.inf)


@torch.no_grad()
def _label(policy: nn.Module) -> None:
    """Overwrite each number with a label: 0 if it is fixed, and the same for those that move as one."""
    if isinstance(policy, TSK):
        live = (torch.arange(len(policy.centres)) < policy.rules)[:, None]
        conditions = live & (policy.log_widths < ANY_LOG_WIDTH) & (policy.rules > 1)
        sets = torch.stack([policy.centres, policy.log_widths], dim=-1)
        first_equal = (sets[:, None] == sets).all(-1).int().argmax(1)  # [rules, inputs]
        terms = live[:, :, None] & (policy.consequents != 0)
    taken = 0
    for parameter in policy.parameters():
        parameter.copy_(taken + 1 + torch.arange(parameter.numel()).view_as(parameter))
        taken += parameter.numel()
    if isinstance(policy, TSK):
        for premises in (policy.centres, policy.log_widths):
            premises.copy_(premises.gather(0, first_equal) * conditions)
        policy.consequents.mul_(terms)
