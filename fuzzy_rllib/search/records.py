"""What passes between the planning, running and tracking of a search. Plain data."""

from typing import Any, Literal

from pydantic import BaseModel

from fuzzy_rllib.search.space import Dimension


class Proposal(BaseModel):
    """One setting to try, as a cohort on the tuning seeds."""

    number: int
    """Counts from 0."""
    values: dict[str, Any]
    """The searched settings, by dotted key."""
    cutoffs: list[float | None]
    """Per rung, the score that the cohort must match to go on; None lets any pass."""


class SearchTrial(BaseModel):
    """What came of a proposal."""

    number: int
    values: dict[str, Any]
    status: Literal["finished", "stopped", "failed"]
    """`stopped` missed a cut-off. `failed` had a seed that failed, diverged or scored no finite value."""
    reason: str | None = None
    score: float | None = None
    """The mean validation score over every tuning seed; None unless the trial finished."""
    seed_scores: dict[int, float] = {}
    rung_scores: list[float] = []
    """The mean score at each rung that the trial reached."""
    rules: float | None = None
    """The mean over the tuning seeds."""
    seconds: float = 0.0


class Search(BaseModel):
    """A variant's search, validated. Until it has a winner, the variant's settings are placeholders."""

    identity: str
    """Digest of all that decides the trials, except how many there are."""
    trials: int
    batch: int
    seeds: list[int]
    sampler_seed: int
    space: dict[str, Dimension]
    rungs: list[float]
    metric: str
    direction: Literal["min", "max"]
    condition: str
    score: Literal["checkpoint", "curve"]
    fewest_rules: bool
    tolerance: float
    base: dict[str, Any]
    """The sections as the file gives them, without defaults: what a proposal's values are laid over."""
    while_tuning: dict[str, Any]
    """Laid over every proposal, but not over the winner."""
    forced: dict[str, Any] = {}
    """What `--set` lays over everything."""
    teachers: list[dict[str, Any]] = []
    """Settings to train first on the tuning seeds. Each teaches the next, and the last teaches the trials."""
    winner: SearchTrial | None = None
