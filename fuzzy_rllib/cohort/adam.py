"""Adam for a stack's blocks. It works number by number, so one optimiser serves all seeds."""

import math
from typing import Any

import torch
from torch import Tensor

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class BlockAdam(torch.optim.Adam):
    """The fused Adam, without the bookkeeping that costs each `step` as much as a small block does.

    Each group holds one block, and its `lr`.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, betas=(BETA1, BETA2), eps=EPSILON, fused=True)

    def advance(self) -> None:
        """What `step` does, by calling its kernel directly."""
        for group in self.param_groups:
            [block], state = group["params"], self._state_of(group)
            state["step"].add_(1)
            torch._fused_adam_(
                [block.detach()],
                [block.grad],
                [state["exp_avg"]],
                [state["exp_avg_sq"]],
                [],
                [state["step"]],
                lr=group["lr"],
                beta1=BETA1,
                beta2=BETA2,
                weight_decay=0.0,
                eps=EPSILON,
                amsgrad=False,
                maximize=False,
            )

    def next_rates(self) -> Tensor:
        """Count a step that `adam_step_` will take, and return its `rates` for each block, [blocks, 2]."""
        rates = []
        for group in self.param_groups:
            step = self._state_of(group)["step"].add_(1).item()
            rates.append([group["lr"] / (1 - BETA1**step), 1 / math.sqrt(1 - BETA2**step)])
        return torch.tensor(rates)

    def moments(self) -> list[list[Tensor]]:
        """The first moments of each block, then the second."""
        states = [self._state_of(group) for group in self.param_groups]
        return [[state[name] for state in states] for name in ("exp_avg", "exp_avg_sq")]

    def _state_of(self, group: dict[str, Any]) -> dict[str, Tensor]:
        [block] = group["params"]
        state = self.state[block]
        if not state:
            state.update(
                step=torch.zeros(()), exp_avg=torch.zeros_like(block), exp_avg_sq=torch.zeros_like(block)
            )
        return state


def adam_step_(parameter: Tensor, gradient: Tensor, first: Tensor, second: Tensor, rates: Tensor) -> None:
    """Adam in plain operations, for a compiler to fuse. `rates` hold the learning rate and the debiasing."""
    first.copy_(BETA1 * first + (1 - BETA1) * gradient)
    second.copy_(BETA2 * second + (1 - BETA2) * gradient.square())
    parameter.sub_(rates[0] * first / (rates[1] * second.sqrt() + EPSILON))
