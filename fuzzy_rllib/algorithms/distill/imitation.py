"""The offline stage: fitting a student's action values to its teacher's."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fuzzy_rllib.algorithms.distill.labelling import Labels
from fuzzy_rllib.algorithms.distill.settings import DistillSettings
from fuzzy_rllib.algorithms.penalties import Penalty
from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.cohort.adam import BlockAdam
from fuzzy_rllib.cohort.stack import Stack
from fuzzy_rllib.cohort.streams import stream

TERMS = ("cross_entropy", "kl", "huber")


def imitation_loss(
    settings: DistillSettings, penalty: Penalty | None, policy: nn.Module, obs: Tensor, teacher: Tensor
) -> tuple[Tensor, Tensor]:
    """One seed's loss against the teacher's action values [N, actions]; beside it, its unweighted `TERMS`."""
    student = policy(obs)
    cross_entropy = -student.log_softmax(-1).gather(-1, teacher.argmax(-1, keepdim=True)).mean()
    soft_teacher, soft_student = (
        (values / settings.temperature).log_softmax(-1) for values in (teacher, student)
    )
    kl = (soft_teacher.exp() * (soft_teacher - soft_student)).sum(-1).mean()
    huber = functional.huber_loss(student, teacher, reduction="none").mean()
    loss = settings.cross_entropy * cross_entropy + settings.kl * kl + settings.huber * huber
    if penalty:
        loss = loss + penalty(policy, dict(policy.named_parameters()), obs)
    return loss, torch.stack([cross_entropy, kl, huber])


def imitate(students: Stack, cohort: CohortSpec, labels: Labels) -> dict[str, list[float]]:
    """Train each member's `policy` on its seed's labels, and return each seed's `TERMS` in the last epoch."""
    settings = cohort.algorithm
    loss = partial(imitation_loss, settings, settings.penalty(cohort.task))
    backward = students.gradient(lambda member, *batch: loss(member.policy, *batch), settings.max_grad_norm)
    optimizer = BlockAdam(
        [{"params": [block], "lr": settings.offline_lr} for block in students.blocks.values()]
    )
    shuffles = [stream(seed, "imitation") for seed in cohort.seeds]
    seeds = torch.arange(students.size)[:, None]
    for _ in range(settings.offline_epochs):
        order = torch.from_numpy(np.stack([each.permutation(settings.labelled_states) for each in shuffles]))
        terms = torch.zeros(students.size, len(TERMS))
        for rows in order.split(settings.offline_batch_size, dim=1):
            terms += backward(labels.obs[seeds, rows], labels.values[seeds, rows]) * rows.shape[1]
            optimizer.advance()
    return dict(zip(TERMS, (terms / settings.labelled_states).T.tolist(), strict=True))
