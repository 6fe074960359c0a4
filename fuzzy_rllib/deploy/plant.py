"""Closing the loop around a bundle's controller, on its own plant or a changed one."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from fuzzy_rllib.analysis.playing import Episodes, Stage
from fuzzy_rllib.deploy.inference import Inference
from fuzzy_rllib.deploy.manifest import Manifest
from fuzzy_rllib.envs.describing import describe
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.sweep.user_code import importable

MAX_EPISODES = 100_000
_MOST_PLAYERS = 16


@contextmanager
def own_plants(*env_ids: str) -> Iterator[None]:
    """Look for the module of a `module:Id-v0` in the current folder, and then on the Python path."""
    with importable(Path.cwd(), [{"env": {"id": env_id}, "policy": {"name": ""}} for env_id in env_ids]):
        yield


def episode_count(asked: int | None, default: int) -> int:
    if asked is not None and not 1 <= asked <= MAX_EPISODES:
        raise InputError(f"--episodes should be from 1 to {MAX_EPISODES:,}, but is {asked}.")
    return asked or default


def mean(values: Sequence[float]) -> float | None:
    """Summed exactly, as the store does it, so that a reproduced score is equal to the last bit."""
    result = fmean(values)
    return result if math.isfinite(result) else None


class Plant:
    """An environment that has been checked to fit the bundle. Use it inside `own_plants`."""

    def __init__(self, manifest: Manifest, keywords: Mapping[str, Any], env_id: str | None = None) -> None:
        base = manifest.environment if env_id is None else EnvSettings(id=env_id)
        self.env = base.under(dict(keywords))
        try:
            self.task = describe(self.env)
        except InputError as error:
            if isinstance(error.__cause__, ModuleNotFoundError) and ":" in base.id:
                raise InputError(f"{error}. Run this in the folder that holds it.") from error
            raise
        if (own := _interface(manifest.spaces)) != (other := _interface(self.task)):
            raise InputError(f"The bundle has {own}, but {self.env.id} has {other}.")

    def play(
        self, act: Callable[[np.ndarray], np.ndarray], reset_seeds: Sequence[int], trajectories: bool = False
    ) -> Episodes:
        return self._play(act, 1, reset_seeds, trajectories)[0]

    def play_subsets(self, rules: Inference, kept: np.ndarray, reset_seeds: Sequence[int]) -> list[Episodes]:
        """The same episodes with each row of `kept`, bool [subsets, rules]."""
        played = []
        for masks in np.array_split(kept, math.ceil(len(kept) / _MOST_PLAYERS)):

            def act(obs: np.ndarray, masks: np.ndarray = masks) -> np.ndarray:
                return rules.actions(obs, masks.repeat(len(obs) // len(masks), axis=0))

            played += self._play(act, len(masks), reset_seeds, False)
        return played

    def _play(
        self, act: Callable[[np.ndarray], np.ndarray], players: int, reset_seeds: Sequence[int], keep: bool
    ) -> list[Episodes]:
        def act_if_finite(obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            finite = np.isfinite(obs).all(axis=1)
            return act(np.where(finite[:, None], obs, 0)), finite

        with closing(Stage(act_if_finite, players, self.task, self.env, len(reset_seeds))) as stage:
            results = stage.play([reset_seeds] * players, keep)
        for error in results:
            if isinstance(error, Exception):
                raise InputError(f"{self.env.id} raised {type(error).__name__}: {error}") from error
        return [episodes for episodes in results if isinstance(episodes, Episodes)]


def _interface(task: Task) -> str:
    actions = task.actions
    if actions.kind == "discrete":
        return f"{task.obs_dim} inputs and {actions.count} actions from {actions.start}"
    return f"{task.obs_dim} inputs and actions from {actions.low} to {actions.high}"
