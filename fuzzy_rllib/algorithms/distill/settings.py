"""The `algorithm` section for distillation."""

import math
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from fuzzy_rllib.algorithms.dqn.settings import QLearningSettings
from fuzzy_rllib.algorithms.evolution.settings import EvolvingSettings
from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.settings import Count, CountFromZero, Fraction, NonNegative, Positive, Settings, added_later


class RoundsSettings(EvolvingSettings):
    """Imitates any teacher in rounds, simplifies a `tsk` student on the way, then fine-tunes by evolution."""

    name: Literal["distill"] = "distill"
    fine_tuning: Literal["evolution"] = "evolution"
    """The default for a `tsk` student, unless the section has a key that only `dqn` takes."""
    teacher: str
    """The variant to learn from. Each seed learns from the teacher's checkpoint of the same seed."""
    rounds: Count = 6
    """The teacher drives in the first round and the student in the others. The teacher labels all."""
    labelled_states: Count = 8192
    """New states in each round. They count as environment steps."""
    labelling_epsilon: Fraction = 0.05
    """The share of random actions while those states are collected."""
    round_updates: Count = 1000
    """Updates in each round, on the states of all rounds so far."""
    offline_batch_size: Count = 256
    """Labelled states per update."""
    offline_lr: Positive = 3e-2
    """Adam's learning rate at the start of a round. It falls to 0 within it."""
    sparsity: NonNegative = 5e-4
    """The weight of a `tsk` student's sharp conditions and large slopes in the loss."""
    tolerance: Fraction = 0.003
    """What each kind of simplification may add to the error, where a constant action has an error of 1.
    It is done before each of the last two rounds; with 0, never."""
    env_steps: CountFromZero = 300_000
    """Environment steps of fine-tuning per seed, after the labelled states; 0 for none."""
    sigma: Positive = 0.1
    """The first spread of the candidates, as a share of the size of the policy's numbers."""

    revision = 1
    config = "fuzzy_rllib.algorithms.distill.rounds:cohort_config"

    @field_validator("fine_tuning", mode="before")
    @classmethod
    def _names_both_methods(cls, method: Any) -> Any:
        if method != "evolution":
            raise ValueError("should be `evolution` or `dqn`")
        return method

    def teacher_variant(self) -> str:
        return self.teacher

    def total_updates(self) -> int:
        return self.rounds * self.round_updates

    def total_effort(self) -> float:
        return self.effort(self.rounds * self.labelled_states + self.total_env_steps(), self.total_updates())


class DistillSettings(QLearningSettings):
    """Fits the policy to states that a teacher labels, then fine-tunes it by DQN. Discrete actions only."""

    name: Literal["distill"] = "distill"
    fine_tuning: Literal["dqn"] = added_later("dqn")
    """The default for any other student."""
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

    @classmethod
    def kind_for(cls, section: dict[str, Any], policy: str | None) -> type[Settings]:
        ours = cls.model_fields.keys() - RoundsSettings.model_fields.keys()
        default = "evolution" if policy == "tsk" and not ours & section.keys() else "dqn"
        return cls if section.get("fine_tuning", default) == "dqn" else RoundsSettings

    def check(self, task: Task, policy: PolicySettings) -> None:
        if not isinstance(task.actions, DiscreteActions):
            raise InputError("DQN cannot fine-tune continuous actions; give `fine_tuning: evolution`")
        super().check(task, policy)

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
