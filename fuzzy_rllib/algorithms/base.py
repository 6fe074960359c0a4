"""What a plan knows of an algorithm. Importing this loads no Ray."""

from typing import ClassVar

from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.settings import Settings


class AlgorithmSettings(Settings):
    """The `algorithm` section of a sweep file; each algorithm has a subclass."""

    name: str

    revision: ClassVar[int]
    """Part of a run's identity. Raise it when the same settings would give other weights."""
    config: ClassVar[str | None]
    """`module:function` that turns a `CohortSpec` into an RLlib config; None if nothing trains."""

    def check(self, task: Task, policy: PolicySettings) -> None:
        """Raise `InputError` if this algorithm cannot train that policy on the task."""

    def teacher_variant(self) -> str | None:
        """The variant whose checkpoint of the same seed this algorithm starts from."""
        return None

    def total_env_steps(self) -> int:
        """The steps that a whole run takes, rounded up to whole iterations."""
        return 0
