"""Trains a cohort from start to end: validates between stages, draws the curves, and keeps checkpoints."""

import math
import pkgutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.analysis.evaluation import Arena
from fuzzy_rllib.analysis.settings import EvaluationSettings
from fuzzy_rllib.cohort.rollouts import Diverged
from fuzzy_rllib.cohort.streams import validation_scenarios
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.policies.seeding import seeded
from fuzzy_rllib.records import CurvePoint

if TYPE_CHECKING:
    from fuzzy_rllib.algorithms.cohort import CohortAlgorithm


@dataclass
class Trained:
    """Where one seed's training stands."""

    checkpoint: Checkpoint
    """The one to keep. After a divergence, the last that was finite."""
    env_steps: int = 0
    updates: int = 0
    seconds: float = 0.0
    covered: np.ndarray | None = None
    """The lowest and highest observation of training, [2, obs_dim]."""
    stopped_by: Exception | None = None
    """`Diverged`, or what the environment raised."""


@contextmanager
def repeatable_arithmetic() -> Iterator[None]:
    """One thread, since more would split sums differently; and no denormals, which are many times slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def build_algorithm(cohort: CohortSpec) -> "CohortAlgorithm":
    return pkgutil.resolve_name(cohort.algorithm.config)(cohort).build_algo()


def train(
    cohort: CohortSpec, evaluation: EvaluationSettings, on_points: Callable[[list[CurvePoint]], None]
) -> list[Trained]:
    """Every seed's training, in the cohort's order. Call it under `repeatable_arithmetic`."""
    if cohort.algorithm.config is None:
        return [Trained(_untrained(cohort, seed)) for seed in cohort.seeds]
    started = time.perf_counter()
    with ExitStack() as resources:
        algorithm = build_algorithm(cohort)
        resources.callback(algorithm.stop)
        validator = resources.enter_context(closing(_Validator(algorithm, evaluation)))
        on_points(validator.validate(may_be_kept=False))
        if algorithm.pretrain():
            on_points(validator.validate())
        while not algorithm.finished:
            algorithm.train()
            on_points(validator.validate())
        return validator.conclude(time.perf_counter() - started)


def _untrained(cohort: CohortSpec, seed: int) -> Checkpoint:
    with seeded(seed):
        return Checkpoint(cohort.policy, cohort.task, cohort.policy.build(cohort.task))


class _Validator:
    """Scores each seed's policy on the validation scenarios, and remembers its latest and its best."""

    def __init__(self, algorithm: "CohortAlgorithm", evaluation: EvaluationSettings) -> None:
        self._algorithm, self._evaluation = algorithm, evaluation
        self._cohort, self._envs, self._stack = (
            algorithm.cohort,
            algorithm.runner.envs,
            algorithm.learner.stack,
        )
        self._latest = [Trained(self._checkpoint(position)) for position in range(self._stack.size)]
        self._best: dict[int, tuple[float, Checkpoint]] = {}
        policies = [each.checkpoint.policy for each in self._latest]
        self._arena = Arena(policies, self._cohort.task, self._cohort.env, evaluation.validation_episodes)

    def validate(self, may_be_kept: bool = True) -> list[CurvePoint]:
        """A curve point for every seed that is still training."""
        stopped = self._envs.stopped
        for position, finite in enumerate(self._stack.finite()):
            if not finite:
                self._envs.stop(position, Diverged("the weights are not finite"))
        current = {
            position: self._checkpoint(position)
            for position in range(self._stack.size)
            if position not in stopped
        }
        for position, checkpoint in current.items():
            self._arena.load(position, checkpoint.policy)
        scenarios = validation_scenarios(self._evaluation.validation_episodes)
        played = self._arena.play([scenarios] * self._stack.size, idle=stopped)
        statistics = self._algorithm.take_statistics()

        points = []
        for position, checkpoint in current.items():
            if isinstance(episodes := played[position], Exception):
                self._envs.stop(position, episodes)
            elif math.isnan((scores := episodes.means())["return"]):
                self._envs.stop(position, Diverged("the validation return is not finite"))
            else:
                self._remember(position, checkpoint, scores, may_be_kept)
                values = {f"validation/{name}": value for name, value in scores.items()}
                values |= {f"train/{name}": by_seed[position] for name, by_seed in statistics.items()}
                points.append(self._point(position, values))
        return points

    def conclude(self, seconds: float) -> list[Trained]:
        for position, trained in enumerate(self._latest):
            trained.seconds = seconds / len(self._latest)
            trained.covered = self._algorithm.covered(position)
            trained.stopped_by = self._envs.stopped.get(position)
            if self._evaluation.checkpoint == "best" and position in self._best and not trained.stopped_by:
                trained.checkpoint = self._best[position][1]
        return self._latest

    def close(self) -> None:
        self._arena.close()

    def _checkpoint(self, position: int) -> Checkpoint:
        policy = self._stack.member(position).policy
        return Checkpoint(self._cohort.policy, self._cohort.task, policy, self._algorithm.extras(position))

    def _remember(
        self, position: int, checkpoint: Checkpoint, scores: dict[str, float], may_be_kept: bool
    ) -> None:
        self._latest[position] = Trained(checkpoint, self._algorithm.env_steps, self._algorithm.updates)
        metric = self._evaluation.checkpoint_metric
        merit = scores[metric] if self._cohort.task.metrics[metric] == "max" else -scores[metric]
        best_merit = self._best[position][0] if position in self._best else -math.inf
        if may_be_kept and merit >= best_merit:  # false for NaN
            self._best[position] = merit, checkpoint

    def _point(self, position: int, values: dict[str, float]) -> CurvePoint:
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        return CurvePoint(
            self._cohort.seeds[position], self._algorithm.env_steps, self._algorithm.updates, finite
        )
