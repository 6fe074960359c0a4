"""What every section of a sweep file is built from."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Settings(BaseModel):
    """A section of a sweep file. The docstring under each field is its entry in the reference."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, validate_default=True
    )


def added_later(default: Any) -> Any:
    """The default of a setting that a release lacked. Left at it, stored runs keep their identities."""
    return Field(default, exclude_if=lambda value: value == default)


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):  # Python would quietly read `true` as 1
        raise ValueError("should be a number")
    return value


_NOT_BOOLEAN = BeforeValidator(_refuse_booleans)

Number = Annotated[float, _NOT_BOOLEAN]
Positive = Annotated[float, Field(gt=0), _NOT_BOOLEAN]
NonNegative = Annotated[float, Field(ge=0), _NOT_BOOLEAN]
Fraction = Annotated[float, Field(ge=0, le=1), _NOT_BOOLEAN]
Count = Annotated[int, Field(ge=1), _NOT_BOOLEAN]
CountFromZero = Annotated[int, Field(ge=0), _NOT_BOOLEAN]
LayerWidths = Annotated[list[Annotated[Count, Field(le=4096)]], Field(max_length=16)]
