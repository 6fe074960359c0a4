"""The scores of every run, and of every variant over its seeds."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fuzzy_rllib.analysis.statistics import Estimate, mean_interval
from fuzzy_rllib.records import Direction, Variant
from fuzzy_rllib.tracking.store import Store

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredSweep

_RUN_KEYS = ("status", "reason", "env_steps", "updates", "parameters", "rules", "weights_sha256", "run_id")


def results(
    name: str, *, store: str | Path | None = None, tracking_uri: str | None = None
) -> list[dict[str, Any]]:
    """A row per run and condition. `metrics` holds the test means: None if not finite, none if not scored."""
    return result_rows(Store(store, tracking_uri).read(name))


def result_rows(sweep: "StoredSweep") -> list[dict[str, Any]]:
    return [
        {"variant": run.variant, "seed": run.seed, "condition": condition}
        | {key: getattr(run, key) for key in _RUN_KEYS}
        | {"metrics": {name: _finite(run.score(condition, name)) for name in run.test.get(condition, {})}}
        for variant in sweep.plan.variants
        for run in sweep.runs(variant.name)
        for condition in variant.conditions
    ]


def flatten(row: dict[str, Any]) -> dict[str, Any]:
    """A result with a column per metric. A metric that is called like another column gets a prefix."""
    metrics = {f"metrics.{name}" if name in row else name: value for name, value in row["metrics"].items()}
    return {name: value for name, value in row.items() if name != "metrics"} | metrics


@dataclass(frozen=True)
class Standing:
    """One variant's test scores on one condition and metric."""

    variant: Variant
    condition: str
    metric: str
    scores: dict[int, float]
    """By seed, for the seeds that have a finite score."""
    diverged: list[int]
    absent: Counter[str]
    """How many seeds have no score, by cause."""
    rules: float | None
    """The mean over the trained seeds."""
    parameters: float

    @property
    def mean(self) -> Estimate | None:
        return mean_interval(list(self.scores.values())) if self.scores else None

    @property
    def seeds_in_words(self) -> str:
        """Such as `10`, or `8 of 10 (2 failed, 1 diverged)`."""
        return self._count + self.gaps

    @property
    def seeds_in_a_sentence(self) -> str:
        return f"{self._count} seed{'' if len(self.variant.runs) == 1 else 's'}{self.gaps}"

    @property
    def gaps(self) -> str:
        """Such as ` (2 failed, 1 diverged)`; empty if every seed finished."""
        notes = [f"{count} {cause}" for cause, count in self.absent.items()]
        notes += [f"{len(self.diverged)} diverged"] if self.diverged else []
        return f" ({', '.join(notes)})" if notes else ""

    @property
    def _count(self) -> str:
        return f"{len(self.scores)} of {len(self.variant.runs)}" if self.absent else str(len(self.scores))


def standing(sweep: "StoredSweep", variant_name: str, condition: str, metric: str) -> Standing:
    variant, runs = sweep.variant(variant_name), sweep.runs(variant_name)
    scores = {run.seed: score for run in runs if math.isfinite(score := run.score(condition, metric))}
    rules = [run.rules for run in runs if run.rules is not None]
    parameters = [run.parameters for run in runs if run.parameters is not None]
    return Standing(
        variant=variant,
        condition=condition,
        metric=metric,
        scores=scores,
        diverged=[run.seed for run in runs if run.status == "diverged"],
        absent=Counter("not finite" if run.scored else run.status for run in runs if run.seed not in scores),
        rules=sum(rules) / len(rules) if rules else variant.rules,
        parameters=sum(parameters) / len(parameters) if parameters else variant.parameters,
    )


def standings(sweep: "StoredSweep", metric: str) -> list[Standing]:
    """Every variant that reports this metric, on each of its conditions."""
    return [
        standing(sweep, variant.name, condition, metric)
        for variant in sweep.plan.variants
        if metric in variant.metrics
        for condition in variant.conditions
    ]


def headline_metrics(sweep: "StoredSweep") -> list[str]:
    """The metrics that the sweep selects on or compares."""
    compared = [each.metric for family in sweep.plan.families for each in family.comparisons]
    return list(dict.fromkeys([sweep.plan.select.metric, *compared]))


def sign_of(direction: Direction) -> int:
    """The factor that makes larger better."""
    return 1 if direction == "max" else -1


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
