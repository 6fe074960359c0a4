"""What a student should copy of any teacher's outputs [N, out_dim], and how far it is from that."""

import torch
from torch import Tensor

from fuzzy_rllib.envs.task import DiscreteActions, Task

MEAN_LEAD = 3.0
"""The logit by which a teacher's choice leads its runner-up on average, once its scores are rescaled."""
LEAST_ERROR = 1e-6


class Choices:
    @staticmethod
    def targets(scores: Tensor) -> Tensor:
        """Probabilities. Action values and logits come in any scale, so the teacher's own leads set it."""
        best_two = scores.topk(min(2, scores.shape[1])).values
        lead = (best_two[:, 0] - best_two[:, -1]).mean().clamp(min=torch.finfo(scores.dtype).eps)
        return ((scores - best_two[:, :1]) * (MEAN_LEAD / lead)).softmax(-1)

    @staticmethod
    def error(scores: Tensor, targets: Tensor) -> Tensor:
        """The mean KL divergence."""
        return (targets * (targets.clamp(min=1e-30).log() - scores.log_softmax(-1))).sum(-1).mean()

    def error_of_a_constant(self, targets: Tensor) -> Tensor:
        return self.error(targets.mean(0).clamp(min=1e-30).log(), targets).clamp(min=LEAST_ERROR)


class Commands:
    @staticmethod
    def targets(commands: Tensor) -> Tensor:
        return commands.clamp(-1.0, 1.0)

    @staticmethod
    def error(commands: Tensor, targets: Tensor) -> Tensor:
        """The mean squared miss. Where the teacher is at a bound, going past it is no miss."""
        miss = commands - targets
        return miss.masked_fill((targets.abs() == 1) & (miss * targets > 0), 0.0).square().mean()

    def error_of_a_constant(self, targets: Tensor) -> Tensor:
        return self.error(targets.mean(0), targets).clamp(min=LEAST_ERROR)


Imitation = Choices | Commands


def imitation_for(task: Task) -> Imitation:
    return Choices() if isinstance(task.actions, DiscreteActions) else Commands()
