"""Distillation for a cohort: label states, imitate the teacher, then go on as DQN."""

import numpy as np
from ray.rllib.algorithms.dqn import DQNConfig

from fuzzy_rllib.algorithms.distill.imitation import imitate
from fuzzy_rllib.algorithms.distill.labelling import label_states
from fuzzy_rllib.algorithms.dqn import algorithm as dqn
from fuzzy_rllib.algorithms.spec import CohortSpec


class CohortDistill(dqn.CohortDQN):
    saved = ("_labelled_range",)

    def setup(self, config: DQNConfig) -> None:
        super().setup(config)
        self._imitation_terms: dict[str, list[float]] = {}

    def pretrain(self) -> bool:
        labels = label_states(self.cohort)
        for position, cause in labels.stopped.items():
            self.runner.envs.stop(position, cause)
        self._labelled_range = np.stack([labels.obs.amin(1), labels.obs.amax(1)], axis=1)
        self._imitation_terms = imitate(self.learner.stack, self.cohort, labels)
        self.learner.sync_target()
        self.offline_env_steps = self.cohort.algorithm.labelled_states
        self.offline_updates = self.cohort.algorithm.offline_updates()
        return True

    def covered(self, position: int) -> np.ndarray:
        bounds = np.concatenate([self._labelled_range[position], super().covered(position)])
        return np.stack([np.nanmin(bounds, axis=0), np.nanmax(bounds, axis=0)])

    def take_statistics(self) -> dict[str, list[float]]:
        terms, self._imitation_terms = self._imitation_terms, {}
        return super().take_statistics() | terms


def cohort_config(cohort: CohortSpec) -> DQNConfig:
    return dqn.cohort_config(cohort, CohortDistill)
