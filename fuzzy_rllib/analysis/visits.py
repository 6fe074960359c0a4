"""What the analyses share: a run's episodes, a policy's values on them, and rows turned into tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fuzzy_rllib.analysis.evaluation import play
from fuzzy_rllib.analysis.playing import Episodes
from fuzzy_rllib.analysis.subject import Subject
from fuzzy_rllib.cohort.streams import reporting_scenarios
from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.policies.controller import Controller
from fuzzy_rllib.records import Table

STATES_AT_ONCE = 256
"""Keeps firing strengths [states, rules] in the cache, and within memory at any rule count."""


def visit(
    subject: Subject, policies: Sequence[nn.Module], scenarios: Sequence[int] | None = None
) -> dict[str, list[Episodes]]:
    """Condition -> what each policy (all of one structure) did, by default in the run's test scenarios."""
    scenarios = scenarios or reporting_scenarios(subject.seed, subject.evaluation.episodes)
    return {
        condition: play(policies, subject.checkpoint.task, subject.env.under(keywords), scenarios, True)
        for condition, keywords in subject.evaluation.conditions.items()
    }


def outputs_at(policy: nn.Module, task: Task, obs: np.ndarray) -> np.ndarray:
    """What the policy's `Controller` computes, [states, out_dim]."""
    return np.concatenate(list(in_pieces(Controller(policy, task).outputs, obs)))


def in_pieces(function: Callable[[Tensor], Tensor], obs: np.ndarray) -> Iterator[np.ndarray]:
    for piece in torch.from_numpy(obs).double().split(STATES_AT_ONCE):
        yield function(piece).numpy()


def physical_actions(task: Task, actions: np.ndarray) -> np.ndarray:
    """One number for each action: its physical value, or the first entry of a continuous one."""
    if not isinstance(task.actions, DiscreteActions):
        return actions[:, 0]
    return np.take(task.actions.values, actions - task.actions.start) if task.actions.values else actions


def axis_labels(task: Task) -> Table:
    """Axis titles for figures on the plane of the first two inputs."""
    first, second = (task.inputs[index] for index in plane(task))
    named = [(first.name, first.unit), (second.name, second.unit), ("action", task.actions.unit)]
    return {
        "axis": ["x", "y", "action"],
        "label": [f"{name} ({unit})" if unit else name for name, unit in named],
    }


def plane(task: Task) -> list[int]:
    return [0, min(1, task.obs_dim - 1)]


def input_ranges(task: Task) -> np.ndarray:
    """[2, obs_dim]. A checkpoint's task has had its unbounded inputs measured."""
    return np.array([entry.range for entry in task.inputs]).T


def as_table(rows: Iterable[Mapping[str, Any]]) -> Table:
    table: Table = {}
    for row in rows:
        for name, value in row.items():
            table.setdefault(name, []).append(value.item() if isinstance(value, np.generic) else value)
    return table
