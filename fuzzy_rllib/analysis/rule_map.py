"""Where the rules of `fql`, `dfql` and `denfis` lie, seen on the first two inputs of each link."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fuzzy_rllib.analysis.subject import Analysis, Subject
from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.denfis import Denfis
from fuzzy_rllib.policies.fql import HALF_HEIGHT
from fuzzy_rllib.policies.linked import LinkedRules, LinkedSettings, LinkTable, link_inputs
from fuzzy_rllib.records import Table


def _measure(subject: Subject) -> dict[str, Table]:
    """A row per rule: its centre (x, y) and reach in the inputs' own units, and its action."""
    policy, task = subject.checkpoint.policy, subject.checkpoint.task
    assert isinstance(policy, LinkedRules)
    table: Table = {}
    for link, rules in enumerate(policy.tables()):
        reach, level = _reach_and_level(policy, rules)
        columns: dict[str, ArrayLike] = {"link": link + 1, "action": _action(task, link, level)}
        for axis, name in enumerate("xy"):
            entry = task.inputs[rules.inputs[axis]]
            columns[f"{name}_input"] = f"{entry.name} ({entry.unit})" if entry.unit else entry.name
            columns[name] = rules.low[axis] + rules.span[axis] * rules.rules["centres"][:, axis]
            columns[f"{name}_reach"] = rules.span[axis] * reach[:, axis]
        for name, values in columns.items():
            table.setdefault(name, []).extend(np.broadcast_to(values, len(level)).tolist())
    return {"rule_map": table}


def _reach_and_level(policy: LinkedRules, table: LinkTable) -> tuple[np.ndarray, np.ndarray]:
    """A cluster's radius and action; or where a Gaussian falls to one half, and its cheapest level."""
    rules = table.rules
    if isinstance(policy, Denfis):
        radii = rules["radii"] * math.sqrt(rules["centres"].shape[1])
        return np.column_stack([radii, radii]), 2 * rules["centres"][:, -1] - 1
    return HALF_HEIGHT * rules["widths"], policy.levels.numpy()[rules["consequents"].argmin(1)]


def _action(task: Task, link: int, level: np.ndarray) -> np.ndarray:
    actions = task.actions
    if isinstance(actions, DiscreteActions):
        return np.interp(level, (-1, 1), (actions.start, actions.start + actions.count - 1))
    return np.interp(level, (-1, 1), (actions.low[link], actions.high[link]))


def _obstacle(task: Task, policy: PolicySettings, has_teacher: bool) -> str | None:
    if not isinstance(policy, LinkedSettings):
        return "the policy fql, dfql or denfis"
    return None if len(link_inputs(task)[0]) > 1 else "at least two inputs"


RULE_MAP = Analysis(_measure, _obstacle)
