"""The training environments of a cohort, stepped as one array."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fuzzy_rllib.cohort.streams import derived_seeds
from fuzzy_rllib.envs.making import make_batch
from fuzzy_rllib.envs.settings import EnvSettings


class Diverged(ArithmeticError):
    """A seed's numbers stopped being finite."""


class Transition(NamedTuple):
    """What one step gave. Every array starts [seeds, envs]."""

    next_obs: np.ndarray  # after an episode's last step, its final observation
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    link_rewards: np.ndarray | None


class CohortEnvs:
    """`envs` copies of an environment for each seed. Episodes restart by themselves, within the same step.

    A seed whose environment raises, or whose numbers stop being finite, is entered in `stopped` and idles.
    """

    saved: tuple[str, ...] = ("_batch", "steps", "returns", "_running_returns", "_obs", "_lowest", "_highest")

    def __init__(
        self, env: EnvSettings, seeds: Sequence[int], envs: int = 1, purpose: str = "training"
    ) -> None:
        self.shape = (len(seeds), envs)
        self.steps = 0
        """Steps so far for each seed, over all its copies."""
        self.stopped: dict[int, Exception] = {}
        """By position in the cohort."""
        self._batch = make_batch(env, len(seeds) * envs)
        self._active = np.ones(self._batch.copies, dtype=bool)
        self._running_returns = np.zeros(self._batch.copies)
        self.returns: list[list[float]] = [[] for _ in seeds]
        """What `take_returns` will give."""
        reset_seeds = [each for seed in seeds for each in derived_seeds(seed, purpose, envs)]
        self._obs = self._batch.reset(np.arange(self._batch.copies), reset_seeds)
        self._lowest, self._highest = self._obs.copy(), self._obs.copy()
        self._stop_failed()

    @property
    def obs(self) -> np.ndarray:
        """What the policies should act on now, float32 [seeds, envs, obs_dim]. Stepping does not alter it."""
        return self._by_seed(self._obs)

    def step(self, actions: np.ndarray) -> Transition:
        """Take actions [seeds, envs, ...], as `env.step` would."""
        actions = actions.reshape(self._batch.copies, *actions.shape[2:])
        if actions.dtype.kind == "f":
            self._stop_unless_finite(actions, "the policy chose an action")
        step = self._batch.step(actions, self._active)
        self.steps += self.shape[1]
        self._stop_failed()
        self._stop_unless_finite(step.obs, "the environment returned an observation")
        self._stop_unless_finite(step.reward, "the environment returned a reward")

        self._obs = step.obs
        self._running_returns += step.reward
        active = self._active[:, None]
        np.minimum(self._lowest, step.obs, out=self._lowest, where=active)
        np.maximum(self._highest, step.obs, out=self._highest, where=active)
        ended = ((step.terminated | step.truncated) & self._active).nonzero()[0]
        if len(ended):
            self._restart(ended)
        links = None if step.link_rewards is None else self._by_seed(step.link_rewards)
        next_obs, reward, terminated, truncated = map(self._by_seed, step[:4])
        return Transition(next_obs, reward, terminated, truncated, links)

    def stop(self, position: int, cause: Exception) -> None:
        self.stopped.setdefault(position, cause)
        self._by_seed(self._active)[position] = False

    def take_returns(self) -> list[list[float]]:
        """Each seed's returns of the episodes that ended since the last call."""
        returns, self.returns = self.returns, [[] for _ in self.returns]
        return returns

    def covered(self, position: int) -> np.ndarray:
        """The lowest and highest observation that a seed has met, [2, obs_dim]."""
        return np.stack(
            [self._by_seed(self._lowest)[position].min(0), self._by_seed(self._highest)[position].max(0)]
        )

    def close(self) -> None:
        self._batch.close()

    def _by_seed(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(self.shape + rows.shape[1:])

    def _restart(self, copies: np.ndarray) -> None:
        for copy, episode_return in zip(copies.tolist(), self._running_returns[copies].tolist(), strict=True):
            self.returns[copy // self.shape[1]].append(episode_return)
        self._running_returns[copies] = 0
        self._obs = self._obs.copy()
        self._obs[copies] = self._batch.reset(copies)
        self._stop_failed()

    def _stop_failed(self) -> None:
        for copy, error in self._batch.errors.items():
            if self._active[copy]:
                self.stop(copy // self.shape[1], error)

    def _stop_unless_finite(self, rows: np.ndarray, what: str) -> None:
        if (finite := np.isfinite(rows)).all():
            return
        for copy in (~finite.reshape(len(rows), -1).all(1) & self._active).nonzero()[0].tolist():
            self.stop(copy // self.shape[1], Diverged(f"{what} that is not finite"))
