"""The `fuzzy_q` section of a sweep file."""

import math
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from fuzzy_rllib.algorithms.base import AlgorithmSettings
from fuzzy_rllib.envs.task import ContinuousActions, Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.denfis import DenfisSettings
from fuzzy_rllib.policies.linked import LinkedSettings
from fuzzy_rllib.settings import Count, Fraction, Number, Positive

ITERATION_STEPS = 500


class FuzzyQSettings(AlgorithmSettings):
    """Online Q-learning of an `fql`, `dfql` or `denfis` policy: one update after every step, no replay."""

    name: Literal["fuzzy_q"] = "fuzzy_q"
    env_steps: Count = 50_000
    """Steps for each seed, rounded up to a multiple of 500."""
    gamma: Fraction = 0.97
    """The discount of future costs."""
    lr: Annotated[Positive, Field(le=1)] | None = None
    """The step size. By default 1, and 0.3 where `fql` or `dfql` blends a continuous action."""
    epsilon_start: Fraction = 0.5
    """The first probability of a random choice."""
    epsilon_decay: Fraction = 0.9
    """What that probability is multiplied by, once every `epsilon_period` steps."""
    epsilon_period: Count = 1000
    """Steps between two decays."""
    epsilon_end: Fraction = 0.002
    """The least probability of a random choice."""
    forgetting: Number = Field(0.99, ge=0.5, le=1)
    """`denfis`: the forgetting factor of its recursive least squares."""
    drift: Fraction = 0.003
    """`denfis`: how far each update moves a rule's P back towards its start, which keeps it learning."""
    teacher: str | None = None
    """`denfis`: a variant of `fuzzy_q` whose states and costs, seed by seed, give the first rules."""

    revision: ClassVar[int] = 1
    config: ClassVar[str | None] = "fuzzy_rllib.algorithms.fuzzy_q.algorithm:cohort_config"

    def check(self, task: Task, policy: PolicySettings) -> None:
        if not isinstance(policy, LinkedSettings):
            raise InputError(f"algorithm fuzzy_q trains the policies fql, dfql and denfis, not {policy.name}")
        if self.teacher and not isinstance(policy, DenfisSettings):
            raise InputError(f"only denfis starts from a teacher; remove algorithm.teacher for {policy.name}")

    def check_teacher(
        self, task: Task, policy: PolicySettings, teacher: PolicySettings, trained_by: str
    ) -> None:
        assert isinstance(policy, LinkedSettings)
        if not isinstance(teacher, LinkedSettings):
            raise InputError(f"the teacher of denfis should be fql, dfql or denfis, not {teacher.name}")
        if trained_by != self.name:
            raise InputError(f"the teacher of denfis should be trained by fuzzy_q, not by {trained_by}")
        if isinstance(task.actions, ContinuousActions) and teacher.levels != policy.levels:
            raise InputError(
                f"policy.levels is {policy.levels}, but {teacher.levels} in the teacher; make them equal"
            )

    def teacher_variant(self) -> str | None:
        return self.teacher

    def budget_keys(self) -> set[str]:
        return {"env_steps"}

    def steps_per_iteration(self) -> int:
        return ITERATION_STEPS

    def total_env_steps(self) -> int:
        return math.ceil(self.env_steps / ITERATION_STEPS) * ITERATION_STEPS

    def epsilon_at(self, steps: int) -> float:
        decays = steps // self.epsilon_period
        return max(self.epsilon_end, self.epsilon_start * self.epsilon_decay**decays)
