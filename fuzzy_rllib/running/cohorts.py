"""Which runs train together. A seed's result is the same in any cohort, so this only decides speed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

from fuzzy_rllib.records import Plan, PlannedRun, Variant
from fuzzy_rllib.sweep.variant import VariantSettings

Need = Literal["train", "evaluate"] | None

# Beyond these a cohort gains little speed, takes much memory, and loses much when it is interrupted.
MAX_SEEDS = 25
MAX_PARAMETERS = 1_000_000

# A rough model, good enough to order cohorts: an update has a cost that its seeds share, and one per seed.
_SHARED_SECONDS = 6e-4
_SEED_SECONDS = 1e-4
_PARAMETER_SECONDS = 1.5e-8
_EVALUATION_IN_UPDATES = 500
_SHORTEST_SPLIT_SECONDS = 2


@dataclass(frozen=True)
class Cohort:
    variant: Variant
    runs: list[PlannedRun]
    evaluate_only: bool
    env_steps: int = 0
    effort: float = 0
    """What each seed will take in training."""

    @property
    def seeds(self) -> list[int]:
        return [run.seed for run in self.runs]

    @property
    def rough_seconds(self) -> float:
        per_seed = _SEED_SECONDS + _PARAMETER_SECONDS * self.variant.parameters
        return (self.effort + _EVALUATION_IN_UPDATES) * (_SHARED_SECONDS + per_seed * len(self.runs))

    def split(self, most_seeds: int) -> list[Self]:
        """The fewest even parts of at most this size, largest first."""
        parts = math.ceil(len(self.runs) / most_seeds)
        size, larger = divmod(len(self.runs), parts)
        starts = [part * size + min(part, larger) for part in range(parts + 1)]
        return [replace(self, runs=self.runs[starts[part] : starts[part + 1]]) for part in range(parts)]


def untrained(run: PlannedRun) -> Need:
    """What every run needs where nothing is stored."""
    return "train"


def form_cohorts(variant: Variant, need: Callable[[PlannedRun], Need]) -> list[Cohort]:
    """The cohorts that do what is missing of a variant."""
    most_seeds = max(1, min(MAX_SEEDS, MAX_PARAMETERS // max(1, variant.parameters)))
    cohorts = []
    if fresh := [run for run in variant.runs if need(run) == "train"]:
        algorithm = VariantSettings.model_validate(variant.settings).algorithm
        whole = Cohort(variant, fresh, False, algorithm.total_env_steps(), algorithm.total_effort())
        cohorts += whole.split(most_seeds)
    if unscored := [run for run in variant.runs if need(run) == "evaluate"]:
        cohorts += Cohort(variant, unscored, True).split(most_seeds)
    return cohorts


def missing_cohorts(plan: Plan, need: Callable[[PlannedRun], Need]) -> list[Cohort]:
    return [cohort for variant in plan.variants for cohort in form_cohorts(variant, need)]


def spread(cohorts: list[Cohort], workers: int) -> list[Cohort]:
    """Split the longest cohorts for as long as that shortens them and there are workers for the parts."""
    parts = [[cohort] for cohort in cohorts]
    while 0 < (taken := sum(map(len, parts))) < workers:
        index = max(range(len(parts)), key=lambda index: parts[index][0].rough_seconds)
        longest = parts[index][0]
        if len(longest.runs) == 1 or longest.rough_seconds < _SHORTEST_SPLIT_SECONDS:
            break
        finer = cohorts[index].split(len(longest.runs) - 1)
        if taken - len(parts[index]) + len(finer) > workers:
            break
        parts[index] = finer
    return [part for group in parts for part in group]
