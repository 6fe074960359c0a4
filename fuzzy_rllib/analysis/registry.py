"""The analyses that `evaluation.analyses` can name. Each turns one evaluated run into tables."""

import pkgutil
from collections.abc import Sequence

from fuzzy_rllib.analysis.subject import Analysis, Subject
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.records import Table

ANALYSES = {
    "fidelity": "fuzzy_rllib.analysis.fidelity:FIDELITY",
    "rule_usage": "fuzzy_rllib.analysis.rule_usage:RULE_USAGE",
    "pruning": "fuzzy_rllib.analysis.pruning:PRUNING",
    "surface": "fuzzy_rllib.analysis.surface:SURFACE",
    "arm_tracking": "fuzzy_rllib.analysis.arm_tracking:ARM_TRACKING",
    "rule_map": "fuzzy_rllib.analysis.rule_map:RULE_MAP",
}


def check(names: Sequence[str], task: Task, policy: PolicySettings, has_teacher: bool) -> None:
    """Raise `InputError` if one of these analyses is unknown, or cannot apply to the variant."""
    for name in names:
        if lacking := _analysis(name).obstacle(task, policy, has_teacher):
            raise InputError(
                f"The analysis {name!r} needs {lacking}. Ask for it only in variants that have that."
            )


def revisions(names: Sequence[str]) -> dict[str, int]:
    """Part of a run's evaluation identity."""
    return {name: _analysis(name).revision for name in names}


def measure(names: Sequence[str], subject: Subject) -> dict[str, Table]:
    return {title: table for name in names for title, table in _analysis(name).measure(subject).items()}


def _analysis(name: str) -> Analysis:
    if name not in ANALYSES:
        raise InputError(f"Unknown analysis {name!r}; the analyses are {', '.join(ANALYSES)}.")
    return pkgutil.resolve_name(ANALYSES[name])
