"""What a policy needs to know of an environment. Plain data, kept with every checkpoint and bundle."""

from typing import Any, Literal

from pydantic import BaseModel

from fuzzy_rllib.errors import InputError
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
    lqr: dict[str, Any] = {}
    """The environment's linear model and weights, which an `lqr` policy uses unless it is given others."""

    def input_index(self, reference: str | int) -> int:
        """The position of an input that a setting gives by name or by position."""
        names = [entry.name for entry in self.inputs]
        if reference in names:
            return names.index(str(reference))
        if isinstance(reference, int) and 0 <= reference < len(names):
            return reference
        raise InputError(f"There is no input {reference!r}; the inputs, from 0, are {', '.join(names)}.")

    @property
    def obs_dim(self) -> int:
        return len(self.inputs)

    @property
    def out_dim(self) -> int:
        """A policy gives one score per discrete action, or one value per continuous action."""
        return self.actions.count if isinstance(self.actions, DiscreteActions) else len(self.actions.low)
