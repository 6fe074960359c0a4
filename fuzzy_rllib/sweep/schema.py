"""The sweep file's own keys. Algorithms, policies, environments and evaluation each bring their section."""

import unicodedata
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from fuzzy_rllib.execution.resources import Resources
from fuzzy_rllib.search.space import Dimension
from fuzzy_rllib.settings import Count, CountFromZero, NonNegative, Number, Positive, Settings

MAX_RUNS = 100_000
MAX_NAME_LENGTH = 200


def check_name(name: str) -> str:
    has_controls = any(unicodedata.category(character) in ("Cc", "Zl", "Zp") for character in name)
    if has_controls or not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"should be one line of 1 to {MAX_NAME_LENGTH} characters")
    return name


def _distinct_seeds(seeds: list[int]) -> list[int]:
    for seed, count in Counter(seeds).items():
        if count > 1:
            raise ValueError(f"seed {seed} is given {'twice' if count == 2 else f'{count} times'}")
    return seeds


def _count_or_list(seeds: Any) -> Any:
    if isinstance(seeds, dict) or (isinstance(seeds, str) and not seeds.isdecimal()):
        raise ValueError("should be a count, such as 10, or a list, such as [0, 1, 2]")
    return seeds


def _fits_32_bits(seed: int) -> int:
    if seed >= 2**32:
        raise ValueError(f"should be less than {2**32:,}")
    return seed


def _auto_or_switch(value: Any) -> Any:
    try:
        return "auto" if value == "auto" else TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise ValueError("should be auto, true or false") from None


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Name = Annotated[str, AfterValidator(check_name)]
Names = Annotated[list[str], Field(min_length=1), BeforeValidator(_as_list, str | list[str])]
Seed = Annotated[CountFromZero, AfterValidator(_fits_32_bits)]
Seeds = Annotated[
    Annotated[Count, Tag("count")]
    | Annotated[list[Seed], Field(min_length=1), AfterValidator(_distinct_seeds), Tag("list")],
    Discriminator(lambda seeds: "list" if isinstance(seeds, list) else "count"),
    BeforeValidator(_count_or_list),
]
Section = dict[str, Any]
"""Validated only once a variant's layers are merged, since each layer may give just a part."""


def count_seeds(seeds: int | list[int]) -> int:
    return seeds if isinstance(seeds, int) else len(seeds)


class _Entry(Settings):
    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        return {
            key: value for key, value in entry.items() if value is not None or key not in cls.model_fields
        }


class SearchSettings(_Entry):
    """A variant's `search`. A plain name is its `like`."""

    like: Name | None = None
    """Take every key that is not given here from this variant's search, and so the same budget. Of its
    `space` and `while_tuning`, only the settings that this variant has are taken."""
    space: dict[str, Dimension] = {}
    """The settings to search, by dotted key."""
    trials: Count = 20
    """How many settings to try. Raising it extends a finished search."""
    seeds: Seeds = 3
    """The tuning seeds: a count (from 1,000,000 up) or a list. None may be a seed that the sweep reports."""
    batch: Count = 4
    """How many trials are proposed together, and so can run at once."""
    rungs: list[Annotated[Number, Field(gt=0, lt=1)]] = [0.25, 0.5]
    """Shares of training at which a trial stops if it is below the median of earlier batches."""
    score: Literal["checkpoint", "curve"] = "checkpoint"
    """Score a trial by its checkpoint, or by the mean of its learning curve, which rewards learning early."""
    fewest_rules: bool = False
    """Make the rule count a second objective."""
    tolerance: NonNegative = 0
    """The winner is the trial with the fewest rules among those within this much of the best score."""
    while_tuning: dict[str, Any] = {}
    """Settings for the trials but not for the winner, such as a shorter `algorithm.env_steps`."""
    sampler_seed: CountFromZero = 0
    """Seeds Optuna's proposals."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"like": value} if isinstance(value, str) else value


class VariantEntry(_Entry):
    """One of `variants`: what it changes. Keys may be dotted, as in `policy.rules: 4`."""

    env: Section = {}
    """Laid over the sweep's `env`. Another `id` starts the section afresh."""
    algorithm: Section = {}
    """Laid over the sweep's `algorithm`. Another `name` starts the section afresh."""
    policy: Section = {}
    """Laid over the sweep's `policy`. Another `name` starts the section afresh."""
    evaluation: Section = {}
    """Laid over the sweep's `evaluation`."""
    seeds: Seeds | None = None
    """Replaces the sweep's `seeds`. A comparison pairs the seeds that both of its variants have."""
    grid: dict[str, Any] = {}
    """Dotted keys, each with a list of values. Every combination becomes a variant."""
    search: SearchSettings | None = None
    """Tune this variant on other seeds first, then train the winner on the sweep's seeds."""


