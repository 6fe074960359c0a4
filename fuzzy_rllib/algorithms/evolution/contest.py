"""The episodes by which each seed's candidates are ranked."""

import math

import numpy as np

from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.cohort.rollouts import CohortEnvs
from fuzzy_rllib.cohort.streams import derived_seeds


class Contest(CohortEnvs):
    """A copy of the environment for each episode of each candidate.

    Episodes differ in length, so each seed goes through its generations at its own pace, and counts its own
    steps. A candidate whose numbers stop being finite comes last; it does not stop its seed.
    """

    saved = ("spent", "_playing", "_lengths", "_costs")

    def __init__(self, cohort: CohortSpec) -> None:
        settings = cohort.algorithm
        super().__init__(cohort.env, cohort.seeds, settings.population * settings.episodes)
        self._cohort = cohort
        self._weights = {
            name: weight if cohort.task.metrics[name] == "min" else -weight
            for name, weight in settings.objective.items()
        }
        self.spent = np.zeros(len(cohort.seeds), int)
        self._playing = np.zeros(self._batch.copies, bool)
        self._lengths = np.zeros(self._batch.copies, int)
        self._costs = np.zeros(self._batch.copies)

    def begin(self, position: int, generation: int) -> None:
        """Start all of a seed's candidates on the same new scenarios."""
        settings, seed = self._cohort.algorithm, self._cohort.seeds[position]
        scenarios = derived_seeds(seed, f"generation {generation}", settings.episodes)
        copies = position * self.shape[1] + np.arange(self.shape[1])
        self._obs[copies] = self._batch.reset(copies, scenarios * settings.population)
        self._playing[copies], self._lengths[copies], self._running_returns[copies] = True, 0, 0
        self._stop_failed()

    def due(self) -> np.ndarray:
        """The copies that step next, if no seed is to pass `steps`."""
        playing, lengths = self._by_seed(self._playing & self._active), self._by_seed(self._lengths)
        # Those that a pause has left a step behind go first, so steps come in one order whatever the pauses.
        playing &= lengths == lengths.min(1, keepdims=True, where=playing, initial=np.iinfo(int).max)
        return (playing & (playing.cumsum(1) <= (self.steps - self.spent)[:, None])).ravel()

    def play(self, actions: np.ndarray, due: np.ndarray) -> list[int]:
        """Step those copies. Returns the positions of the seeds whose generation is now decided."""
        usable = due & np.isfinite(actions).reshape(len(due), -1).all(1)
        step = self._batch.step(actions, usable)
        self._stop_failed()
        self.spent += self._by_seed(due).sum(1)
        self._lengths += due
        self._running_returns += step.reward
        usable &= np.isfinite(step.obs.sum(1) + step.reward)
        np.copyto(self._obs, step.obs, where=usable[:, None])
        np.minimum(self._lowest, self._obs, out=self._lowest)
        np.maximum(self._highest, self._obs, out=self._highest)

        over = step.terminated | step.truncated | (self._lengths >= self._cohort.env.evaluation_step_limit)
        ended = np.flatnonzero(due & self._active & (over | ~usable))
        for copy in ended.tolist():
            self._costs[copy] = self._cost(copy) if usable[copy] else math.inf
        self._playing[ended] = False
        concerned = np.unique(ended // self.shape[1])
        return concerned[~self._by_seed(self._playing)[concerned].any(1)].tolist()

    def costs(self, position: int) -> list[float]:
        """Of a seed's candidates, once its generation is decided; lower is better."""
        return (
            self._by_seed(self._costs)[position].reshape(-1, self._cohort.algorithm.episodes).sum(1).tolist()
        )

    def cover(self, obs: np.ndarray) -> None:
        """Count these states [seeds, samples, obs_dim] among those that each seed has met."""
        lowest, highest = self._by_seed(self._lowest), self._by_seed(self._highest)
        np.fmin(lowest, obs.min(1, keepdims=True), out=lowest)
        np.fmax(highest, obs.max(1, keepdims=True), out=highest)

    def _cost(self, copy: int) -> float:
        scores = {"return": self._running_returns.item(copy), "length": self._lengths.item(copy)}
        self.returns[copy // self.shape[1]].append(scores["return"])
        try:
            if self._weights.keys() - scores.keys():
                scores |= self._batch.metrics(copy)
        except Exception as error:
            self.stop(copy // self.shape[1], error)
            return math.inf
        cost = sum(weight * scores[name] for name, weight in self._weights.items())
        return cost if math.isfinite(cost) else math.inf
