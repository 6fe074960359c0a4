"""Trains one proposal as a cohort on the tuning seeds, and scores it. This runs in a worker."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import CurvePoint, RunOutcome
from fuzzy_rllib.running.trial import CohortJob, StopCohort, run_cohort
from fuzzy_rllib.search.ranking import gain
from fuzzy_rllib.search.records import Proposal, Search, SearchTrial
from fuzzy_rllib.sweep.layers import overlay
from fuzzy_rllib.sweep.variant import VariantSettings, resolve, trial_layer

_NO_TESTING = {"evaluation": {"episodes": 1, "analyses": []}}
"""A trial is judged on validation episodes alone, so it spends as little as it can on the rest."""


class Hopeless(StopCohort):
    """A cohort missed a rung's cut-off."""


def run_proposal(search: Search, proposal: Proposal, teachers: dict[int, bytes]) -> SearchTrial:
    """The user's modules must be importable. `teachers` holds a checkpoint per tuning seed, if any."""
    started = time.perf_counter()
    try:
        settings = trial_settings(search, proposal.values)
    except InputError as error:  # values that are each valid may not be valid together
        return SearchTrial(number=proposal.number, values=proposal.values, status="failed", reason=str(error))
    referee = Referee(search, proposal, settings.algorithm.total_env_steps())
    job = CohortJob(
        settings=settings.model_dump(mode="json"), seeds=search.seeds, teachers=teachers, trained={}
    )
    try:
        trial = referee.conclude(run_cohort(job, referee.watch))
    except Hopeless as stop:
        trial = referee.trial(status="stopped", reason=str(stop))
    return trial.model_copy(update={"seconds": time.perf_counter() - started})


def trial_settings(search: Search, values: dict[str, Any]) -> VariantSettings:
    layer = trial_layer(search.base, values, search.while_tuning, search.forced)
    return resolve(overlay(layer, _NO_TESTING), fallback="")


class Referee:
    """Follows one trial's learning curves. Every score is a mean over all tuning seeds, or there is none."""

    def __init__(self, search: Search, proposal: Proposal, total_env_steps: int) -> None:
        self._search, self._proposal = search, proposal
        self._rung_steps = [share * total_env_steps for share in search.rungs if total_env_steps]
        self._curves: dict[int, list[tuple[int, float]]] = defaultdict(list)
        self._rung_scores: list[float] = []

    def watch(self, points: Sequence[CurvePoint]) -> None:
        """Raise `Hopeless` once every seed has passed a rung and their mean is short of its cut-off."""
        for point in points:
            if (value := point.values.get(f"validation/{self._search.metric}")) is not None:
                self._curves[point.seed].append((point.env_steps, value))
        for rung in range(len(self._rung_scores), len(self._rung_steps)):
            scores = [self._score_at(seed, self._rung_steps[rung]) for seed in self._search.seeds]
            if None in scores:
                return
            score, cutoff = fmean(s for s in scores if s is not None), self._proposal.cutoffs[rung]
            self._rung_scores.append(score)
            if cutoff is not None and gain(self._search, score) < gain(self._search, cutoff):
                share = self._search.rungs[rung]
                raise Hopeless(
                    f"scored {score:.4g} after {share:.0%} of training; the median was {cutoff:.4g}"
                )

    def conclude(self, outcomes: Sequence[RunOutcome]) -> SearchTrial:
        scores, rules = {}, []
        for outcome in outcomes:
            if outcome.failure or not outcome.training or not outcome.evaluation:
                return self._failed(
                    outcome.seed, f"failed: {outcome.failure.reason if outcome.failure else ''}"
                )
            if outcome.training.status == "diverged":
                return self._failed(outcome.seed, f"diverged: {outcome.training.reason}")
            score = outcome.evaluation.validation[self._search.condition][self._search.metric]
            if not math.isfinite(score):
                return self._failed(outcome.seed, f"has no finite {self._search.metric}")
            curve = [value for _, value in self._curves[outcome.seed]]
            scores[outcome.seed] = fmean(curve) if self._search.score == "curve" and curve else score
            rules += [] if outcome.training.rules is None else [outcome.training.rules]
        score = fmean(scores[seed] for seed in self._search.seeds)
        return self.trial(
            status="finished", score=score, seed_scores=scores, rules=fmean(rules) if rules else None
        )

    def trial(self, **result: Any) -> SearchTrial:
        proposal = self._proposal
        return SearchTrial(
            number=proposal.number, values=proposal.values, rung_scores=self._rung_scores, **result
        )

    def _failed(self, seed: int, reason: str) -> SearchTrial:
        return self.trial(status="failed", reason=f"seed {seed} {reason}")

    def _score_at(self, seed: int, env_steps: float) -> float | None:
        """By the seed's first validation at or after this step; None if it has had none yet."""
        values = []
        for steps, value in self._curves[seed]:
            values.append(value)
            if steps >= env_steps:
                return fmean(values) if self._search.score == "curve" else value
        return None