class _FamilyEntry(_Entry):
    name: Name | None = None
    """What tables call this family; by default it is named after its baseline."""
    metric: Names | None = None
    """One metric or several; by default that of `select`."""
    conditions: Names | None = None
    """By default all."""
    margin: Positive | None = None
    """Also test that each variant is worse than the baseline by less than this, in the metric's unit."""
    threshold: Number | None = None
    """Also report the steps and updates that each variant took to reach this validation score."""

    @model_validator(mode="after")
    def _amounts_have_one_unit(self) -> Self:
        if len(self.metric or ()) > 1 and (self.margin, self.threshold) != (None, None):
            raise ValueError("a `margin` or `threshold` has one metric's unit, so give one `metric`")
        return self


class CompareEntry(_FamilyEntry):
    """One of `compare`: a family of comparisons that share one Holm correction."""

    baseline: str
    """The variant that the others are compared with."""
    variants: Names | None = None
    """By default all but the baseline and the ablations. A grid's name stands for all its variants."""


class AblationsEntry(_FamilyEntry):
    """One of `ablations`: small changes to one variant, compared with it as a family of their own."""

    of: str
    """The parent: the variant that these change and are compared with."""
    variants: dict[str, Any] = Field(min_length=1)
    """Names, each with what it changes, as under the sweep's `variants`."""


Families = Annotated[list[CompareEntry], BeforeValidator(_as_list, CompareEntry | list[CompareEntry])]
Ablations = Annotated[list[AblationsEntry], BeforeValidator(_as_list, AblationsEntry | list[AblationsEntry])]


class SelectSettings(_Entry):
    """`select`: who may win, and on which validation score. Searches use the same score."""

    metric: str | None = None
    """By default the metric that chooses checkpoints."""
    condition: str | None = None
    """By default the first."""
    variants: Names | None = None
    """By default the learned fuzzy variants, or all if there are none; never the ablations."""


class SweepFile(_Entry):
    """One study: what to train, on which seeds, and what to compare."""

    name: Name
    """What `results`, `compare`, `report` and `pull` call this sweep."""
    env: Section = {}
    """The environment: a Gymnasium id, or a section."""
    algorithm: Section = {}
    """The algorithm: its name, or a section."""
    policy: Section = {}
    """The policy: its name, or a section."""
    evaluation: Section = {}
    """How checkpoints are chosen and tested."""
    seeds: Seeds = 10
    """A count (10 means 0 to 9) or a list."""
    variants: dict[str, Any] = {}
    """Names, each with what it changes. Without any there is one variant, `default`."""
    ablations: Ablations = []
    """Changes to one variant, each set compared with its parent."""
    compare: Families | None = None
    """The families of comparisons. By default one: every variant against the first."""
    select: SelectSettings = SelectSettings()
    """Who may win."""
    compile: Annotated[Literal["auto"] | bool, BeforeValidator(_auto_or_switch)] = "auto"
    """Whether PPO's and DQN's updates are compiled: faster, but rounded differently. `auto` compiles a long
    sweep if it can, and keeps to what the sweep's first run chose."""
    resources: Resources = Resources()
    """What each worker holds. No result depends on it."""

    @model_validator(mode="before")
    @classmethod
    def _variant_keys_stay_in_variants(cls, sweep: Any) -> Any:
        for key in ("grid", "search"):
            if isinstance(sweep, dict) and key in sweep:
                raise ValueError(f"`{key}` belongs inside a variant: `variants: {{NAME: {{{key}: ...}}}}`")
        return sweep
