"""The action over the plane of the first two inputs, with the others at 0 or, if out of range, midway."""

import numpy as np

from fuzzy_rllib.analysis.subject import Analysis, Subject
from fuzzy_rllib.analysis.visits import axis_labels, in_pieces, input_ranges, physical_actions
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.controller import Controller
from fuzzy_rllib.records import Table

POINTS = 61


def measure(subject: Subject) -> dict[str, Table]:
    task = subject.checkpoint.task
    low, high = input_ranges(task)
    obs = np.tile(np.where((low <= 0) & (high >= 0), 0, (low + high) / 2), (POINTS**2, 1))
    x, y = (axis.ravel() for axis in np.meshgrid(*np.linspace(low[:2], high[:2], POINTS).T))
    obs[:, 0], obs[:, 1] = x, y
    actions = np.concatenate(list(in_pieces(Controller(subject.checkpoint.policy, task), obs)))
    surface = {"x": x.tolist(), "y": y.tolist(), "action": physical_actions(task, actions).tolist()}
    return {"surface": surface, "axis_labels": axis_labels(task)}


def _obstacle(task: Task, policy: PolicySettings, has_teacher: bool) -> str | None:
    return "two or more inputs" if task.obs_dim < 2 else None


SURFACE = Analysis(measure, _obstacle)
