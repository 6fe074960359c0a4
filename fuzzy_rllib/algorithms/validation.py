"""The pauses of training: scoring each seed's policy, drawing its curves and choosing its checkpoint."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fuzzy_rllib.algorithms.history import History, Pause, thinned
from fuzzy_rllib.analysis.evaluation import Arena
from fuzzy_rllib.analysis.settings import EvaluationSettings
from fuzzy_rllib.cohort.rollouts import Diverged
from fuzzy_rllib.cohort.streams import validation_scenarios
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.records import CurvePoint

if TYPE_CHECKING:
    from fuzzy_rllib.algorithms.cohort import CohortAlgorithm

MAX_WHOLE_STAGES = 20
"""Up to this many, every pause's weights are kept for a longer run. The tally has a mark for each."""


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


class Validator:
    """Scores each seed's policy on the validation scenarios. With its algorithm, it is all of a snapshot."""

    saved = ("algorithm", "_pauses")

    def __init__(self, algorithm: "CohortAlgorithm", evaluation: EvaluationSettings) -> None:
        self.algorithm, self._evaluation = algorithm, evaluation
        self._cohort, self._envs = algorithm.cohort, algorithm.runner.envs
        self._stack, self._tally = algorithm.learner.stack, algorithm.learner.tally
        self._whole = (
            bool(self._cohort.algorithm.budget_keys()) and len(algorithm.stage_ends) <= MAX_WHOLE_STAGES
        )
        self._histories = [History(self._whole) for _ in self._cohort.seeds]
        self._policies = [self._stack.member(position, "policy") for position in range(self._stack.size)]
        self._arena = Arena(
            self._policies, self._cohort.task, self._cohort.env, evaluation.validation_episodes
        )

    def validate(self, may_be_kept: bool = True) -> list[CurvePoint]:
        """A curve point for every seed that is still training."""
        algorithm, stopped = self.algorithm, self._envs.stopped
        for position, finite in enumerate(self._stack.finite()):
            if not finite:
                self._envs.stop(position, Diverged("the weights are not finite"))
        current = {
            position: self._stack.member(position, "policy")
            for position in range(self._stack.size)
            if position not in stopped
        }
        for position, policy in current.items():
            self._arena.load(position, policy)
        scenarios = validation_scenarios(self._evaluation.validation_episodes)
        played = self._arena.play([scenarios] * self._stack.size, idle=stopped)
        returns, losses = self._envs.returns, self._losses()
        statistics = algorithm.take_statistics()

        points = []
        for position, policy in current.items():
            if isinstance(episodes := played[position], Exception):
                self._envs.stop(position, episodes)
            elif math.isnan((scores := episodes.means())["return"]):
                self._envs.stop(position, Diverged("the validation return is not finite"))
            else:
                values = {f"validation/{name}": value for name, value in scores.items()}
                values |= {f"train/{name}": by_seed[position] for name, by_seed in statistics.items()}
                pause = Pause(
                    steps=self._envs.steps,
                    env_steps=algorithm.env_steps,
                    updates=algorithm.updates,
                    values=values,
                    merit=self._merit(scores) if may_be_kept else math.nan,
                    weights=dict(policy.state_dict()),
                    mark=self._tally.count,
                    returns=np.array(returns[position]),
                    losses=losses[position],
                )
                self._histories[position].add(pause)
                points.append(self._point(position, pause))
        return points

    def curves(self) -> list[CurvePoint]:
        """Every point so far."""
        return [
            self._point(position, pause)
            for position, history in enumerate(self._histories)
            for pause in history.pauses
        ]

    def conclude(self, position: int, seconds: float) -> Trained:
        history, policy = self._histories[position], self._policies[position]
        stopped_by = self._envs.stopped.get(position)
        latest = chosen = history.pauses[-1] if history.pauses else None
        if self._evaluation.checkpoint == "best" and history.best and not stopped_by:
            chosen = history.best
        if chosen:
            policy.load_state_dict(chosen.weights)
        extras = self.algorithm.extras(position, chosen.env_steps if chosen else 0)
        return Trained(
            Checkpoint(self._cohort.policy, self._cohort.task, policy, extras),
            env_steps=latest.env_steps if latest else 0,
            updates=latest.updates if latest else 0,
            seconds=seconds,
            covered=self.algorithm.covered(position),
            stopped_by=stopped_by,
        )

    def close(self) -> None:
        self._arena.close()

    @property
    def _pauses(self) -> list[list[dict[str, Any]]]:
        return [[vars(pause) for pause in history.pauses] for history in self._histories]

    @_pauses.setter
    def _pauses(self, by_seed: list[list[dict[str, Any]]]) -> None:
        """They may be those of a run of another length, which paused more often."""
        steps = {0, *(end for end in self.algorithm.stage_ends if end <= self._envs.steps)}
        for position, pauses in enumerate(by_seed):
            kept, returns = thinned([Pause(**pause) for pause in pauses], steps)
            self._histories[position] = History(self._whole, kept)
            self._envs.returns[position][:0] = returns
        self._tally.keep({pause.mark for pause in self._histories[0].pauses})

    def _merit(self, scores: dict[str, float]) -> float:
        metric = self._evaluation.checkpoint_metric
        return scores[metric] if self._cohort.task.metrics[metric] == "max" else -scores[metric]

    def _losses(self) -> list[list[tuple[int, dict[str, float]]]]:
        """`Pause.losses` for each seed."""
        names = [f"train/{name}" for name in self.algorithm.learner.statistics]
        means = {mark: values.tolist() for mark, values in self._tally.means().items()}
        return [
            [(mark, dict(zip(names, by_seed[position], strict=True))) for mark, by_seed in means.items()]
            for position in range(self._stack.size)
        ]

    def _point(self, position: int, pause: Pause) -> CurvePoint:
        finite = {name: value for name, value in pause.values.items() if math.isfinite(value)}
        return CurvePoint(self._cohort.seeds[position], pause.env_steps, pause.updates, finite)
