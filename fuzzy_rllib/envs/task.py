"""What a policy needs to know of an environment. Plain data, kept with every checkpoint and bundle."""

from typing import Literal

from pydantic import BaseModel

from fuzzy_rllib.records import Direction


class Input(BaseModel):
    name: str
    unit: str = ""
    range: tuple[float, float] | None = None
    """None for an unbounded input that has not been measured yet."""


class DiscreteActions(BaseModel):
    kind: Literal["discrete"] = "discrete"
    count: int
    start: int = 0
    """The action that index 0 stands for."""
    values: list[float] | None = None
    """The physical value of each action, where the environment states one."""
    unit: str = ""


class ContinuousActions(BaseModel):
    kind: Literal["continuous"] = "continuous"
    low: list[float]
    high: list[float]
    unit: str = ""


class Task(BaseModel):
    inputs: list[Input]
    actions: DiscreteActions | ContinuousActions
    metrics: dict[str, Direction]
    """`return`, `length` and those that the environment declares."""
    links: list[list[int]] = []
    """For each continuous action, the inputs of the link that it drives, if each link has its own reward."""

    @property
    def obs_dim(self) -> int:
        return len(self.inputs)

    @property
    def out_dim(self) -> int:
        """A policy gives one score per discrete action, or one value per continuous action."""
        return self.actions.count if isinstance(self.actions, DiscreteActions) else len(self.actions.low)
