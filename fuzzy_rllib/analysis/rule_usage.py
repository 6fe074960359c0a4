"""How many of a policy's rules take part in its test episodes, and which lead."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from torch import nn

from fuzzy_rllib.analysis.subject import Analysis, Subject
from fuzzy_rllib.analysis.visits import as_table, axis_labels, in_pieces, physical_actions, visit
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.controller import Controller
from fuzzy_rllib.policies.rules import RuleBase
from fuzzy_rllib.policies.tsk import TSK
from fuzzy_rllib.policies.tsk_grid import GridTSK
from fuzzy_rllib.records import Table

EFFECTIVE_FIRING = 0.01
ACTIVE_FIRING = 0.05
LISTED_RULES = 12
LEADING_RULES = 6


@dataclass(frozen=True)
class Usage:
    """Each rule's firing over a set of episodes, [rules]."""

    mean: np.ndarray
    peak: np.ndarray
    active: np.ndarray
    """The share of states in which it is above `ACTIVE_FIRING`."""
    effective_rules: float
    """How many rules have a mean above `EFFECTIVE_FIRING` in an episode, on average."""

    def ranking(self) -> np.ndarray:
        """Rule indices, most used first: by the sum of the three statistics, each over its maximum."""
        score = sum(values / (values.max() or 1) for values in (self.mean, self.peak, self.active))
        return np.argsort(-score, kind="stable")


def usage_of(policy: nn.Module, task: Task, episodes: Sequence[np.ndarray]) -> Usage:
    """From each episode's observations [steps, obs_dim]."""
    rules = _in_float64(policy, task)
    total = peak = active = np.zeros(1)
    effective = []
    for obs in episodes:
        within = np.zeros(1)
        for firing in in_pieces(rules.firing, obs):
            within, peak = within + firing.sum(0), np.maximum(peak, firing.max(0, initial=0))
            active = active + (firing > ACTIVE_FIRING).sum(0)
        total = total + within
        effective.append((within > EFFECTIVE_FIRING * len(obs)).sum())
    states = sum(map(len, episodes))
    return Usage(total / states, peak, active / states, float(np.mean(effective)))


def measure(subject: Subject) -> dict[str, Table]:
    task, policy = subject.checkpoint.task, subject.checkpoint.policy
    played = {condition: episodes for condition, (episodes,) in visit(subject, [policy]).items()}
    usage = usage_of(policy, task, [obs for episodes in played.values() for obs in episodes.obs])
    summary = {
        "rules": len(usage.mean),
        "effective": usage.effective_rules,
        "active": usage.active.sum(),
        "covered": (usage.peak > ACTIVE_FIRING).mean(),
    }
    most_used = _largest(usage.mean, LISTED_RULES)
    condition, first = next(iter(played.items()))
    firing = np.concatenate(list(in_pieces(_in_float64(policy, task).firing, first.obs[0])))
    leading = _largest(firing.max(0), LEADING_RULES)
    return {
        "rule_usage": as_table([summary]),
        "most_used_rules": {
            "rule": _rule_names(policy, task, most_used),
            "mean_firing": usage.mean[most_used].tolist(),
        },
        "leading_rules": as_table(
            {"condition": condition, "rule": name, "step": step, "firing": round(strength, 5)}
            for name, index in zip(_rule_names(policy, task, leading), leading, strict=True)
            for step, strength in enumerate(firing[:, index])
        ),
        "leading_rules_episode": {
            "x": first.obs[0][:, 0].tolist(),
            "action": physical_actions(task, first.actions[0]).tolist(),
        },
        "axis_labels": axis_labels(task),
    }


def _in_float64(policy: nn.Module, task: Task) -> RuleBase:
    return cast(RuleBase, Controller(policy, task).policy)


def _largest(values: np.ndarray, count: int) -> list[int]:
    return np.argsort(-values, kind="stable")[:count].tolist()


def _rule_names(policy: nn.Module, task: Task, indices: list[int]) -> list[str]:
    """Numbered from 1 as in a bundle, with the rule's centre where it is a short point in the inputs."""
    if not isinstance(policy, TSK | GridTSK) or task.obs_dim > 4:
        return [f"rule {index + 1}" for index in indices]
    tsk = policy.as_tsk()
    centres = (tsk.centres.detach() * tsk.scale.radius + tsk.scale.centre).numpy().round(5) + 0.0
    return [f"rule {index + 1} at ({', '.join(f'{c:.3g}' for c in centres[index])})" for index in indices]


def _obstacle(task: Task, policy: PolicySettings, has_teacher: bool) -> str | None:
    return "a policy with rules" if policy.rule_count(task) is None else None


RULE_USAGE = Analysis(measure, _obstacle)
