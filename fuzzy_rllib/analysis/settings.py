"""The `evaluation` section of a sweep file."""

from typing import Any, ClassVar, Literal

from pydantic import Field, JsonValue, field_validator

from fuzzy_rllib.settings import Count, Settings


class EvaluationSettings(Settings):
    """How checkpoints are chosen and scored. Policies act greedily throughout."""

    episodes: Count = Field(32, le=100_000)
    """Test episodes per seed and condition."""
    conditions: dict[str, dict[str, JsonValue]] = Field({"default": {}}, min_length=1)
    """Named test settings: each gives keywords that are laid over the environment's own."""
    analyses: list[str] = []
    """Further measurements of each trained policy, by name."""
    checkpoint: Literal["best", "last"] = "best"
    """Which checkpoint is kept: the best at validation (the latest of equals), or the last."""
    checkpoint_metric: str = "return"
    """What `best` is judged by, on the training environment."""
    validations: Count = 10
    """How often training pauses to validate, at even intervals. Each pause is a point of the curves."""
    validation_episodes: Count = Field(10, le=100_000)
    """Episodes per validation. All seeds and variants meet the same ones, and none is a test episode."""

    training_keys: ClassVar[frozenset[str]] = frozenset(
        {"checkpoint", "checkpoint_metric", "validations", "validation_episodes"}
    )
    """These decide which weights are kept; the others can change without training again."""

    @field_validator("conditions", mode="before")
    @classmethod
    def _empty_condition(cls, conditions: Any) -> Any:
        if isinstance(conditions, dict):
            return {name: {} if keywords is None else keywords for name, keywords in conditions.items()}
        return conditions
