"""Time a second of a cohort's training and a few steps of its evaluation, in this process."""

import itertools
import math
import statistics
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import psutil
import torch._dynamo  # noqa: F401 - or the first optimizer would, on the clock

from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.algorithms.training import build_algorithm, repeatable_arithmetic
from fuzzy_rllib.analysis.evaluation import Arena
from fuzzy_rllib.analysis.playing import MAX_WAVE
from fuzzy_rllib.envs.describing import describe, measure_ranges
from fuzzy_rllib.envs.making import make_env
from fuzzy_rllib.policies.seeding import seeded
from fuzzy_rllib.sweep.variant import VariantSettings

_TRAINING_SECONDS = 1.0
_PAUSE_STEPS = 50
_PLAYING_STEPS = 30


class Cost(NamedTuple):
    """In seconds, for the whole cohort."""

    once: float = 0.0
    """Building, tracing and compiling."""
    each: float = 0.0


@dataclass(frozen=True)
class Pace:
    update: Cost
    """With its share of the sampling."""
    validation_step: Cost
    test_step: Cost
    """One step of all the episodes."""
    episode_limit: int
    """In steps."""
    memory: int
    """What this process held while it trained, in bytes."""


def probe(settings: VariantSettings, seeds: int) -> Pace:
    """The user's modules must be importable. Raises what they raise."""
    task = measure_ranges(describe(settings.env), settings.env)
    cohort = settings.cohort(task, list(range(seeds)))
    with closing(make_env(settings.env)) as env:
        limits = [settings.env.evaluation_step_limit, env.spec and env.spec.max_episode_steps]
    with repeatable_arithmetic():
        update, memory = _train(cohort) if settings.algorithm.config else (Cost(), _memory())
        validation_step = _play(cohort, settings.evaluation.validation_episodes)
        test_step = _play(cohort, settings.evaluation.episodes)
    return Pace(update, validation_step, test_step, min(limit for limit in limits if limit), memory)


def _train(cohort: CohortSpec) -> tuple[Cost, int]:
    begun = time.perf_counter()
    algorithm = build_algorithm(cohort)

    # Where an iteration lasts until the stage ends, it should be short, and there should always be another.
    pause = _PAUSE_STEPS * algorithm.runner.envs.shape[1]
    algorithm.stage_ends = range(pause, sys.maxsize, pause)

    def effort() -> float:
        return cohort.algorithm.effort(algorithm.env_steps, algorithm.updates)

    def iterate() -> None:
        algorithm.iterate()
        if stopped := algorithm.runner.envs.stopped:
            raise next(iter(stopped.values()))

    try:
        while not effort():  # the first update follows the warm-up, and is traced
            iterate()
        started, before = time.perf_counter(), effort()
        while effort() == before or time.perf_counter() - started < _TRAINING_SECONDS:
            iterate()
        each = (time.perf_counter() - started) / (effort() - before)
        return Cost(max(0.0, started - begun - before * each), each), _memory()
    finally:
        algorithm.stop()


class _Enough(Exception):
    pass


class _TimedArena(Arena):
    """Notes when each step begins."""

    moments: list[float]

    def _decide(self, obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.moments.append(time.perf_counter())
        if len(self.moments) > _PLAYING_STEPS:
            raise _Enough
        return super()._decide(obs)


def _play(cohort: CohortSpec, episodes: int) -> Cost:
    begun = time.perf_counter()
    with seeded(0):
        policies = [cohort.policy.build(cohort.task) for _ in cohort.seeds]
    with closing(_TimedArena(policies, cohort.task, cohort.env, episodes)) as arena:
        arena.moments = []
        with suppress(_Enough):
            while True:
                for played in arena.play([list(range(episodes))] * len(policies)):
                    if isinstance(played, Exception):
                        raise played
    step = statistics.median(later - earlier for earlier, later in itertools.pairwise(arena.moments))
    return Cost(arena.moments[1] - begun, step * math.ceil(episodes / MAX_WAVE))


def _memory() -> int:
    return psutil.Process().memory_info().rss
