"""Plays episodes with several policies at once, each on scenarios of its own. It needs no torch."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from fuzzy_rllib.envs.making import make_batch
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.envs.task import Task

Act = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From observations [players x wave, obs_dim], player by player, to actions and whether each is usable."""

MAX_WAVE = 32
"""Episodes that a policy plays at once. It bounds how many environments exist."""


@dataclass
class Episodes:
    """What one policy did; every list has an entry per scenario."""

    metrics: dict[str, list[float]]
    """All NaN for an episode in which the policy's output was not finite."""
    obs: list[np.ndarray] = field(default_factory=list)
    """If trajectories were kept: the observations acted on, [steps, obs_dim]."""
    actions: list[np.ndarray] = field(default_factory=list)
    rewards: list[np.ndarray] = field(default_factory=list)

    def means(self) -> dict[str, float]:
        return {name: float(np.mean(values)) for name, values in self.metrics.items()}


class Stage:
    """The environments of some players, kept ready for repeated play."""

    def __init__(self, act: Act, players: int, task: Task, env: EnvSettings, episodes: int) -> None:
        self._act = act
        self._task = task
        self._step_limit = env.evaluation_step_limit
        self._wave = math.ceil(episodes / math.ceil(episodes / MAX_WAVE))
        self._batch = make_batch(env, players * self._wave)

    def play(
        self, scenarios: Sequence[Sequence[int]], trajectories: bool = False, idle: Collection[int] = ()
    ) -> list[Episodes | Exception]:
        """Each player's episodes from its reset seeds, or what its environment raised; none if `idle`."""
        played = [Episodes({name: [] for name in self._task.metrics}) for _ in scenarios]
        for start in range(0, len(scenarios[0]), self._wave):
            resets = {
                position * self._wave + slot: seed
                for position, seeds in enumerate(scenarios)
                if position not in idle
                for slot, seed in enumerate(seeds[start : start + self._wave])
            }
            self._play_wave(resets, played, trajectories)
        errors = {
            copy // self._wave: error for copy, error in sorted(self._batch.errors.items(), reverse=True)
        }
        return [errors.get(position, episodes) for position, episodes in enumerate(played)]

    def close(self) -> None:
        self._batch.close()

    def _play_wave(self, resets: dict[int, int], played: list[Episodes], trajectories: bool) -> None:
        batch, copies = self._batch, np.array(list(resets), dtype=np.intp)
        obs = np.zeros((batch.copies, self._task.obs_dim), dtype=np.float32)
        obs[copies] = batch.reset(copies, list(resets.values()))
        active, finite = np.isin(np.arange(batch.copies), copies), np.ones(batch.copies, dtype=bool)
        returns, lengths = np.zeros(batch.copies), np.zeros(batch.copies, dtype=int)
        history = []
        for _ in range(self._step_limit):
            actions, usable = self._act(obs)
            finite &= usable | ~active
            active &= finite
            if batch.errors:
                active[list(batch.errors)] = False
            step = batch.step(actions, active)
            if trajectories:
                history.append((obs, actions, step.reward))
            returns += step.reward
            lengths += active
            obs = step.obs
            active = active & ~(step.terminated | step.truncated)
            if not active.any():
                break

        columns = [np.stack(column, axis=1) for column in zip(*history, strict=True)]
        for copy in resets:
            episodes = played[copy // self._wave]
            scores = self._scores(copy, returns[copy], lengths[copy]) if finite[copy] else {}
            for name, values in episodes.metrics.items():
                value = float(scores.get(name, math.nan))
                values.append(value if math.isfinite(value) else math.nan)
            for kept, column in zip(
                (episodes.obs, episodes.actions, episodes.rewards), columns, strict=False
            ):
                kept.append(column[copy, : lengths[copy]])

    def _scores(self, copy: int, episode_return: float, length: int) -> dict[str, float]:
        try:
            return {"return": episode_return, "length": length} | self._batch.metrics(copy)
        except Exception as error:
            self._batch.errors.setdefault(copy, error)
            return {}
