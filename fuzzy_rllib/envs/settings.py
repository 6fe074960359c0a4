"""The `env` section of a sweep file."""

from typing import Any, Self

from pydantic import JsonValue, model_validator

from fuzzy_rllib.settings import Count, Number, Settings


class InputSettings(Settings):
    """One entry of the observation. What is left out comes from the environment. A string is its `name`."""

    name: str | None = None
    """What rules and figures call this input."""
    unit: str | None = None
    """Its physical unit."""
    range: tuple[Number, Number] | None = None
    """The lowest and highest value that fuzzy sets should cover."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _range_ascends(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError(f"range {list(self.range)} should go from low to high")
        return self


class EnvSettings(Settings):
    """A Gymnasium environment with vector observations. A plain string is its `id`."""

    id: str
    """A Gymnasium id. `module:Id-v0` imports that module first, from beside the sweep file or the path."""
    kwargs: dict[str, JsonValue] = {}
    """Keywords for `gymnasium.make`, such as `max_episode_steps`."""
    inputs: list[InputSettings] = []
    """Names, units and ranges of the observation's entries, in order."""
    evaluation_step_limit: Count = 10_000
    """Where evaluation cuts an episode short, so that an environment with no time limit still ends."""

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        return {"id": value} if isinstance(value, str) else value

    def under(self, condition: dict[str, JsonValue]) -> Self:
        """This environment with a condition's keywords laid over its own."""
        return self.model_copy(update={"kwargs": self.kwargs | condition})
