"""The `algorithm` section for DQN."""

import math
from typing import Literal, Self

from pydantic import model_validator

from fuzzy_rllib.algorithms.base import GradientSettings
from fuzzy_rllib.algorithms.penalties import PenaltySettings
from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.tsk import TSKSettings
from fuzzy_rllib.settings import Count, CountFromZero, Fraction, Positive


class QLearningSettings(PenaltySettings, GradientSettings):
    """What DQN shares with the algorithms that end in it."""

    env_steps: CountFromZero = 50_000
    """Environment steps per seed, rounded up to whole iterations."""
    gamma: Fraction = 0.99
    """The discount."""
    batch_size: Count = 64
    """Transitions per update."""
    replay_size: Count = 50_000
    """Each seed replays its latest transitions, up to this many."""
    learning_starts: CountFromZero = 500
    """Steps before the first update."""
    num_envs: Count = 1
    """Copies of the environment per seed. An iteration steps each once."""
    updates_per_step: Positive = 1.0
    """Updates per environment step, whatever `num_envs` is."""
    target_interval: Count = 200
    """Updates between copies of the policy into the target network."""
    epsilon_start: Fraction = 1.0
    """The first share of random actions."""
    epsilon_end: Fraction = 0.05
    """The last share of random actions."""
    epsilon_fraction: Fraction = 0.5
    """The share of `env_steps` over which epsilon falls in a straight line."""
    double: bool = True
    """Whether the policy picks the next action that the target network values, or that network itself."""
    loss: Literal["huber", "mse"] = "huber"
    """How temporal-difference errors are weighed."""
    max_grad_norm: Positive = 10.0
    """Each seed's gradient is scaled down to this norm."""

    def check(self, task: Task, policy: PolicySettings) -> None:
        if not isinstance(task.actions, DiscreteActions):
            raise InputError("DQN needs discrete actions, and this environment's are continuous; use `ppo`")
        if isinstance(policy, TSKSettings) and policy.output == "command":
            raise InputError("DQN learns a value for each action, which `output: command` cannot hold")
        super().check(task, policy)
        self.penalty(task)

    def budget_keys(self) -> set[str]:
        epsilon_falls = self.epsilon_fraction and self.epsilon_start != self.epsilon_end
        return set() if epsilon_falls else {"env_steps"}

    def steps_per_iteration(self) -> int:
        return self.num_envs

    def total_env_steps(self) -> int:
        return math.ceil(self.env_steps / self.num_envs) * self.num_envs

    def total_updates(self) -> int:
        return self.updates_at(self.total_env_steps())

    def epsilon_at(self, env_steps: int) -> float:
        falling = self.epsilon_fraction * self.env_steps
        if env_steps >= falling:
            return self.epsilon_end
        return self.epsilon_start + (self.epsilon_end - self.epsilon_start) * env_steps / falling

    def updates_at(self, env_steps: int) -> int:
        """How many updates are due in all once this many steps are taken."""
        return max(0, math.floor((env_steps - self.learning_starts) * self.updates_per_step))


class DQNSettings(QLearningSettings):
    """Double DQN with uniform replay; the policy's outputs are the action values. Discrete actions only."""

    name: Literal["dqn"] = "dqn"

    revision = 1
    config = "fuzzy_rllib.algorithms.dqn.algorithm:cohort_config"

    @model_validator(mode="after")
    def _learns(self) -> Self:
        if not self.total_updates():
            raise ValueError(
                f"env_steps ({self.env_steps}) ends before the first update; raise it, or lower "
                f"learning_starts ({self.learning_starts})"
            )
        return self
