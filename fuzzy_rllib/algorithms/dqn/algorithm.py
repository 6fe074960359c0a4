"""Double DQN for a cohort: step every seed's environment, then update each on a batch of its own replay."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from ray.rllib.algorithms.dqn import DQN, DQNConfig
from ray.rllib.core.columns import Columns
from torch import Tensor

from fuzzy_rllib.algorithms.cohort import CohortAlgorithm, CohortLearner, CohortRunner, configure
from fuzzy_rllib.algorithms.dqn.module import DQNModule
from fuzzy_rllib.algorithms.dqn.settings import QLearningSettings
from fuzzy_rllib.algorithms.penalties import Penalty
from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.cohort.descent import CompiledDescent, Descent
from fuzzy_rllib.cohort.replay import Replay
from fuzzy_rllib.cohort.streams import uniforms

BATCH_COLUMNS = (Columns.OBS, Columns.ACTIONS, Columns.REWARDS, Columns.NEXT_OBS, Columns.TERMINATEDS)


def _chosen(values: Tensor, choices: Tensor) -> Tensor:
    return values.gather(-1, choices[:, None]).squeeze(-1)


def dqn_loss(
    settings: QLearningSettings,
    penalty: Penalty | None,
    member: DQNModule,
    obs: Tensor,
    choices: Tensor,
    rewards: Tensor,
    next_obs: Tensor,
    terminated: Tensor,
) -> tuple[Tensor, Tensor]:
    """One seed's loss on a batch; beside it, the temporal-difference loss and the mean action value."""
    with torch.no_grad():
        next_values = member.target(next_obs)
        next_choices = (member.policy(next_obs) if settings.double else next_values).argmax(-1)
        # Only termination ends the bootstrap: an episode that was cut short still had a future.
        targets = rewards + settings.gamma * _chosen(next_values, next_choices).masked_fill(terminated, 0.0)
    values = _chosen(member.policy(obs), choices)
    error = values - targets
    if settings.loss == "huber":
        slope = error.detach().clamp(-1.0, 1.0)
        td_loss = (slope * (error - 0.5 * slope)).mean()
    else:
        td_loss = error.square().mean()
    loss = td_loss
    if penalty:
        parameters = {
            name: values for name, values in member.policy.named_parameters() if values.requires_grad
        }
        loss = loss + penalty(member.policy, parameters, obs)
    return loss, torch.stack([td_loss, values.mean()])


class DQNRunner(CohortRunner):
    saved = ("_draws",)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._draws = uniforms(self.cohort.seeds, "exploration", (2, self.envs.shape[1]))
        self._greedy = self.module.stack.map(lambda member, obs: member.policy(obs).argmax(-1))
        self._actuator = self.module.stack.member(0).actuator

    def sample(self, **kwargs: Any) -> dict[str, np.ndarray]:
        """One epsilon-greedy step of every environment, as columns [seeds, envs, ...]."""
        obs, draws = self.envs.obs, next(self._draws)
        explores = draws[:, 0] < self.cohort.algorithm.epsilon_at(self.envs.steps)
        random = (draws[:, 1] * self.cohort.task.out_dim).astype(np.int64)
        choices = np.where(explores, random, self._greedy(torch.from_numpy(obs)).numpy())
        step = self.envs.step(self._actuator(choices))
        columns = (obs, choices, step.reward.astype(np.float32), step.next_obs, step.terminated)
        return dict(zip(BATCH_COLUMNS, columns, strict=True))


class DQNLearner(CohortLearner):
    statistics = ("td_loss", "mean_q")
    saved = ()

    def build(self) -> None:
        super().build()
        settings = self.cohort.algorithm
        loss = partial(dqn_loss, settings, settings.penalty(self.cohort.task))
        descent = CompiledDescent if self.cohort.compiled else Descent
        self._descent = descent(self.stack, self.optimizer, loss, settings.max_grad_norm)

    def update(self, batch: dict[str, Tensor], **kwargs: Any) -> None:
        [statistics] = self._descent.steps([[batch[name] for name in BATCH_COLUMNS]])
        self.record(statistics)
        if self.updates % self.cohort.algorithm.target_interval == 0:
            self.sync_target()

    def sync_target(self) -> None:
        for name, tensor in self.stack.tensors.items():
            if name.startswith("target."):
                tensor.copy_(self.stack.tensors["policy." + name.removeprefix("target.")])


class CohortDQN(CohortAlgorithm, DQN):
    learner: DQNLearner
    saved: ClassVar[tuple[str, ...]] = ("replay",)

    def setup(self, config: DQNConfig) -> None:
        super().setup(config)
        settings = self.cohort.algorithm
        capacity = min(settings.replay_size, settings.total_env_steps())
        self.replay = Replay(self.cohort.seeds, capacity, settings.batch_size)

    def iterate(self) -> None:
        self.replay.add(self.runner.sample())
        while self.learner.updates < self.cohort.algorithm.updates_at(self.runner.envs.steps):
            self.learner.update(batch=self.replay.sample())


def cohort_config(cohort: CohortSpec, algorithm: type[CohortDQN] = CohortDQN) -> DQNConfig:
    config, num_envs = DQNConfig(algo_class=algorithm), cohort.algorithm.num_envs
    return configure(
        config, cohort, member=DQNModule, runner=DQNRunner, learner=DQNLearner, num_envs=num_envs
    )
