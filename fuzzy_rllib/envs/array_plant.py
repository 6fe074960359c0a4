"""Plants whose dynamics are written once, on arrays, and serve both Gymnasium and whole cohorts."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from numpy.typing import ArrayLike

from fuzzy_rllib.envs.batch import EnvBatch, Step, declared_metrics

State = dict[str, np.ndarray]
"""Arrays by name, with one row per copy. `t` counts the steps taken in the episode."""


class ArrayPlant(gymnasium.Env, ABC):
    """A subclass sets its spaces and writes `draw`, `observe` and `advance`.

    Those methods keep nothing on `self` and change no array in place. Each row must depend on that row
    alone, so that a copy's trajectory is the same in any batch: use elementwise NumPy, not `@` or `linalg`.
    """

    horizon: int | None = None
    """The episode is truncated after this many steps."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> dict[str, ArrayLike]:
        """One episode's parameters, first state and random traces. Shapes and types never vary.

        A trace that is indexed by `t` needs `horizon + 1` entries.
        """

    @abstractmethod
    def observe(self, state: State) -> np.ndarray:
        """The observations, [copies, obs_dim]."""

    @abstractmethod
    def advance(self, state: State, actions: np.ndarray) -> tuple[State, ArrayLike, ArrayLike]:
        """One step: the entries of the state that change, the rewards [copies] and which copies terminate.

        A plant that declares `metadata["links"]` gives rewards [copies, links], whose sum is the reward.
        """

    def episode_metrics(self, state: State) -> dict[str, float]:
        """The values of `metadata["metrics"]`, from one copy's last state (without the leading axis)."""
        return {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = _repeated(self.draw(self.np_random), copies=1)
        return self.observe(self._state)[0].astype(np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if isinstance(self.action_space, gymnasium.spaces.Discrete) and action not in self.action_space:
            raise ValueError(f"action {action!r} is not in {self.action_space}")
        step = _step(self, self._state, np.asarray(action)[None], np.ones(1, bool), self.horizon)
        # Metrics come with every step, since a time limit outside this class may make any step the last.
        info: dict[str, Any] = {"metrics": self.episode_metrics(_row(self._state, 0))}
        if step.link_rewards is not None:
            info["link_rewards"] = step.link_rewards[0]
        return step.obs[0], float(step.reward[0]), bool(step.terminated[0]), bool(step.truncated[0]), info


class ArrayBatch(EnvBatch):
    """Copies of an `ArrayPlant`, at the cost of one call a step."""

    saved = ("_episodes",)

    def __init__(self, plant: ArrayPlant, copies: int, time_limit: int | None = None) -> None:
        super().__init__(copies)
        self._plant = plant
        self._horizon = min(filter(None, (plant.horizon, time_limit)), default=None)
        self._generators: dict[int, np.random.Generator] = {}
        # Idle copies are computed too, and discarded, so even those never reset need a valid state.
        self._state = _repeated(plant.draw(np.random.default_rng(0)), copies)
        self._obs_dim = plant.observe(self._state).shape[1]

    def reset(self, copies: np.ndarray, seeds: Sequence[int] | None = None) -> np.ndarray:
        if seeds is None:
            for copy in np.asarray(copies).tolist():
                self._draw([copy], self._generators.get(copy) or np.random.default_rng())
        else:
            by_seed = defaultdict(list)  # many policies meet the same scenario, which is drawn once
            for copy, seed in zip(np.asarray(copies).tolist(), seeds, strict=True):
                by_seed[int(seed)].append(copy)
            for seed, alike in by_seed.items():
                self._draw(alike, seeding.np_random(seed)[0])
        self._state["t"][copies] = 0
        started = {name: values[copies] for name, values in self._state.items()}
        return self._plant.observe(started).astype(np.float32)

    def _draw(self, copies: list[int], generator: np.random.Generator) -> None:
        """Start these copies on one episode, and leave each a generator that stands where this one does."""
        first, *others = copies
        try:
            for name, value in self._plant.draw(generator).items():
                self._state[name][copies if others else first] = value
        except Exception as error:
            self.errors |= {copy: self.errors.get(copy, error) for copy in copies}
        self._generators[first] = generator
        position = generator.bit_generator.state if others else {}
        for copy in others:
            if copy not in self._generators:
                self._generators[copy] = np.random.default_rng(0)
            self._generators[copy].bit_generator.state = position

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        active = self._without_failed(active)
        try:
            return _step(self._plant, self._state, actions, active, self._horizon)
        except Exception:
            return self._step_one_by_one(actions, active)

    def _step_one_by_one(self, actions: np.ndarray, active: np.ndarray) -> Step:
        """Find which copies raise, so that the others go on."""
        step = Step.idle(self.copies, self._obs_dim, len(self._plant.metadata.get("links", ())))
        for copy in np.flatnonzero(active).tolist():
            rows = slice(copy, copy + 1)
            state = {name: values[rows] for name, values in self._state.items()}
            try:
                alone = _step(self._plant, state, actions[rows], active[rows], self._horizon)
            except Exception as error:
                self.errors[copy] = error
                continue
            for name, values in state.items():
                self._state[name][rows] = values
            for column, row in zip(step, alone, strict=True):
                if column is not None:
                    column[rows] = row
        return step

    def metrics(self, copy: int) -> dict[str, float]:
        return declared_metrics(self._plant.metadata, self._plant.episode_metrics(_row(self._state, copy)))

    @property
    def _episodes(self) -> dict[str, Any]:
        return {"state": self._state, "generators": [self._generators[copy] for copy in range(self.copies)]}

    @_episodes.setter
    def _episodes(self, episodes: dict[str, Any]) -> None:
        self._state, self._generators = episodes["state"], dict(enumerate(episodes["generators"]))


def _repeated(episode: dict[str, ArrayLike], copies: int) -> State:
    state = {name: np.repeat(np.asarray(value)[None], copies, axis=0) for name, value in episode.items()}
    return state | {"t": np.zeros(copies, np.int64)}


def _row(state: State, copy: int) -> State:
    return {name: values[copy] for name, values in state.items()}


def _step(
    plant: ArrayPlant, state: State, actions: np.ndarray, active: np.ndarray, horizon: int | None
) -> Step:
    """Advance the active rows of `state`. If the plant raises, `state` is left as it was."""
    with np.errstate(all="ignore"):  # a diverged copy shows as NaN in its own row
        changes, reward, terminated = plant.advance(state, actions)
        changes = changes | {"t": state["t"] + 1}
        everyone = active.all()
        # Copied either way: a plant may return the caller's actions, or one array under two names.
        changes = {
            name: values.copy() if everyone else _where(active, values, state[name])
            for name, values in changes.items()
        }
        obs = plant.observe(state | changes).astype(np.float32)
    state.update(changes)
    if not everyone:
        obs[~active] = 0
    truncated = active & (horizon is not None and state["t"] >= horizon)
    reward = np.asarray(reward, np.float64)
    link_rewards: np.ndarray | None = None
    if reward.ndim == 2:
        reward, link_rewards = reward.sum(axis=1), np.where(active[:, None], reward, 0.0)
    return Step(obs, np.where(active, reward, 0.0), active & np.asarray(terminated), truncated, link_rewards)


def _where(rows: np.ndarray, chosen: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.where(rows.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, others)
