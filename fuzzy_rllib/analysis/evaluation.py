"""Plays greedy episodes with several policies at once, each on scenarios of its own."""

import math
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from fuzzy_rllib.analysis.settings import EvaluationSettings as EvaluationSettings
from fuzzy_rllib.cohort.stack import Stack
from fuzzy_rllib.envs.making import make_batch
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.policies.controller import Controller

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


def _act(controller: Controller, obs: Tensor) -> tuple[Tensor, Tensor]:
    outputs = controller.outputs(obs)
    return controller.action(outputs), outputs.sum(-1)


class Arena:
    """Policies of one structure and their environments, kept ready for repeated play."""

    def __init__(self, policies: Sequence[nn.Module], task: Task, env: EnvSettings, episodes: int) -> None:
        self._task = task
        self._step_limit = env.evaluation_step_limit
        self._wave = math.ceil(episodes / math.ceil(episodes / MAX_WAVE))
        self._stack = Stack([Controller(policy, task) for policy in policies])
        self._act = self._stack.map(_act)
        self._batch = make_batch(env, len(policies) * self._wave)

    def load(self, position: int, policy: nn.Module) -> None:
        self._stack.load(position, Controller(policy, self._task))

    def play(
        self, scenarios: Sequence[Sequence[int]], trajectories: bool = False, idle: Collection[int] = ()
    ) -> list[Episodes | Exception]:
        """Each policy's episodes from its reset seeds, or what its environment raised. `idle` ones play none."""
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
            chosen, output_sums = self._act(torch.from_numpy(obs).view(len(played), self._wave, -1))
            finite &= np.isfinite(output_sums.numpy().ravel()) | ~active
            active &= finite
            if batch.errors:
                active[list(batch.errors)] = False
            actions = chosen.flatten(0, 1).numpy()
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


def play(
    policies: Sequence[nn.Module],
    task: Task,
    env: EnvSettings,
    scenarios: Sequence[int],
    trajectories: bool = False,
) -> list[Episodes]:
    """Policies of one structure on the same reset seeds. Raises what the environment raises."""
    with closing(Arena(policies, task, env, len(scenarios))) as arena:
        results = arena.play([scenarios] * len(policies), trajectories)
    for result in results:
        if isinstance(result, Exception):
            raise result
    return [result for result in results if isinstance(result, Episodes)]
