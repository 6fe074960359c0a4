"""Adam for a stack's blocks. It works number by number, so one optimiser serves all seeds."""

from typing import Any

import torch


class BlockAdam(torch.optim.Adam):
    """The fused Adam, without the bookkeeping that costs each `step` as much as a small block does."""

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, fused=True)

    def advance(self) -> None:
        """What `step` does, by calling its kernel directly."""
        if not self.state:
            self.step()  # which creates the moments
            return
        for group in self.param_groups:
            [block], (beta1, beta2) = group["params"], group["betas"]
            state = self.state[block]
            state["step"].add_(1)
            torch._fused_adam_(
                [block.detach()],
                [block.grad],
                [state["exp_avg"]],
                [state["exp_avg_sq"]],
                [],
                [state["step"]],
                lr=group["lr"],
                beta1=beta1,
                beta2=beta2,
                weight_decay=0.0,
                eps=group["eps"],
                amsgrad=False,
                maximize=False,
            )
