"""PPO for a cohort: collect a rollout for every seed, then take minibatch steps on it."""

from functools import partial
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.core.columns import Columns
from torch import Tensor

from fuzzy_rllib.algorithms.cohort import CohortAlgorithm, CohortLearner, CohortRunner, configure
from fuzzy_rllib.algorithms.ppo.distributions import distribution_for
from fuzzy_rllib.algorithms.ppo.module import PPOModule
from fuzzy_rllib.algorithms.ppo.settings import PPOSettings
from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.cohort.advantages import generalised_advantages, standardised
from fuzzy_rllib.cohort.descent import CompiledDescent, Descent
from fuzzy_rllib.cohort.streams import stream

BATCH_COLUMNS = (Columns.OBS, Columns.ACTIONS, Columns.ACTION_LOGP, Columns.ADVANTAGES, Columns.VALUE_TARGETS)


def explore(member: PPOModule, obs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A drawn choice, its log-probability, and the action that the environment takes for it."""
    distribution = member.distribution(obs)
    choice = distribution.sample(noise)
    return choice, distribution.logp(choice), member.actuator(choice)


def ppo_loss(
    settings: PPOSettings,
    member: PPOModule,
    obs: Tensor,
    choices: Tensor,
    old_logp: Tensor,
    advantages: Tensor,
    value_targets: Tensor,
) -> tuple[Tensor, Tensor]:
    """One seed's loss on a minibatch, and its three terms."""
    distribution = member.distribution(obs)
    ratio = (distribution.logp(choices) - old_logp).exp()
    clipped_ratio = ratio.clamp(1 - settings.clip, 1 + settings.clip)
    policy_loss = -torch.minimum(ratio * advantages, clipped_ratio * advantages).mean()
    value_loss = (member.values(obs) - value_targets).square().mean()
    entropy = distribution.entropy().mean()
    loss = policy_loss + settings.value_weight * value_loss
    if settings.entropy_weight:
        loss = loss - settings.entropy_weight * entropy
    return loss, torch.stack([policy_loss, value_loss, entropy])


class PPORunner(CohortRunner):
    saved = ("_streams",)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._streams = [stream(seed, "exploration") for seed in self.cohort.seeds]
        self._explore = self.module.stack.map(explore)
        self._values = self.module.stack.map(PPOModule.values)

    def sample(self, **kwargs: Any) -> dict[str, Tensor]:
        """One rollout with its advantages, as columns [seeds, rollout_steps, ...]."""
        settings, task = self.cohort.algorithm, self.cohort.task
        shape = (settings.rollout_steps // settings.num_envs, settings.num_envs, task.out_dim)
        noises = np.stack([distribution_for(task).noise(each, shape) for each in self._streams], axis=1)
        steps = []
        for noise in torch.from_numpy(noises).float():
            obs = self.envs.obs
            choices, logp, actions = self._explore(torch.from_numpy(obs), noise)
            step = self.envs.step(actions.numpy())
            steps.append(
                (
                    obs,
                    choices.numpy(),
                    logp.numpy(),
                    step.next_obs,
                    step.reward,
                    step.terminated,
                    step.truncated,
                )
            )
        # [seeds, time, envs, ...]
        obs, choices, logp, next_obs, rewards, terminated, truncated = (
            np.stack(column, axis=1) for column in zip(*steps, strict=True)
        )

        values, next_values = (
            self._values(_samples(each)).numpy().reshape(rewards.shape) for each in (obs, next_obs)
        )
        advantages = generalised_advantages(
            rewards, values, next_values, terminated, truncated, settings.gamma, settings.gae_lambda
        )
        value_targets = _samples(advantages + values).float()
        if settings.normalise_advantages:
            advantages = standardised(advantages.reshape(len(advantages), -1)).reshape(rewards.shape)
        columns = (
            _samples(obs),
            _samples(choices),
            _samples(logp),
            _samples(advantages).float(),
            value_targets,
        )
        return dict(zip(BATCH_COLUMNS, columns, strict=True))


def _samples(column: np.ndarray) -> Tensor:
    """[seeds, time, envs, ...] to [seeds, samples, ...]."""
    return torch.from_numpy(column).flatten(1, 2)


class PPOLearner(CohortLearner):
    statistics = ("policy_loss", "value_loss", "entropy")
    saved = ("_streams",)

    def build(self) -> None:
        super().build()
        settings = self.cohort.algorithm
        self._streams = [stream(seed, "minibatches") for seed in self.cohort.seeds]
        descent = CompiledDescent if self.cohort.compiled else Descent
        loss = partial(ppo_loss, settings)
        self._descent = descent(self.stack, self.optimizer, loss, settings.max_grad_norm)

    def update(self, batch: dict[str, Tensor], **kwargs: Any) -> None:
        settings = self.cohort.algorithm
        columns = [batch[name].flatten(0, 1) for name in BATCH_COLUMNS]
        first_rows = settings.rollout_steps * np.arange(self.stack.size)[:, None]
        for _ in range(settings.epochs):
            rows = first_rows + [each.permutation(settings.rollout_steps) for each in self._streams]
            shuffled = [
                torch.from_numpy(column.numpy().take(rows, axis=0)).split(settings.minibatch_size, dim=1)
                for column in columns
            ]
            minibatches = list(zip(*shuffled, strict=True))[: settings.minibatches_per_epoch]
            for statistics in self._descent.steps(minibatches):
                self.record(statistics)


class CohortPPO(CohortAlgorithm, PPO):
    saved = ()

    def iterate(self) -> None:
        self.learner.update(batch=self.runner.sample())


def cohort_config(cohort: CohortSpec) -> PPOConfig:
    settings = cohort.algorithm
    config = PPOConfig(algo_class=CohortPPO).training(
        train_batch_size_per_learner=settings.rollout_steps, minibatch_size=settings.minibatch_size
    )
    return configure(
        config, cohort, member=PPOModule, runner=PPORunner, learner=PPOLearner, num_envs=settings.num_envs
    )
