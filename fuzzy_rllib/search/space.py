"""The values that a search may give to one setting."""

import math
from typing import Any, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from fuzzy_rllib.settings import CountFromZero, Number, Positive, Settings


class Dimension(Settings):
    """One searched setting: give one of the first five keys. A plain list is its `choices`."""

    choices: list[JsonValue] | None = Field(None, min_length=1)
    """Values of any kind, in no order."""
    range: tuple[Number, Number] | None = None
    """Any number from the first to the second."""
    log_range: tuple[Positive, Positive] | None = None
    """The same, with every factor of ten equally likely."""
    integers: tuple[CountFromZero, CountFromZero] | None = None
    """Any whole number from the first to the second, both included."""
    log_integers: tuple[CountFromZero, CountFromZero] | None = None
    """The same, with every doubling equally likely."""
    when: dict[str, list[JsonValue]] = {}
    """Search this setting only where earlier choices took one of these values: `{policy.name: tsk}`."""

    @model_validator(mode="before")
    @classmethod
    def _from_choices(cls, value: Any) -> Any:
        return {"choices": value} if isinstance(value, list) else value

    @field_validator("when", mode="before", json_schema_input_type=dict[str, Any])
    @classmethod
    def _from_single_values(cls, when: Any) -> Any:
        if not isinstance(when, dict):
            return when
        return {key: value if isinstance(value, list) else [value] for key, value in when.items()}

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = [self.choices, self.range, self.log_range, self.integers, self.log_integers]
        if sum(kind is not None for kind in kinds) != 1:
            raise ValueError("needs exactly one of choices, range, log_range, integers and log_integers")
        if self.choices is None and self.extremes[0] >= self.extremes[1]:
            raise ValueError(f"{self.extremes} should go from low to high")
        if self.log_integers and self.log_integers[0] < 1:
            raise ValueError("log_integers should start at 1 or more")
        return self

    @property
    def extremes(self) -> list[Any]:
        """Every choice, or both ends of the range."""
        return list(self.choices or self.range or self.log_range or self.integers or self.log_integers or ())

    @property
    def size(self) -> float:
        """How many values there are."""
        if self.choices:
            return len(self.choices)
        low, high = self.extremes
        return high - low + 1 if self.integers or self.log_integers else math.inf

    def applies(self, values: dict[str, Any]) -> bool:
        """Whether this setting exists beside the values chosen so far."""
        return all(key in values and values[key] in allowed for key, allowed in self.when.items())
