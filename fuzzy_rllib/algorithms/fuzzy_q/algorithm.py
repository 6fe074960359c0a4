"""Fuzzy Q-learning for a cohort: step every seed's environment once, then learn from that step."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.columns import Columns
from torch import Tensor

from fuzzy_rllib.algorithms.cohort import CohortAlgorithm, CohortLearner, CohortRunner, PlainConfig, configure
from fuzzy_rllib.algorithms.fuzzy_q.denfis_learning import DenfisLearning, start_offline
from fuzzy_rllib.algorithms.fuzzy_q.fql_learning import DFQLLearning, FQLLearning
from fuzzy_rllib.algorithms.fuzzy_q.learning import Learning
from fuzzy_rllib.algorithms.fuzzy_q.settings import ITERATION_STEPS
from fuzzy_rllib.algorithms.modules import PolicyModule
from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.cohort.state import Misfit
from fuzzy_rllib.policies.linked import LinkedRules

LEARNING: dict[str, type[Learning[Any]]] = {
    "fql": FQLLearning,
    "dfql": DFQLLearning,
    "denfis": DenfisLearning,
}
STATE_INTERVAL, MAX_STATES = 20, 2500
"""A run keeps every 20th state for a student's offline start; a long run keeps them further apart."""


class FuzzyQRunner(CohortRunner):
    saved = ("_kept",)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._actuator = self.module.stack.member(0).actuator
        self._interval = max(STATE_INTERVAL, math.ceil(self.cohort.algorithm.total_env_steps() / MAX_STATES))
        self._states = np.zeros((len(self.cohort.seeds), MAX_STATES, self.cohort.task.obs_dim), np.float32)

    def states_before(self, env_steps: int) -> np.ndarray:
        """[seeds, states, obs_dim]."""
        return self._states[:, : math.ceil(env_steps / self._interval)]

    @property
    def _kept(self) -> dict[str, Any]:
        return {"interval": self._interval, "states": self.states_before(self.envs.steps)}

    @_kept.setter
    def _kept(self, kept: dict[str, Any]) -> None:
        stride, left_over = divmod(self._interval, kept["interval"])
        if left_over:
            raise Misfit("kept other states for students")
        states = kept["states"][:, ::stride]
        self._states[:, : states.shape[1]] = states

    def sample(
        self, *, explore: Callable[[np.ndarray, float], Tensor], **kwargs: Any
    ) -> dict[str, np.ndarray]:
        """One step of each seed's environment, as columns [seeds, ...]."""
        envs, obs = self.envs, self.envs.obs[:, 0]
        if envs.steps % self._interval == 0:
            self._states[:, envs.steps // self._interval] = obs
        outputs = explore(obs, self.cohort.algorithm.epsilon_at(envs.steps))
        step = envs.step(self._actuator(self._actuator.greedy(outputs)).numpy()[:, None])
        return {
            Columns.REWARDS: step.reward if step.link_rewards is None else step.link_rewards[:, 0],
            Columns.NEXT_OBS: step.next_obs[:, 0],
            Columns.TERMINATEDS: step.terminated[:, 0],
        }


class FuzzyQLearner(CohortLearner):
    statistics = ("td_loss",)
    saved = ("learning",)

    def build(self) -> None:
        super().build()
        self.policy: LinkedRules = self.stack.member(0).policy
        """All seeds' rule bases as one module, which shares its learned buffers with the stack."""
        for name in self.policy.learned_buffers:
            setattr(self.policy, name, self.stack.tensors[f"policy.{name}"])
        cohort = self.cohort
        self.learning = LEARNING[cohort.policy.name](
            self.policy, cohort.policy, cohort.algorithm, cohort.seeds
        )

    def update(self, batch: dict[str, np.ndarray], **kwargs: Any) -> None:
        """Learn from the step that `learning.act` has just chosen."""
        errors = self.learning.learn(
            batch[Columns.REWARDS], batch[Columns.NEXT_OBS], batch[Columns.TERMINATEDS]
        )
        self.record(torch.from_numpy((errors * errors).mean(1, keepdims=True)))

    def take_statistics(self) -> dict[str, list[float]]:
        """`rules` counts all links; where there are several, `rules_1` and so on count each."""
        counts = self.policy.alive.sum(-1).double()  # [seeds, links]
        statistics = super().take_statistics() | {"rules": counts.sum(1).tolist()}
        if counts.shape[1] > 1:
            statistics |= {f"rules_{link}": column.tolist() for link, column in enumerate(counts.T, 1)}
        return statistics


class FuzzyQLearning(CohortAlgorithm):
    learner: FuzzyQLearner
    saved = ()

    @classmethod
    def get_default_config(cls) -> AlgorithmConfig:
        return PlainConfig(algo_class=cls)

    def pretrain(self) -> bool:
        if not self.cohort.teachers:
            return False
        for position, seed in enumerate(self.cohort.seeds):
            teacher, member = self.cohort.teachers[seed], self.learner.stack.member(position)
            assert isinstance(teacher.policy, LinkedRules)
            if len(obs := teacher.extras["states"]):  # none if the teacher diverged at once
                start_offline(member.policy, obs, teacher.policy.costs(teacher.policy.locate(obs)))
                self.learner.stack.load(position, member)
        self.learner.learning.rules_moved()
        return True

    @torch.inference_mode()
    def iterate(self) -> None:
        for _ in range(ITERATION_STEPS):
            self.learner.update(batch=self.runner.sample(explore=self.learner.learning.act))

    def restored(self) -> None:
        self.learner.learning.rules_moved()

    def extras(self, position: int, env_steps: int) -> dict[str, Tensor]:
        return {"states": torch.tensor(self.runner.states_before(env_steps)[position])}


def cohort_config(cohort: CohortSpec) -> AlgorithmConfig:
    config = FuzzyQLearning.get_default_config()
    return configure(config, cohort, member=PolicyModule, runner=FuzzyQRunner, learner=FuzzyQLearner)
