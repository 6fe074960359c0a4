"""Any Gymnasium environment as a batch, with as little as possible around each `step`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs import classic_control

from fuzzy_rllib.envs.batch import EnvBatch, Step, declared_metrics
from fuzzy_rllib.errors import InputError

CLASSIC_CONTROL = (
    classic_control.AcrobotEnv,
    classic_control.CartPoleEnv,
    classic_control.Continuous_MountainCarEnv,
    classic_control.MountainCarEnv,
    classic_control.PendulumEnv,
)


class GymnasiumBatch(EnvBatch):
    def __init__(self, envs: Sequence[gymnasium.Env]) -> None:
        super().__init__(len(envs))
        self._envs = envs
        self._obs_dim = gymnasium.spaces.flatdim(envs[0].observation_space)
        self._links = len(envs[0].metadata.get("links", ()))
        self._last_infos: list[dict[str, Any]] = [{} for _ in envs]

    def reset(self, copies: np.ndarray, seeds: Sequence[int] | None = None) -> np.ndarray:
        obs = np.zeros((len(copies), self._obs_dim), np.float32)
        for position, copy in enumerate(np.asarray(copies).tolist()):
            if copy in self.errors:
                continue
            try:
                result = self._envs[copy].reset(seed=None if seeds is None else int(seeds[position]))
                obs[position] = self._first_observation(result)
            except Exception as error:
                self.errors[copy] = error
        return obs

    def _first_observation(self, result: Any) -> Any:
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise InputError("The environment's reset() should return (observation, info).")
        if (shape := np.shape(result[0])) != (self._obs_dim,):
            raise InputError(
                f"The environment returned an observation of shape {shape}, "
                f"but its observation_space has shape ({self._obs_dim},)."
            )
        return result[0]

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        step = Step.idle(self.copies, self._obs_dim, self._links)
        obs, reward, terminated, truncated, link_rewards = step
        reward = reward[:, None]  # takes a number and a one-element array alike
        # Gymnasium checks a plain int fastest, and some environments clip their action in place.
        each_action = actions.tolist() if actions.ndim == 1 else actions.copy()
        envs, infos = self._envs, self._last_infos
        for copy in np.flatnonzero(self._without_failed(active)).tolist():
            try:
                obs[copy], reward[copy], ended, cut, infos[copy] = envs[copy].step(each_action[copy])
                if link_rewards is not None:
                    link_rewards[copy] = infos[copy]["link_rewards"]
                if ended or cut:
                    self.metrics(copy)  # a missing metric fails the first episode, not the final evaluation
                    terminated[copy], truncated[copy] = bool(ended), bool(cut)
            except Exception as error:
                self.errors[copy] = error
                obs[copy], reward[copy] = 0, 0
        return step

    def metrics(self, copy: int) -> dict[str, float]:
        return declared_metrics(self._envs[copy].metadata, self._last_infos[copy].get("metrics", {}))

    def close(self) -> None:
        for env in self._envs:
            with suppress(Exception):  # the work is done, and must not be lost to a failed clean-up
                env.close()


class ClassicControlBatch(GymnasiumBatch):
    """One of `CLASSIC_CONTROL` under a time limit. Unlike any other environment's, its state is known."""

    saved = ("_episodes",)

    _envs: Sequence[Any]

    @property
    def _episodes(self) -> list[tuple[Any, ...]]:
        return [(env.unwrapped.state, env.np_random, env._elapsed_steps) for env in self._envs]

    @_episodes.setter
    def _episodes(self, episodes: list[tuple[Any, ...]]) -> None:
        for env, episode in zip(self._envs, episodes, strict=True):
            env.unwrapped.state, env.np_random, env._elapsed_steps = episode
