"""What an analysis is given, and what it must provide."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.records import Table

if TYPE_CHECKING:
    from fuzzy_rllib.analysis.settings import EvaluationSettings
    from fuzzy_rllib.policies.checkpoint import Checkpoint


@dataclass(frozen=True)
class Subject:
    """One evaluated run."""

    seed: int
    env: EnvSettings
    evaluation: "EvaluationSettings"
    checkpoint: "Checkpoint"
    teacher: "Checkpoint | None" = None


@dataclass(frozen=True)
class Analysis:
    measure: Callable[[Subject], dict[str, Table]]
    """The run's tables, by name. Two analyses may share a name only for the same table."""
    obstacle: Callable[[Task, PolicySettings, bool], str | None]
    """From the task, the policy and whether it has a teacher: what the analysis needs and lacks, or None."""
    revision: int = 1
    """Raise it when the same run would give other tables; stored runs are then evaluated again."""
