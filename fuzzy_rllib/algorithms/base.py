"""What a plan knows of an algorithm. Importing this loads no Ray."""

from typing import Any, ClassVar, Literal, Self

from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.settings import Positive, Settings


class AlgorithmSettings(Settings):
    """The `algorithm` section of a sweep file; each algorithm has a subclass."""

    name: str

    revision: ClassVar[int]
    """Part of a run's identity. Raise it when the same settings would give other weights."""
    config: ClassVar[str | None]
    """`module:function` that turns a `CohortSpec` into an RLlib config; None if nothing trains."""

    @classmethod
    def kind_for(cls, section: dict[str, Any], policy: str | None) -> type[Settings]:
        """The class that reads this section, where one name stands for several methods."""
        return cls

    def check(self, task: Task, policy: PolicySettings) -> None:
        """Raise `InputError` if this algorithm cannot train that policy on the task."""

    def teacher_variant(self) -> str | None:
        """The variant whose checkpoint of the same seed this algorithm starts from."""
        return None

    def for_policy(self, policy: PolicySettings) -> Self:
        """These settings, with the defaults that depend on the policy filled in."""
        return self

    def check_teacher(
        self, task: Task, policy: PolicySettings, teacher: PolicySettings, trained_by: str
    ) -> None:
        """Raise `InputError` if that policy cannot learn from this teacher, trained by that algorithm."""

    def budget_keys(self) -> set[str]:
        """The settings that only say when training ends, so that a longer run can continue a shorter one."""
        return set()

    def steps_per_iteration(self) -> int:
        """The environment steps that one `training_step` takes for each seed."""
        return 1

    def total_env_steps(self) -> int:
        """The steps that a whole run takes, rounded up to whole iterations."""
        return 0

    def total_updates(self) -> int:
        """The updates that a whole run takes."""
        return self.total_env_steps()

    def effort(self, env_steps: int, updates: int) -> float:
        """What training time is roughly proportional to, counted in updates."""
        return updates

    def total_effort(self) -> float:
        return self.effort(self.total_env_steps(), self.total_updates())


def check_trainable(algorithm: str, task: Task, policy: PolicySettings) -> None:
    if not policy.learned:
        raise InputError(f"`{policy.name}` is a fixed controller; give it `algorithm: {{name: none}}`")
    if not any(parameter.requires_grad for parameter in policy.outline(task).parameters()):
        raise InputError(f"policy `{policy.name}` has no parameters for `{algorithm}` to train")


class GradientSettings(AlgorithmSettings):
    """An algorithm that trains by gradient descent."""

    lr: Positive | None = None
    """Adam's learning rate for the policy. By default 0.01 for `tsk`, 0.03 for `tsk_grid`, else 0.001."""

    def for_policy(self, policy: PolicySettings) -> Self:
        return self.model_copy(update={"lr": self.lr or policy.default_lr})

    def check(self, task: Task, policy: PolicySettings) -> None:
        check_trainable(self.name, task, policy)


class NoTrainingSettings(AlgorithmSettings):
    """Evaluates a fixed controller as it is."""

    name: Literal["none"] = "none"

    revision = 1
    config = None
