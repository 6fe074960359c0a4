"""The `algorithm` section for evolution."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from fuzzy_rllib.algorithms.base import AlgorithmSettings, check_trainable
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.settings import Count, CountFromZero, Positive

ITERATION_STEPS = 1000
MOST_EPISODES = 4096
"""In a generation. Each takes a copy of the environment."""
MOST_CANDIDATES = 512
"""Updating a covariance takes up to 2.5 MB for each."""
MOST_NUMBERS = 5_000_000
"""In one seed's candidates together."""


class EvolvingSettings(AlgorithmSettings):
    """What evolution shares with the algorithms that end in it."""

    env_steps: CountFromZero = 300_000
    """Environment steps per seed, rounded up to whole iterations of 1,000."""
    population: Count = Field(24, ge=4)
    """Candidates per generation."""
    episodes: Count = 4
    """Episodes per candidate. A generation's candidates all meet the same new scenarios."""
    sigma: Positive = 0.3
    """The first spread of the candidates, as a share of the size of the policy's numbers."""
    objective: dict[str, Positive] = Field({"return": 1.0}, min_length=1)
    """Weights of the metrics that candidates are ranked by, each in its own better direction."""

    @model_validator(mode="after")
    def _generation_fits(self) -> Self:
        if (episodes := self.population * self.episodes) > MOST_EPISODES:
            raise ValueError(f"population x episodes is {episodes:,}, and the limit is {MOST_EPISODES:,}")
        if self.population > MOST_CANDIDATES:
            raise ValueError(f"population is {self.population:,}, and the limit is {MOST_CANDIDATES}")
        return self

    def check(self, task: Task, policy: PolicySettings) -> None:
        check_trainable(self.name, task, policy)
        if (numbers := self.population * policy.parameters_in(policy.outline(task))) > MOST_NUMBERS:
            raise InputError(
                f"`population` x the policy's parameters is {numbers:,}, and the limit is {MOST_NUMBERS:,}"
            )
        if unknown := [name for name in self.objective if name not in task.metrics]:
            raise InputError(f"`objective` names `{unknown[0]}`; the metrics are {', '.join(task.metrics)}")

    def budget_keys(self) -> set[str]:
        return {"env_steps"}

    def steps_per_iteration(self) -> int:
        return ITERATION_STEPS

    def total_env_steps(self) -> int:
        return math.ceil(self.env_steps / ITERATION_STEPS) * ITERATION_STEPS

    def total_updates(self) -> int:
        return 0

    def effort(self, env_steps: int, updates: int) -> float:
        return env_steps / 100


class EvolutionSettings(EvolvingSettings):
    """CMA-ES: it needs no gradient and no frequent reward, and suits policies of few numbers."""

    name: Literal["evolution"] = "evolution"
    env_steps: Count = 300_000
    """Environment steps per seed, rounded up to whole iterations of 1,000."""

    revision = 1
    config = "fuzzy_rllib.algorithms.evolution.algorithm:cohort_config"
