"""All that an algorithm is told about the cohort it trains."""

from dataclasses import dataclass, field
from typing import Any, Self

from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.checkpoint import Checkpoint


@dataclass(frozen=True)
class CohortSpec:
    env: EnvSettings
    task: Task
    algorithm: Any
    """The algorithm's own subclass of `AlgorithmSettings`."""
    policy: PolicySettings
    seeds: list[int]
    teachers: dict[int, Checkpoint] = field(default_factory=dict)
    """By seed."""
    stages: int = 1
    """The run is cut into this many calls of `Algorithm.train`, or fewer if it has fewer iterations."""
    compiled: bool = False
    """Whether updates run as compiled code, which rounds differently."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # RLlib copies its config a dozen times, and nothing here changes
