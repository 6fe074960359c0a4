"""The `algorithm` section for distillation."""

import math
from typing import Literal, Self

from pydantic import model_validator

from fuzzy_rllib.algorithms.dqn.settings import QLearningSettings
from fuzzy_rllib.settings import Count, CountFromZero, Fraction, NonNegative, Positive


class DistillSettings(QLearningSettings):
    """Fits the policy to states that a teacher labels, then fine-tunes it by DQN. Discrete actions only."""

    name: Literal["distill"] = "distill"
    teacher: str
    """The variant to learn from. Each seed learns from the teacher's checkpoint of the same seed."""
    labelled_states: Count = 8192
    """States that the teacher visits and labels. They count as environment steps."""
    labelling_epsilon: Fraction = 0.2
    """The share of random actions while those states are collected."""
    offline_epochs: Count = 70
    """Passes over the labelled states."""
    offline_batch_size: Count = 256
    """Labelled states per update."""
    offline_lr: Positive = 1e-2
    """Adam's learning rate on the labelled states."""
    lr: Positive = 5e-4
    """Adam's learning rate in fine-tuning. Larger ones undo what the teacher taught."""
    cross_entropy: NonNegative = 1.0
    """The weight of the cross-entropy with the teacher's greedy action."""
    kl: NonNegative = 4.0
    """The weight of the KL divergence from the teacher's action probabilities, both at `temperature`."""
    huber: NonNegative = 0.1
    """The weight of the Huber loss between the raw action values."""
    l1: NonNegative = 1e-4
    """The weight of the mean absolute consequent (of the mean absolute parameter, without rules)."""
    env_steps: CountFromZero = 6000
    """Environment steps of fine-tuning per seed, after the labelled states; 0 for none."""
    epsilon_start: Fraction = 0.1
    """The first share of random actions in fine-tuning."""

    revision = 1
    config = "fuzzy_rllib.algorithms.distill.algorithm:cohort_config"

    @model_validator(mode="after")
    def _imitates(self) -> Self:
        if not (self.cross_entropy or self.kl or self.huber):
            raise ValueError("cross_entropy, kl and huber are all 0, so nothing is learned from the teacher")
        return self

    def teacher_variant(self) -> str:
        return self.teacher

    def total_updates(self) -> int:
        return self.offline_updates() + super().total_updates()

    def offline_updates(self) -> int:
        return self.offline_epochs * math.ceil(self.labelled_states / self.offline_batch_size)
