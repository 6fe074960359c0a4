"""Distillation in rounds (Ross, Gordon and Bagnell, arXiv 1011.0686), which then goes on as evolution."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from torch import Tensor

from fuzzy_rllib.algorithms.distill.labelling import label_states
from fuzzy_rllib.algorithms.distill.placing import place_rules
from fuzzy_rllib.algorithms.distill.simplifying import simplify
from fuzzy_rllib.algorithms.distill.targets import Imitation, imitation_for
from fuzzy_rllib.algorithms.evolution import algorithm as evolution
from fuzzy_rllib.algorithms.freedom import Freedom
from fuzzy_rllib.algorithms.modules import PolicyModule
from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.cohort.adam import BlockAdam
from fuzzy_rllib.cohort.rollouts import Diverged
from fuzzy_rllib.cohort.streams import stream, uniforms
from fuzzy_rllib.policies.sets import widths_from
from fuzzy_rllib.policies.tsk import TSK

SIMPLIFIED_ROUNDS = 2
JUDGED_STATES = 2048
"""A simplification is judged on this many of the labelled states."""
MAX_GRAD_NORM = 10.0


def round_loss(
    imitation: Imitation, sparsity: float, member: PolicyModule, obs: Tensor, targets: Tensor, unit: Tensor
) -> tuple[Tensor, Tensor]:
    """One seed's loss; beside it, its error, in units of a constant action's."""
    error = imitation.error(member.policy(obs), targets) / unit
    if not isinstance(student := member.policy, TSK):
        return error, error
    sharpness = (1 / widths_from(student.log_widths)).sum()
    return error + sparsity * (sharpness + 0.1 * student.consequents[..., 1:].abs().sum()), error


class CohortRounds(evolution.CohortEvolution):
    saved = ()

    def pretrain(self) -> bool:
        settings, stack = self.cohort.algorithm, self.learner.stack
        self._imitation = imitation_for(self.cohort.task)
        backward = stack.gradient(partial(round_loss, self._imitation, settings.sparsity), MAX_GRAD_NORM)
        visited, outputs = [], []
        for number in range(settings.rounds):
            labels = label_states(self.cohort, stack if number else None, f"round {number}")
            for position, cause in labels.stopped.items():
                self.runner.envs.stop(position, cause)
            visited.append(labels.obs)
            outputs.append(labels.values)
            obs = torch.cat(visited, dim=1)
            targets = torch.stack([self._imitation.targets(each) for each in torch.cat(outputs, dim=1)])
            units = torch.stack([self._imitation.error_of_a_constant(each) for each in targets])
            self._stop_unless_finite(obs.square(), "the labelled states have no finite spread")
            self._stop_unless_finite(targets, "the teacher's outputs are not finite")
            self._reshape_rules(number, obs, targets, units)
            self._fit(number, backward, obs, targets, units)
        self.runner.envs.cover(obs.numpy())
        self.offline_env_steps, self.offline_updates = obs.shape[1], settings.total_updates()
        return True

    def _stop_unless_finite(self, values: Tensor, otherwise: str) -> None:
        """values: [seeds, states, n]. Clustering such a seed's would raise, and fail its whole cohort."""
        for position, finite in enumerate(values.sum((1, 2)).isfinite().tolist()):
            if not finite:
                self.runner.envs.stop(position, Diverged(otherwise))

    def _reshape_rules(self, number: int, obs: Tensor, targets: Tensor, units: Tensor) -> None:
        """Before a round's fit: place each seed's rules in the first, and simplify them in the last."""
        settings, stack = self.cohort.algorithm, self.learner.stack
        for position, seed in enumerate(self.cohort.seeds):
            member, rng = stack.member(position), stream(seed, f"round {number} rules")
            if not isinstance(member.policy, TSK) or position in self.runner.envs.stopped:
                continue
            if number == 0:
                place_rules(member.policy, obs[position], targets[position], rng)
            elif settings.tolerance and number >= settings.rounds - SIMPLIFIED_ROUNDS:
                rows = rng.permutation(obs.shape[1])[:JUDGED_STATES]
                error = partial(self._error, member.policy, obs[position, rows], targets[position, rows])
                simplify(member.policy, error, settings.tolerance * units[position].item())
            stack.load(position, member)

    def _error(self, student: TSK, obs: Tensor, targets: Tensor) -> float:
        return self._imitation.error(student(obs), targets).item()

    def _fit(
        self, number: int, backward: Callable[..., Tensor], obs: Tensor, targets: Tensor, units: Tensor
    ) -> None:
        settings, stack = self.cohort.algorithm, self.learner.stack
        block, seeds = stack.blocks["policy"], torch.arange(stack.size)[:, None]
        freedom = Freedom([stack.member(position) for position in range(stack.size)])
        optimizer = BlockAdam([{"params": [block]}])
        draws = uniforms(self.cohort.seeds, f"round {number} batches", (settings.offline_batch_size,))
        for lr in np.linspace(settings.offline_lr, 0, settings.round_updates, endpoint=False).tolist():
            rows = torch.from_numpy((next(draws) * obs.shape[1]).astype(np.intp))
            backward(obs[seeds, rows], targets[seeds, rows], units)
            freedom.project(block.grad)
            optimizer.param_groups[0]["lr"] = lr
            optimizer.advance()
            block.detach().clamp_(-freedom.reach, freedom.reach)


def cohort_config(cohort: CohortSpec) -> AlgorithmConfig:
    return evolution.cohort_config(cohort, CohortRounds)
