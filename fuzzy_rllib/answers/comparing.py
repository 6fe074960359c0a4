"""Paired comparisons over seeds, corrected within each family."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from fuzzy_rllib.analysis import statistics
from fuzzy_rllib.analysis.statistics import Estimate, Floats
from fuzzy_rllib.answers.results import Standing, sign_of, standing
from fuzzy_rllib.records import Family, Table
from fuzzy_rllib.tracking.store import Store

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredSweep


class Row(TypedDict):
    family: str
    variant: str
    baseline: str
    condition: str
    metric: str
    complete: bool
    n: int
    n_nonzero: int | None
    n_diverged: int
    difference: float | None
    ci_low: float | None
    ci_high: float | None
    p: float | None
    p_holm: float | None
    significant: bool | None
    better: str | None


def compare(name: str, *, store: str | Path | None = None, tracking_uri: str | None = None) -> list[Row]:
    """A row per comparison. `difference` is variant minus baseline; an incomplete row has no statistics."""
    return [finding.row() for finding in findings(Store(store, tracking_uri).read(name))]


@dataclass(frozen=True)
class Pairing:
    """Two variants on the seeds that both were planned with."""

    variant: Standing
    baseline: Standing

    @cached_property
    def planned_seeds(self) -> list[int]:
        theirs = {run.seed for run in self.baseline.variant.runs}
        return [run.seed for run in self.variant.variant.runs if run.seed in theirs]

    @cached_property
    def seeds(self) -> list[int]:
        """Those on which both have a finite score."""
        return [
            seed
            for seed in self.planned_seeds
            if seed in self.variant.scores and seed in self.baseline.scores
        ]

    @property
    def complete(self) -> bool:
        return 0 < len(self.seeds) == len(self.planned_seeds)

    @property
    def diverged(self) -> int:
        """How many runs of the two diverged."""
        seeds = set(self.planned_seeds)
        return sum(seed in seeds for seed in (*self.variant.diverged, *self.baseline.diverged))

    @cached_property
    def differences(self) -> Floats:
        """Variant minus baseline, per seed."""
        return np.array([self.variant.scores[seed] - self.baseline.scores[seed] for seed in self.seeds])

    @property
    def sign(self) -> int:
        return sign_of(self.variant.variant.metrics[self.variant.metric])

    @property
    def advantages(self) -> Floats:
        """The differences, signed so that positive means that the variant is better."""
        return self.sign * self.differences

    def probability_of_improvement(self) -> Estimate:
        ours, theirs = (
            [self.sign * arm.scores[seed] for seed in self.seeds] for arm in (self.variant, self.baseline)
        )
        return statistics.probability_of_improvement(ours, theirs)


@dataclass(frozen=True)
class Finding:
    """A comparison with its statistics, which are None while it is incomplete."""

    family: Family
    pairing: Pairing
    difference: Estimate | None = None
    p: float | None = None
    p_holm: float | None = None

    @property
    def significant(self) -> bool | None:
        return None if self.p_holm is None else self.p_holm <= statistics.ALPHA

    @property
    def better(self) -> str | None:
        """The variant that the test favours, if it is significant."""
        if not self.significant:
            return None
        favoured = statistics.shift_sign(self.pairing.advantages) > 0
        return (self.pairing.variant if favoured else self.pairing.baseline).variant.name

    def row(self) -> Row:
        pairing, difference = self.pairing, self.difference
        return {
            "family": self.family.name,
            "variant": pairing.variant.variant.name,
            "baseline": pairing.baseline.variant.name,
            "condition": pairing.variant.condition,
            "metric": pairing.variant.metric,
            "complete": pairing.complete,
            "n": len(pairing.seeds),
            "n_nonzero": int(np.count_nonzero(pairing.differences)) if difference else None,
            "n_diverged": pairing.diverged,
            "difference": difference.value if difference else None,
            "ci_low": difference.low if difference else None,
            "ci_high": difference.high if difference else None,
            "p": self.p,
            "p_holm": self.p_holm,
            "significant": self.significant,
            "better": self.better,
        }


def findings(sweep: "StoredSweep") -> list[Finding]:
    standing_of = cache(partial(standing, sweep))
    found: list[Finding] = []
    for family in sweep.plan.families:
        pairings = [
            Pairing(
                *(standing_of(name, each.condition, each.metric) for name in (each.variant, each.baseline))
            )
            for each in family.comparisons
        ]
        tested = [_test(family, pairing) for pairing in pairings]
        # An incomplete comparison stays in its family, as p = 1: a failure must not ease the others' way.
        adjusted = statistics.holm([1.0 if finding.p is None else finding.p for finding in tested])
        found += [
            finding if finding.p is None else replace(finding, p_holm=p_holm)
            for finding, p_holm in zip(tested, adjusted, strict=True)
        ]
    return found


def comparison_table(found: list[Finding]) -> Table:
    """The rows of `compare`, as columns. A sweep with no comparisons still has the header."""
    rows = [finding.row() for finding in found]
    return {name: [row[name] for row in rows] for name in Row.__annotations__}  # type: ignore[literal-required]


def _test(family: Family, pairing: Pairing) -> Finding:
    if not pairing.complete:
        return Finding(family, pairing)
    differences = pairing.differences
    return Finding(family, pairing, statistics.mean_interval(differences), statistics.wilcoxon(differences))
