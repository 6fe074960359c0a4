"""Trains a cohort to its end, from the start or from snapshots, and validates between its stages."""

import pkgutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from threadpoolctl import threadpool_limits

from fuzzy_rllib.algorithms.snapshots import Report, Resuming, Saved, Timekeeper, by_moment
from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.algorithms.validation import Trained, Validator
from fuzzy_rllib.analysis.settings import EvaluationSettings
from fuzzy_rllib.cohort.state import Misfit
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.policies.seeding import seeded
from fuzzy_rllib.records import CurvePoint, Resumption

if TYPE_CHECKING:
    from fuzzy_rllib.algorithms.cohort import CohortAlgorithm


@contextmanager
def repeatable_arithmetic() -> Iterator[None]:
    """One thread, since more would split sums differently; and no denormals, which are many times slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def build_algorithm(cohort: CohortSpec) -> "CohortAlgorithm":
    return pkgutil.resolve_name(cohort.algorithm.config)(cohort).build_algo()


def train(
    cohort: CohortSpec,
    evaluation: EvaluationSettings,
    on_points: Callable[[list[CurvePoint]], None],
    resuming: Resuming | None = None,
    report: Report = lambda items: None,
) -> list[Trained]:
    """Every seed's training, in the cohort's order. Call it under `repeatable_arithmetic`.

    Seeds whose snapshots are of different moments train apart. `on_points` gets each whole curve either way.
    """
    if cohort.algorithm.config is None:
        return [Trained(_untrained(cohort, seed)) for seed in cohort.seeds]

    def together(seeds: list[int], saved: list[Saved]) -> dict[int, Trained]:
        started = time.perf_counter()
        with ExitStack() as resources:
            algorithm = build_algorithm(replace(cohort, seeds=seeds))
            resources.callback(algorithm.stop)
            validator = resources.enter_context(closing(Validator(algorithm, evaluation)))
            keeper = Timekeeper(validator, resuming, report, started)
            if saved:
                keeper.resume(saved)
                on_points(validator.curves())
            else:
                on_points(validator.validate(may_be_kept=False))
                if algorithm.pretrain():
                    on_points(validator.validate())
            algorithm.before_iteration = keeper.snapshot_if_due
            while not algorithm.finished:
                algorithm.train()
                on_points(validator.validate())
            keeper.snapshot_for_longer_runs()
            return {
                seed: validator.conclude(position, keeper.seconds(position))
                for position, seed in enumerate(seeds)
            }

    trained: dict[int, Trained] = {}
    groups = by_moment(resuming, report) if resuming else []
    for group in groups:
        try:
            trained |= together(list(group), list(group.values()))
        except Misfit as misfit:
            report([Resumption(list(group), refusal=str(misfit))])
    if fresh := [seed for seed in cohort.seeds if seed not in trained]:
        trained |= together(fresh, [])
    return [trained[seed] for seed in cohort.seeds]


def _untrained(cohort: CohortSpec, seed: int) -> Checkpoint:
    with seeded(seed):
        return Checkpoint(cohort.policy, cohort.task, cohort.policy.build(cohort.task))
