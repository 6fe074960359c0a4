"""The `algorithm` section for PPO."""

import math
from typing import Literal, Self

from pydantic import model_validator

from fuzzy_rllib.algorithms.base import GradientSettings
from fuzzy_rllib.settings import Count, Fraction, LayerWidths, NonNegative, Positive


class PPOSettings(GradientSettings):
    """PPO with the clipped objective and generalised advantage estimation; discrete or continuous actions."""

    name: Literal["ppo"] = "ppo"
    env_steps: Count = 100_000
    """Environment steps per seed, rounded up to whole rollouts."""
    updates: Count | None = None
    """A budget in minibatch updates, rounded up to whole rollouts. If given, it replaces `env_steps`."""
    critic_lr: Positive = 3e-3
    """Adam's learning rate for the critic."""
    gamma: Fraction = 0.99
    """The discount."""
    gae_lambda: Fraction = 0.95
    """0 trusts the critic after one step; 1 uses whole returns."""
    num_envs: Count = 16
    """Copies of the environment per seed."""
    rollout_steps: Count = 2048
    """Steps per iteration, over all of a seed's copies; a multiple of `num_envs`."""
    minibatch_size: Count = 64
    """Samples per update."""
    epochs: Count = 4
    """Passes over each rollout, each in a new order."""
    minibatches_per_epoch: Count | None = None
    """Ends each pass after this many minibatches. By default a pass covers the rollout."""
    clip: Positive = 0.2
    """How far the probability ratio may move from 1 before its gradient stops."""
    value_weight: NonNegative = 0.5
    """Weight of the critic's mean squared error in the loss."""
    entropy_weight: NonNegative = 0.0
    """Weight of the entropy bonus."""
    max_grad_norm: Positive = 0.5
    """Each seed's gradient, policy and critic together, is scaled down to this norm."""
    normalise_advantages: bool = True
    """Whether each seed's advantages are standardised over its rollout."""
    critic_hidden: LayerWidths = [64, 32]
    """Widths of the critic's tanh layers."""
    scale_critic_inputs: bool = True
    """Whether the critic sees each input's range mapped onto [-1, 1]."""
    initial_std: Positive = 0.5
    """For continuous actions, the first standard deviation of exploration; the bounds are -1 and 1."""

    revision = 1
    config = "fuzzy_rllib.algorithms.ppo.algorithm:cohort_config"

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        if self.rollout_steps % self.num_envs:
            raise ValueError(
                f"rollout_steps ({self.rollout_steps}) should be a multiple of num_envs ({self.num_envs})"
            )
        if self.minibatch_size > self.rollout_steps:
            raise ValueError(
                f"minibatch_size ({self.minibatch_size}) should be at most "
                f"rollout_steps ({self.rollout_steps})"
            )
        return self

    def budget_keys(self) -> set[str]:
        return {"env_steps", "updates"}

    def steps_per_iteration(self) -> int:
        return self.rollout_steps

    def total_env_steps(self) -> int:
        return self._iterations() * self.rollout_steps

    def total_updates(self) -> int:
        return self._iterations() * self._updates_per_iteration()

    def _iterations(self) -> int:
        if self.updates:
            return math.ceil(self.updates / self._updates_per_iteration())
        return math.ceil(self.env_steps / self.rollout_steps)

    def _updates_per_iteration(self) -> int:
        whole_pass = math.ceil(self.rollout_steps / self.minibatch_size)
        return self.epochs * min(whole_pass, self.minibatches_per_epoch or whole_pass)
