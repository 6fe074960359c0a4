"""`plan --estimate`: how long what is missing will take, and how much memory, from a short probe."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.execution.local_ray import rllib_in_this_process
from fuzzy_rllib.records import Plan, PlannedRun, Variant
from fuzzy_rllib.running.cohorts import Need, missing_cohorts, spread
from fuzzy_rllib.search.tuning import trial_settings
from fuzzy_rllib.sweep.probing import Pace, probe
from fuzzy_rllib.sweep.user_code import importable
from fuzzy_rllib.sweep.variant import VariantSettings

_BESIDE_THE_WORKERS = 1.2e9  # bytes: the command, the driver and Ray's own processes


@dataclass(frozen=True)
class _Load:
    """Cohorts that are alike."""

    variant: Variant
    settings: VariantSettings
    seeds: int
    trains: bool = True
    count: int = 1

    def shape(self) -> tuple[Any, ...]:
        """Loads with the same shape share a probe, so a grid over learning rates is probed once."""
        settings = self.settings
        whole_numbers = {
            key: value
            for key, value in settings.algorithm
            if not isinstance(value, float) and key not in ("env_steps", "updates", "teacher")
        }
        updates_per_step = settings.algorithm.total_updates() / max(1, settings.algorithm.total_env_steps())
        sizes = settings.evaluation.episodes, settings.evaluation.validation_episodes, self.seeds
        return repr([settings.env, settings.policy, whole_numbers]), round(updates_per_step, 1), sizes

    def seconds(self, pace: Pace) -> tuple[float, float]:
        """One cohort's time if evaluation episodes end at once, and if they last as long as they can."""
        evaluation, algorithm = self.settings.evaluation, self.settings.algorithm
        conditions, validation, test = len(evaluation.conditions), pace.validation_step, pace.test_step
        least, step = conditions * (validation.once + test.once), conditions * (validation.each + test.each)
        if self.trains and algorithm.config:
            least += pace.update.once + pace.update.each * algorithm.total_effort() + validation.once
            step += (evaluation.validations + 1) * validation.each
        return least, least + step * pace.episode_limit


def estimate(
    plan: Plan, folder: Path, need: Callable[[PlannedRun], Need], trials_done: dict[str, int], cpus: int
) -> dict[str, Any]:
    """`seconds` and `core_seconds` are ranges, as `_Load.seconds` gives them. Start-up is not counted."""
    paces: dict[tuple[Any, ...], Pace] = {}
    cohorts: list[tuple[float, float]] = []
    with importable(folder, [variant.settings for variant in plan.variants]), rllib_in_this_process():
        for load in _loads(plan, need, trials_done, cpus):
            if (shape := load.shape()) not in paces:
                paces[shape] = _probe(load)
            cohorts += [load.seconds(paces[shape])] * load.count
    workers = min(cpus, len(cohorts))
    bounds = [[cohort[side] for cohort in cohorts] for side in (0, 1)]
    memory = workers * max(pace.memory for pace in paces.values()) + _BESIDE_THE_WORKERS if cohorts else 0
    return {
        "workers": workers,
        "seconds": [round(_last_end(seconds, workers), 1) for seconds in bounds],
        "core_seconds": [round(sum(seconds), 1) for seconds in bounds],
        "memory_bytes": round(memory),
    }


def _loads(
    plan: Plan, need: Callable[[PlannedRun], Need], trials_done: dict[str, int], cpus: int
) -> Iterator[_Load]:
    for cohort in spread(missing_cohorts(plan, need), cpus):
        settings = VariantSettings.model_validate(cohort.variant.settings)
        yield _Load(cohort.variant, settings, len(cohort.runs), trains=not cohort.evaluate_only)
    for variant in plan.variants:
        if (search := variant.search) and not search.winner:
            for teacher in search.teachers:
                yield _Load(variant, VariantSettings.model_validate(teacher), len(search.seeds))
            trials = search.trials - trials_done[variant.name]
            yield _Load(variant, trial_settings(search, {}), len(search.seeds), count=trials)


def _probe(load: _Load) -> Pace:
    try:
        return probe(load.settings, load.seeds)
    except Exception as error:  # the user's environment or policy may raise anything
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"Cannot time {load.variant.name}: {cause}\n`run --debug` shows where.") from error


def _last_end(seconds: list[float], workers: int) -> float:
    """When the last cohort ends, if the longest start first."""
    ends = [0.0] * max(1, workers)
    for duration in sorted(seconds, reverse=True):
        heapq.heapreplace(ends, ends[0] + duration)
    return max(ends)
