"""What passes between planning, training and tracking. Plain data: reading it needs neither torch nor Ray."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from fuzzy_rllib.execution.resources import Resources
from fuzzy_rllib.search.records import Search
from fuzzy_rllib.settings import added_later

Direction = Literal["min", "max"]
Status = Literal["pending", "running", "interrupted", "finished", "diverged", "failed"]
Table = dict[str, list[Any]]
"""Columns of equal length, by name, holding JSON values."""


class PlannedRun(BaseModel):
    """One variant on one seed."""

    seed: int
    identity: str
    """Digest of all that decides the weights. Within a sweep, one identity is one MLflow run."""
    evaluation_identity: str
    """Digest of all that decides the scores. If only this changed, the checkpoint is evaluated again."""


class Lineage(BaseModel):
    """How a variant finds runs of another length to continue."""

    digest: str
    """Shared by the variants that differ only in when training pauses and ends."""
    env_steps: int
    """When this one's ends."""


class Variant(BaseModel):
    """One fully resolved setting of environment, algorithm, policy and evaluation."""

    name: str
    settings: dict[str, Any]
    """The JSON form of `VariantSettings`, defaults included."""
    runs: list[PlannedRun]
    rules: int | None
    """None for a policy without rules; the cap for one that grows them."""
    parameters: int
    metrics: dict[str, Direction]
    conditions: list[str]
    teacher: str | None = None
    parent: str | None = None
    """The variant that this one is an ablation of."""
    grid: dict[str, Any] = {}
    """Its point of a grid, by dotted key."""
    search: Search | None = None
    lineage: Lineage | None = None
    """None if every step of training depends on when it ends."""


class Comparison(BaseModel):
    variant: str
    baseline: str
    condition: str
    metric: str


class Family(BaseModel):
    """Comparisons that share one Holm correction."""

    name: str
    comparisons: list[Comparison]
    seeds_needed: int = 0
    """The fewest seeds with which any of them could be significant."""
    margin: float | None = None
    """How much worse than the baseline still counts as no worse."""
    threshold: float | None = None
    """The validation score whose cost in steps and updates is reported."""
    ablation: bool = False


class Selection(BaseModel):
    """Who may win, and on which validation score."""

    metric: str
    condition: str
    variants: list[str]


class Plan(BaseModel):
    """A sweep file, validated and expanded. Each `run` stores its plan, and readers follow the latest."""

    format_version: Literal[1] = 1
    name: str
    source: str
    """The text of the sweep file."""
    overrides: list[str]
    """The `--set` arguments."""
    variants: list[Variant]
    families: list[Family]
    select: Selection
    resources: Resources = added_later(Resources())
    warnings: list[str]
    compiled: bool = added_later(False)
    """What the sweep's `compile` came to. `auto` keeps to it in every later plan."""


@dataclass(frozen=True)
class CurvePoint:
    """One seed's progress at one moment of training. Every value is finite."""

    seed: int
    env_steps: int
    updates: int
    values: dict[str, float]
    """`validation/<metric>`, and `train/<name>` for episode returns, losses and rule counts."""


@dataclass(frozen=True)
class Snapshot:
    """All that one seed needs to train on from one moment, as `algorithms.snapshots` writes it."""

    seed: int
    env_steps: int
    """As `total_env_steps` counts them: without those of pretraining."""
    data: bytes = field(repr=False)
    final: bool = False
    """Taken at the end of training, and kept for a longer run to continue from."""


@dataclass(frozen=True)
class Resumption:
    """What became of the snapshots that some seeds of a cohort were given."""

    seeds: list[int]
    env_steps: int = 0
    """Where they went on from."""
    continued: bool = False
    """Whether the snapshots were those of a run of another length."""
    refusal: str | None = None
    """Why they started over instead."""


@dataclass(frozen=True)
class Training:
    """What training left of one run."""

    status: Literal["finished", "diverged"]
    reason: str | None
    env_steps: int
    updates: int
    seconds: float
    """This seed's share of its cohort's training time."""
    parameters: int
    rules: int | None
    weights_sha256: str
    checkpoint: bytes
    """The chosen policy, as `policies.checkpoint` writes it."""


@dataclass(frozen=True)
class Evaluation:
    """A checkpoint's scores. A value that is not finite is NaN."""

    validation: dict[str, dict[str, float]]
    """Condition -> metric -> mean over the validation scenarios, which all seeds share."""
    test: dict[str, dict[str, list[float]]]
    """Condition -> metric -> one value per test scenario."""
    tables: dict[str, Table] = field(default_factory=dict)
    """What the variant's analyses measured, by name."""


@dataclass(frozen=True)
class Failure:
    reason: str
    traceback: str


@dataclass(frozen=True)
class RunOutcome:
    """The end of one run. A run that trained and then failed in evaluation keeps its training."""

    seed: int
    training: Training | None = None
    """None if training failed, or if a stored checkpoint was only evaluated again."""
    evaluation: Evaluation | None = None
    failure: Failure | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    """Further artifacts of the run, by file name."""
