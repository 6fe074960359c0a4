"""Greedy episodes with several torch policies at once."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch
from torch import Tensor, nn

from fuzzy_rllib.analysis.playing import Episodes, Stage
from fuzzy_rllib.cohort.stack import Stack
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.policies.controller import Controller


def _act(controller: Controller, obs: Tensor) -> tuple[Tensor, Tensor]:
    outputs = controller.outputs(obs)
    return controller.action(outputs), outputs.sum(-1)


class Arena(Stage):
    """A stage whose players are policies of one structure, each acting through its `Controller`."""

    def __init__(self, policies: Sequence[nn.Module], task: Task, env: EnvSettings, episodes: int) -> None:
        self._stack = Stack([Controller(policy, task) for policy in policies])
        self._act_together = self._stack.map(_act)
        super().__init__(self._decide, len(policies), task, env, episodes)

    def load(self, position: int, policy: nn.Module) -> None:
        self._stack.load(position, Controller(policy, self._task))

    def _decide(self, obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions, output_sums = self._act_together(torch.from_numpy(obs).unflatten(0, (self._stack.size, -1)))
        return actions.flatten(0, 1).numpy(), np.isfinite(output_sums.numpy().ravel())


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
